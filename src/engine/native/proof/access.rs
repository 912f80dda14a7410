//! Tells what the instruction that fired a watchpoint did to memory.

use crate::{
    arch::{Access, AccessDecoder},
    dwarf::AddressSpace,
    engine::native::process::Run,
    tracer::{Memory, Tid},
};

#[derive(Default)]
pub struct Accesses {
    space: Option<AddressSpace>,
    decoder: AccessDecoder,
}

impl Accesses {
    /// `has_changed` says whether the watched bytes did.
    pub fn last(&mut self, run: &Run, tid: Tid, memory: &Memory, has_changed: bool) -> Option<Access> {
        let registers = tid.registers().ok()?;
        if self.space.is_none() {
            self.space = AddressSpace::of_process(tid.0, false).ok();
        }
        let space = self.space.as_ref()?;
        let read = |start, length| {
            let mut code = memory.read_some(start, length);
            run.hide_detection_traps(tid, start, &mut code);
            code
        };
        self.decoder.at_hit(&registers, has_changed, &read, &|address| Some(space.function_range(address)?.start))
    }
}
