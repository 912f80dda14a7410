//! What holds an exposed buffer, and whether a frame that held one is still there.

use std::{collections::BTreeMap, ops::Range, rc::Rc};

use anyhow::{Result, bail, ensure};
use procfs::process::MMapPath;

use super::{
    process::{Process, mapping_at},
    stacks,
    thread::{InspectedThread, Thread},
};
use crate::{
    arch::RED_ZONE,
    dwarf::{AddressSpace, Call, End, Frame, Scope, Walk},
    site::OutOfSight,
};

const UNWIND_REMEDY: &str = "build with -fasynchronous-unwind-tables, or make the buffer static";

pub enum Holder {
    /// Its data, which stays for as long as the process.
    Executable,
    Stack(OnStack),
    /// The part of memory that `brk` grows.
    Heap(Range<u64>),
    Mapping(Range<u64>),
}

/// Those of one process's buffers, by name.
pub type OnStacks = BTreeMap<String, OnStack>;

#[derive(Clone, Copy)]
pub struct OnStack {
    /// Its number.
    pub thread: u32,
    /// `None` above its frames, where its thread-local variables are.
    pub local: Option<Local>,
}

#[derive(Clone, Copy)]
pub struct Local {
    pub call: Call,
    /// `None` if no debug information has a variable there.
    pub scope: Option<Scope>,
    pub is_of_main: bool,
}

/// One process at one stop.
pub struct Layout {
    process: Rc<Process>,
    threads: Vec<InspectedThread>,
}

impl Layout {
    pub fn new(first: &Thread, all: &[Thread]) -> Result<Self> {
        let process = Rc::new(Process::open(first.tid)?);
        let threads = all.iter().map(|&thread| InspectedThread::new(thread, process.clone())).collect::<Result<_>>()?;
        Ok(Self { process, threads })
    }

    pub fn space(&self) -> &AddressSpace {
        &self.process.space
    }

    /// Ascending.
    pub fn mapped(&self) -> Result<Vec<Range<u64>>> {
        Ok(self.process.maps()?.iter().map(|map| map.address.0..map.address.1).collect())
    }

    /// Whether a signal handler, or a call, will return to one of these addresses.
    pub fn returns_into(&self, code: Range<u64>) -> bool {
        self.threads.iter().any(|inspected| {
            let mut callers = inspected.frames().iter();
            callers.any(|frame| frame.stack_pointer != inspected.state.registers.sp() && code.contains(&frame.pc))
        })
    }

    /// The error is a clause about the buffer at this address, with a remedy.
    pub fn holder(&self, address: u64) -> Result<Holder> {
        let maps = self.process.maps()?;
        let Some(mapping) = mapping_at(maps, address) else { bail!("it is in no memory; correct its pointer") };
        let bytes = mapping.address.0..mapping.address.1;
        let all = Vec::from_iter(&self.threads);
        for inspected in &self.threads {
            let (thread, sp) = (inspected.thread.number, inspected.state.registers.sp());
            let own = stacks::own_stack(inspected)?.map(|(_, own)| own).filter(|own| own.contains(&address));
            if own.is_none() && !(bytes.contains(&sp) && sp <= address.saturating_add(RED_ZONE)) {
                continue;
            }
            let walk = match own {
                Some(_) => stacks::first_stack(inspected, &all)?.unwrap_or(inspected.walk()),
                None => inspected.walk(),
            };
            if let Some((frame, call)) = frame_holding(walk, address) {
                ensure!(walk.end != End::Coroutine, "it is on a coroutine's stack; make it static, or allocate it");
                let is_of_main = walk.end == End::Main && walk.frames.last().and_then(Frame::call) == Some(call);
                let local = Local { call, scope: frame.scope_holding(&inspected.state, address), is_of_main };
                return Ok(Holder::Stack(OnStack { thread, local: Some(local) }));
            }
            if own.is_some() {
                ensure!(stacks::is_whole(walk), "the stack that it is on cannot be unwound; {UNWIND_REMEDY}");
                if walk.frames.last().is_some_and(|outermost| outermost.stack_pointer <= address) {
                    return Ok(Holder::Stack(OnStack { thread, local: None }));
                }
                ensure!(mapping.pathname != MMapPath::Stack, "its function has returned; correct its pointer");
            }
        }
        Ok(match self.space().module_at(address) {
            Some(loaded) if loaded.is_executable => Holder::Executable,
            _ if mapping.pathname == MMapPath::Heap => Holder::Heap(bytes),
            _ => Holder::Mapping(bytes),
        })
    }
}

/// The innermost of those that share the call.
fn frame_holding(walk: &Walk, address: u64) -> Option<(&Frame, Call)> {
    let innermost = walk.frames.first()?.stack_pointer;
    walk.frames.iter().find_map(|frame| {
        let red_zone = if frame.stack_pointer == innermost { RED_ZONE } else { 0 };
        let call = frame.call()?;
        (frame.stack_pointer.saturating_sub(red_zone)..call.cfa).contains(&address).then_some((frame, call))
    })
}

/// Whether the buffer at this address is still where it was exposed, among `all` the threads of its process.
pub fn is_still_held(name: &str, address: u64, on_stack: &OnStack, all: &[&InspectedThread]) -> Result<bool> {
    let Some(inspected) = all.iter().find(|it| it.thread.number == on_stack.thread) else { return Ok(false) };
    let Some(local) = on_stack.local else { return Ok(true) };
    let walk = stacks::first_stack(inspected, all)?.unwrap_or(inspected.walk());
    match frame_holding(walk, address) {
        Some((frame, call)) => Ok(call.may_be(&local.call) && local.scope.is_none_or(|scope| frame.is_in(scope))),
        None if stacks::is_whole(walk) => Ok(false),
        None => bail!(OutOfSight(format!("the stack that `{name}` was on cannot be unwound; {UNWIND_REMEDY}"))),
    }
}
