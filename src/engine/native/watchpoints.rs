//! Shares the processor's debug registers among a trial's monitors.

use std::collections::BTreeMap;

use anyhow::Result;
use nix::unistd::Pid;

use super::{host, process::Run};
use crate::tracer::{Tid, Watchpoint};

/// One debug register. Its holder keeps it until it is released, so a hit that is still on its way is never another's.
#[derive(Debug, Clone, Copy)]
pub struct Slot(usize);

#[derive(Default)]
pub struct Watchpoints {
    slots: [Option<(Pid, Watchpoint)>; Watchpoint::SLOTS],
    /// In the first process of the run. They have the slots that are left.
    breakpoints: Vec<u64>,
    /// For each thread, one bit for each slot that has fired and whose holder has not asked yet.
    fired: BTreeMap<Tid, u8>,
}

impl Watchpoints {
    /// For a halted run. `None` if all are taken, or the host refuses this one or would not show every read.
    pub fn claim(&mut self, run: &mut Run, point: (Pid, Watchpoint)) -> Result<Option<Slot>> {
        if host::allows_watches().is_err() {
            return Ok(None);
        }
        let Some(index) = self.slots.iter().position(Option::is_none) else { return Ok(None) };
        self.slots[index] = Some(point);
        if self.set(run).is_ok() {
            return Ok(Some(Slot(index)));
        }
        self.release(run, Slot(index))?;
        Ok(None)
    }

    pub fn release(&mut self, run: &mut Run, Slot(index): Slot) -> Result<()> {
        self.slots[index] = None;
        self.set(run)
    }

    /// Makes the run stop before each of these instructions, and no others, as far as there are slots.
    pub fn break_at(&mut self, run: &mut Run, addresses: &[u64]) -> Result<()> {
        if self.breakpoints == addresses {
            return Ok(());
        }
        self.breakpoints = addresses.into();
        self.set(run)
    }

    fn set(&self, run: &mut Run) -> Result<()> {
        let process = run.tasks.root().pid();
        let mut breakpoints = self.breakpoints.iter().map(|&address| (process, Watchpoint::at_instruction(address)));
        // From the last slot down, so that none moves as a watchpoint is released.
        let mut slots = self.slots;
        slots.iter_mut().rev().filter(|slot| slot.is_none()).for_each(|slot| *slot = breakpoints.next());
        run.watch(&slots)
    }

    /// Whether it has fired in this stopped thread since the last call.
    pub fn take_hit(&mut self, tid: Tid, Slot(index): Slot) -> Result<bool> {
        let fired = self.fired.entry(tid).or_default();
        *fired |= tid.take_watch_hits()?;
        let has_fired = *fired >> index & 1 == 1;
        *fired &= !(1 << index);
        Ok(has_fired)
    }
}
