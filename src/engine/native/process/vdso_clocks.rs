//! Makes a run's readings of its clocks visible.

use anyhow::Result;
use object::{Object, ObjectSymbol};

use crate::{
    arch,
    tracer::{Memory, Tid, vdso},
};

/// Whether a stopped thread is in the code that would be replaced.
pub fn may_be_reading(tid: Tid) -> bool {
    let Ok((base, image)) = vdso(tid) else { return false };
    tid.registers().ok().is_none_or(|registers| (base..base + image.len() as u64).contains(&registers.pc()))
}

/// Replaces the vDSO's clock functions by system calls, which a filter can trap.
pub fn send_clocks_to_kernel(tid: Tid) -> Result<()> {
    // A program without a vDSO makes those calls anyway.
    let Ok((base, image)) = vdso(tid) else { return Ok(()) };
    let memory = Memory::open(tid)?;
    let stubs = arch::clock_stubs();
    for symbol in object::File::parse(&*image)?.dynamic_symbols() {
        if let Some((_, code)) = stubs.iter().find(|(name, _)| symbol.name() == Ok(name)) {
            memory.write(base + symbol.address(), code)?;
        }
    }
    Ok(())
}
