//! Keeps the program's own use of `SIGTRAP` as it was.
//!
//! Where a thread blocks or ignores it, a trap of ours unblocks it and resets its handler before we hear of the trap. So
//! both must be known beforehand. The call that sets the handler always stops. Masks change far more often, and are
//! followed only in a run that has breakpoints or watchpoints.

use anyhow::Result;
use libc::{SIG_DFL, SIG_IGN, SIGTRAP, SYS_rt_sigaction};

use super::{run::Run, thread::State};
use crate::{
    syscalls::{self, Effect},
    tracer::{Filter, SignalSets, Tid, signal_bit},
};

/// The bytes in the kernel's set of signals.
pub(super) const SET_SIZE: u64 = 8;

impl Run {
    /// Call it before a trap instruction of ours can run in the process of this parked thread, or in its children.
    pub fn follow_signal_masks(&mut self, tid: Tid) -> Result<()> {
        if !self.tasks.stops_at_mask_changes {
            let filter = Filter::new(syscalls::traps(|effect| effect == Effect::SetsSignalMask))?;
            self.tasks.remote(tid)?.add_filter(&filter)?;
            self.tasks.stops_at_mask_changes = true;
        }
        Ok(())
    }

    /// Parks a thread that has stopped for a trap of ours, without that signal.
    pub fn take_trap(&mut self, tid: Tid) -> Result<()> {
        let Some(thread) = self.tasks.get_mut(tid) else { return Ok(()) };
        thread.fatal_signal = None;
        if thread.blocks_trap {
            tid.block_trap_again()?;
        }
        self.tasks.park(tid)
    }

    pub(super) fn has_lost_trap_handler(&self) -> bool {
        !self.threads_without_handler().is_empty()
    }

    /// For a halted run.
    pub(super) fn set_lost_trap_handlers(&mut self) -> Result<()> {
        for (tid, handler) in self.threads_without_handler() {
            let mut remote = self.tasks.remote(tid)?;
            let action = remote.place_words(&[0; 4])?;
            remote.call(SYS_rt_sigaction, &[SIGTRAP as u64, 0, action, SET_SIZE])?;
            remote.memory.write(action, &handler.to_ne_bytes())?;
            if handler == SIG_IGN as u64 {
                remote.avoid_traps();
            }
            remote.call(SYS_rt_sigaction, &[SIGTRAP as u64, action, 0, SET_SIZE])?;
        }
        Ok(())
    }

    /// One parked thread of each process that has lost its handler, with that handler.
    fn threads_without_handler(&self) -> Vec<(Tid, u64)> {
        let parked = self.tasks.living().filter(|(_, thread)| thread.state == State::Parked);
        let mut found: Vec<_> = parked
            .map(|(tid, thread)| (thread.process, tid, self.tasks.trap_handler(thread.process)))
            .filter(|(.., handler)| *handler != SIG_DFL as u64)
            .collect();
        found.sort();
        found.dedup_by_key(|(process, ..)| *process);
        let is_lost = |sets: SignalSets| (sets.ignored | sets.caught) & signal_bit(SIGTRAP) == 0;
        found.into_iter().filter(|(_, tid, _)| is_lost(SignalSets::of(*tid))).map(|(_, tid, it)| (tid, it)).collect()
    }
}
