//! Sets a run's clocks forward, to find out whether the program minds.
//!
//! A leader waits for its copies, so its later copies see minutes pass in a run of a second. A program with a time limit
//! of its own would fail in them with no fault to blame.

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol};

use super::tasks::Tasks;
use crate::{
    arch,
    tracer::{Memory, Tid, vdso},
};

/// Replaces the vDSO's clock functions by system calls whose answers are this many seconds ahead.
pub fn set_clocks_ahead(tasks: &mut Tasks, seconds: u32) -> Result<()> {
    let (tid, _) = tasks.living().next().context("the program has ended")?;
    replace_clocks(tid, Some(seconds))?;
    tasks.note_changed_vdso();
    Ok(())
}

/// Replaces the vDSO's clock functions by system calls, which a filter can trap.
pub fn send_clocks_to_kernel(tid: Tid) -> Result<()> {
    // A program without a vDSO makes those calls anyway.
    if vdso(tid).is_ok() { replace_clocks(tid, None) } else { Ok(()) }
}

fn replace_clocks(tid: Tid, seconds_ahead: Option<u32>) -> Result<()> {
    let (base, image) = vdso(tid)?;
    let memory = Memory::open(tid)?;
    let stubs = arch::clock_stubs(seconds_ahead);
    for symbol in object::File::parse(&*image)?.dynamic_symbols() {
        if let Some((_, code)) = stubs.iter().find(|(name, _)| symbol.name() == Ok(name)) {
            memory.write(base + symbol.address(), code)?;
        }
    }
    Ok(())
}
