//! Keeps a run's bits stuck, unseen by whoever drives the run.
//!
//! A thread stops after all that may have written one, and the bit is restored before its next instruction: a watchpoint
//! stops it after its own writes, and it stops at the exit from each call and at the start of each signal handler.

use std::sync::Once;

use anyhow::{Context, Result};

use super::{anchored::Anchored, run::Run, stuck_bits::HeldBit, unseen_writers::UnseenWriter};
use crate::{
    notice,
    outcome::Ending,
    tracer::{Event, Tid, Watchpoint, unless_gone},
};

const MANY_STOPS: u64 = 500_000;
const SLOW: &str = "a stuck bit is written so often that its run takes long, since each write is a stop; to be quicker, \
                    leave loop counters and sums out with skipVariables, or give the program less work";

impl Run {
    /// Holds one bit of a byte in the process of a halted run's thread, for so many seconds or for good.
    pub fn hold_bit(&mut self, tid: Tid, (address, bit): (u64, u32), value: bool, seconds: Option<f64>) -> Result<()> {
        let process = self.tasks.process_of(tid);
        let end = self.clock.seconds + seconds.unwrap_or(f64::INFINITY);
        let bit = HeldBit { process, address, slot: self.stuck_bits.claim_slot()?, mask: 1 << bit, value, end };
        // Even a write that changes nothing gives the process its own copy of a file's page.
        let written = tid.word_around(address).and_then(|word| tid.set_word_around(address, bit.applied_to(word)));
        written.with_context(|| format!("cannot write at {address:#x}"))?;
        let byte = Anchored::new(tid, self.tasks.stack_top(process.into()), address)?;
        let identity = self.identity(process).cloned().unwrap_or_default();
        self.stuck_bits.bytes.push((identity, byte));
        if self.tasks.threads_of(process).count() > 1 {
            self.note_unseen_writer(process, UnseenWriter::Thread);
        }
        self.stuck_bits.add(&self.tasks, bit)
    }

    /// Makes a run that has just begun stop as if it held the other's bits, and leaves them as the program writes them.
    pub fn watch_bytes_of(&mut self, other: &Self) -> Result<()> {
        self.stuck_bits.counted_bytes.clone_from(&other.stuck_bits.bytes);
        self.stuck_bits.slots = other.stuck_bits.bytes.len();
        self.holding_cost.is_unlimited = true;
        self.watch_counted_bytes(self.tasks.root())
    }

    /// At the start of a program.
    fn watch_counted_bytes(&mut self, tid: Tid) -> Result<()> {
        let process = tid.pid();
        for (slot, (identity, byte)) in (0..Watchpoint::SLOTS).rev().zip(self.stuck_bits.counted_bytes.clone()) {
            if self.identity(process) == Some(&identity) {
                let address = byte.address_in(tid, self.tasks.stack_top(tid))?;
                let bit = HeldBit { process, address, slot, mask: 0, value: false, end: f64::INFINITY };
                self.stuck_bits.add(&self.tasks, bit)?;
            }
        }
        Ok(())
    }

    /// Whether watchpoints may be set, and so all system calls stop too.
    pub(super) fn is_watching(&self) -> bool {
        self.stops_at_syscalls || !self.stuck_bits.is_empty()
    }

    /// Call it whenever the memory of a stopped thread may have been written.
    pub fn restore_stuck_bits(&mut self, tid: Tid) -> Result<()> {
        let process = self.tasks.process_of(tid);
        if unless_gone(self.stuck_bits.restore(process, tid, self.clock.seconds))? == Some(false) {
            self.note_unseen_writer(process, UnseenWriter::SharedMapping);
        }
        Ok(())
    }

    /// Once all other parts of the run have had the event.
    pub(super) fn keep_bits_stuck(&mut self, tid: Tid, event: Event) -> Result<()> {
        let process = self.tasks.process_of(tid);
        match event {
            Event::Exited(_) | Event::Killed(_) => self.stuck_bits.forget(tid),
            Event::Exec { .. } => {
                self.stuck_bits.forget(tid);
                self.watch_counted_bytes(tid)?;
            }
            Event::Spawned { child, .. } => self.stuck_bits.inherit(process, (self.tasks.process_of(child), child)),
            Event::Paused | Event::Signal(_) | Event::Syscall => {
                self.stuck_bits.arm(process, tid)?;
                // Until the call returns, the stack has arguments of ours, such as the path of a private file.
                if self.tasks.get(tid).is_some_and(|thread| thread.rewrite.is_none() && !thread.call.is_entered()) {
                    self.restore_stuck_bits(tid)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// At a watchpoint's trap. True if it is for a stuck bit and nothing else.
    pub(super) fn note_held_write(&mut self, tid: Tid) -> Result<bool> {
        if self.stuck_bits.slots == 0 {
            return Ok(false);
        }
        self.charge_held_stop(tid);
        if self.holding_cost.wants_pin() {
            self.pin.pin(&self.tasks);
        }
        if !self.stuck_bits.shares_slots {
            return Ok(true);
        }
        let debuggers = (1 << (Watchpoint::SLOTS - self.stuck_bits.slots)) - 1;
        Ok(tid.watch_hits()? & debuggers == 0)
    }

    /// Takes a stop off the run's clock. False if the run holds no bit.
    pub(super) fn charge_held_stop(&mut self, tid: Tid) -> bool {
        if self.stuck_bits.is_empty() {
            return false;
        }
        let least = self.calls.trapped.stop_cost;
        let leeway = self.holding_cost.charge(&mut self.clock, self.tasks.process_of(tid), least);
        self.deadline.extend(leeway);
        // Between its samples the clock lags, and a bit would be restored after its time.
        if self.holding_cost.follows_work() && self.stuck_bits.next_end().is_some() {
            self.sample_clock(None);
        }
        true
    }

    /// At each tick, so that the jobs of a campaign can spread over the cores again.
    pub(super) fn unpin_after_held_stops(&mut self) {
        if self.holding_cost.give_up_pin() {
            self.unpin();
        }
    }

    /// Where stops come in a row the clock stands still, and no deadline would end a loop.
    pub(super) fn limit_held_stops(&mut self) {
        static WARNING: Once = Once::new();
        if self.holding_cost.stops > MANY_STOPS {
            WARNING.call_once(|| notice::warning(SLOW));
        }
        if self.ending.is_none() {
            self.ending = self.holding_cost.check(self.deadline.seconds).map(Ending::Hung);
        }
    }
}
