//! Takes a run to our traps: to a hit of `injectAt`, one step on, or under watchpoints.

use anyhow::{Result, bail};
use nix::unistd::Pid;

use super::{run::Run, stop::Stop};
use crate::{
    outcome::Ending,
    tracer::{Event, Tid, Watchpoint, unless_gone},
};

impl Run {
    /// Runs until `injectAt` has been reached `hit` times, and halts. Gives the ending if the program got there first.
    pub fn reach_hit(&mut self, hit: u64) -> Result<Option<Ending>> {
        self.follow_signal_masks(self.tasks.root())?;
        while self.breakpoints.hits() < hit && self.ending.is_none() {
            self.restart_clock();
            // Its process may have ended during the halt.
            if let Some(tid) =
                self.breakpoints.take_last_thread().filter(|tid| self.tasks.living().any(|it| it.0 == *tid))
            {
                self.step_past(tid)?;
                self.restart_clock();
            }
            loop {
                match self.advance()? {
                    // Its parent cannot stop before it has gone on.
                    Stop::Breakpoint(tid) if self.tasks.get(tid).is_some_and(|it| it.is_child_of_vfork) => bail!(
                        "injectAt is reached in a child of vfork, which cannot be halted there; choose a place that only \
                         the parent passes, or one in the program that the child executes"
                    ),
                    Stop::Breakpoint(tid) => break self.breakpoints.count_hit(tid),
                    Stop::Ended(ending) => return Ok(Some(ending)),
                    _ => {}
                }
            }
            self.halt()?;
        }
        Ok(self.ending.clone())
    }

    /// Runs one instruction of a parked thread. False if that would not be the whole story.
    pub fn step_thread(&mut self, tid: Tid) -> Result<bool> {
        if self.is_detected_at(tid, tid.registers()?.pc()) {
            return Ok(false);
        }
        let signal = self.breakpoints.step_over(self.tasks.process_of(tid), tid)?;
        if let Some(signal) = signal {
            self.dispatch(tid, Event::Signal(signal))?;
        }
        Ok(signal.is_none())
    }

    /// A step runs only one round of a repeated string instruction, which would meet its breakpoint again.
    fn step_past(&mut self, tid: Tid) -> Result<()> {
        let mut before = tid.registers()?;
        while self.step_thread(tid)? {
            let after = tid.registers()?;
            if after.pc() != before.pc() || after.general() == before.general() {
                break;
            }
            before = after;
        }
        Ok(())
    }

    /// Replaces the watchpoints of every thread, each in one process. While there is one, all system calls stop too.
    pub fn watch(&mut self, slots: &[Option<(Pid, Watchpoint)>]) -> Result<()> {
        self.stops_at_syscalls = slots.iter().any(Option::is_some);
        if self.tasks.living().any(|(_, thread)| thread.is_running()) && self.halt()?.is_some() {
            return Ok(());
        }
        for (tid, thread) in self.tasks.living() {
            let own =
                slots.iter().map(|slot| slot.filter(|(process, _)| *process == thread.process).map(|(_, point)| point));
            unless_gone(tid.watch(&Vec::from_iter(own)))?;
        }
        Ok(())
    }
}
