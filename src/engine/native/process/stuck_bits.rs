//! The bits that a run holds, and the debug registers that show the program's writes to them.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use nix::{errno::Errno, unistd::Pid};

use super::{anchored::Anchored, tasks::Tasks};
use crate::{
    site::Identity,
    tracer::{Tid, Watchpoint, unless_gone},
};

#[derive(Default)]
pub(super) struct StuckBits {
    held: Vec<HeldBit>,
    /// The threads whose debug registers must be set at their next stop.
    unarmed: BTreeSet<Tid>,
    /// The slots that have been given out, from the last. A debugger counts from the first.
    pub slots: usize,
    /// A debugger has watchpoints too.
    pub shares_slots: bool,
    /// Every byte that has had one.
    pub bytes: Vec<(Identity, Anchored)>,
    /// In an undisturbed run: those of another, whose writes are counted.
    pub counted_bytes: Vec<(Identity, Anchored)>,
}

#[derive(Clone, Copy)]
pub(super) struct HeldBit {
    pub process: Pid,
    pub address: u64,
    pub slot: usize,
    /// Within its byte. None is set where writes are only counted.
    pub mask: u8,
    pub value: bool,
    /// On the run's clock.
    pub end: f64,
}

impl HeldBit {
    pub fn applied_to(&self, mut word: [u8; 8]) -> [u8; 8] {
        let byte = &mut word[self.address as usize % 8];
        *byte = if self.value { *byte | self.mask } else { *byte & !self.mask };
        word
    }
}

impl StuckBits {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn of(&self, process: Pid) -> impl Iterator<Item = &HeldBit> {
        self.held.iter().filter(move |bit| bit.process == process)
    }

    pub fn claim_slot(&mut self) -> Result<usize> {
        self.slots += 1;
        Watchpoint::SLOTS.checked_sub(self.slots).context("there are more stuck bits than debug registers")
    }

    /// Its process must be stopped.
    pub fn add(&mut self, tasks: &Tasks, bit: HeldBit) -> Result<()> {
        self.held.push(bit);
        self.rearm(tasks, bit.process)
    }

    /// For a new thread or process, which starts without watchpoints.
    pub fn inherit(&mut self, parent: Pid, (process, child): (Pid, Tid)) {
        if process != parent {
            self.held.extend(Vec::from_iter(self.of(parent).map(|bit| HeldBit { process, ..*bit })));
        }
        if self.of(process).next().is_some() {
            self.unarmed.insert(child);
        }
    }

    /// At its end, or at an `exec`, which clears its debug registers.
    pub fn forget(&mut self, tid: Tid) {
        self.held.retain(|bit| bit.process != tid.pid());
        self.unarmed.remove(&tid);
    }

    /// From now on they are not restored.
    pub fn expire(&mut self, is_over: impl Fn(&HeldBit) -> bool) {
        self.held.iter_mut().filter(|bit| is_over(bit)).for_each(|bit| bit.end = 0.0);
    }

    pub fn next_end(&self) -> Option<f64> {
        self.held.iter().map(|bit| bit.end).filter(|end| end.is_finite()).reduce(f64::min)
    }

    /// For a halted run. Those that are due keep their values until the next write.
    pub fn release(&mut self, tasks: &Tasks, now: f64) -> Result<()> {
        let released = BTreeSet::from_iter(self.held.extract_if(.., |bit| bit.end <= now).map(|bit| bit.process));
        released.into_iter().try_for_each(|process| self.rearm(tasks, process))
    }

    pub fn rearm(&mut self, tasks: &Tasks, process: Pid) -> Result<()> {
        self.unarmed.extend(tasks.threads_of(process).map(|(tid, _)| tid));
        tasks.threads_of(process).try_for_each(|(tid, _)| self.arm(process, tid))
    }

    /// A thread that job control has stopped takes no requests, and stays unarmed until its next stop.
    pub fn arm(&mut self, process: Pid, tid: Tid) -> Result<()> {
        if self.unarmed.contains(&tid) {
            let address = |slot| self.of(process).find(|bit| bit.slot == slot).map(|bit| bit.address);
            let mut slots = Watchpoint::SLOTS.saturating_sub(self.slots)..Watchpoint::SLOTS;
            let armed = unless_gone(slots.try_for_each(|slot| tid.watch_writes(slot, address(slot))));
            if armed.context("cannot set the watchpoint for a stuck bit")?.is_some() {
                self.unarmed.remove(&tid);
            }
        }
        Ok(())
    }

    /// Undoes what was written to the bits of a stopped thread's process. False if one can no longer be written.
    pub fn restore(&self, process: Pid, tid: Tid, now: f64) -> Result<bool, Errno> {
        let mut are_held = true;
        for bit in self.of(process).filter(|bit| bit.mask != 0 && bit.end > now) {
            let word = match tid.word_around(bit.address) {
                // Nothing is mapped there, until another call.
                Err(Errno::EIO | Errno::EFAULT) => continue,
                word => word?,
            };
            if bit.applied_to(word) != word {
                match tid.set_word_around(bit.address, bit.applied_to(word)) {
                    Err(Errno::EIO | Errno::EFAULT) => are_held = false,
                    written => written?,
                }
            }
        }
        Ok(are_held)
    }
}
