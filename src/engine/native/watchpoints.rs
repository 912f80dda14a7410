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
        if run.watch(&self.slots).is_ok() {
            return Ok(Some(Slot(index)));
        }
        self.release(run, Slot(index))?;
        Ok(None)
    }

    pub fn release(&mut self, run: &mut Run, Slot(index): Slot) -> Result<()> {
        self.slots[index] = None;
        run.watch(&self.slots)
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
