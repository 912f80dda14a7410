//! Our own traps in a run: breakpoints, watchpoints and single steps.

use std::sync::Arc;

use anyhow::Result;
use nix::unistd::Pid;

use super::{bounds::Role, run::Run, stop::Stop};
use crate::{
    dwarf::AddressSpace,
    engine::detection::Detector,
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
    pub fn step(&mut self, tid: Tid) -> Result<bool> {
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
        while self.step(tid)? {
            let after = tid.registers()?;
            if after.pc() != before.pc() || after.general() == before.general() {
                break;
            }
            before = after;
        }
        Ok(())
    }

    /// Replaces the watchpoints of every thread. While there is one, system calls stop too.
    pub fn watch(&mut self, slots: &[Option<Watchpoint>]) -> Result<()> {
        self.stops_at_syscalls = slots.iter().any(Option::is_some);
        if self.tasks.living().any(|(_, thread)| thread.is_running()) && self.halt()?.is_some() {
            return Ok(());
        }
        Ok(self.tasks.living().try_for_each(|(tid, _)| unless_gone(tid.watch(slots)).map(drop))?)
    }

    /// For a halted run.
    pub fn remove_breakpoints(&mut self) -> Result<()> {
        self.breakpoints.remove(&self.tasks)
    }

    /// Sets the traps of `detectFunction` in a halted run, and in all code that it loads from now on.
    pub fn detect(&mut self, detector: Option<&Arc<Detector>>) -> Result<()> {
        let detector = detector.filter(|_| self.ending.is_none());
        detector.map_or(Ok(()), |detector| self.detection.enable(detector, &self.tasks))
    }

    /// Puts the bytes that those traps replaced back into code that was read from `start`.
    pub fn hide_detection_traps(&self, tid: Tid, start: u64, code: &mut [u8]) {
        self.detection.hide(self.tasks.process_of(tid), start, code);
    }

    /// Ends the run if a trap of `detectFunction` is at this address, which the thread has got to.
    pub(super) fn is_detected_at(&mut self, tid: Tid, address: u64) -> bool {
        let ending = self.detection.ending_at(self.tasks.process_of(tid), address);
        let is_detected = ending.is_some();
        self.end(ending);
        is_detected
    }

    pub(super) fn forget_traps(&mut self, process: Pid) {
        self.breakpoints.forget(process);
        self.detection.forget(process);
    }

    pub(super) fn wants_new_code(&self) -> bool {
        self.role == Role::Program && (self.breakpoints.are_wanted() || self.detection.are_wanted() || self.is_golden())
    }

    pub(super) fn on_new_code(&mut self, tid: Tid) -> Result<()> {
        if self.wants_new_code() {
            let process = self.tasks.process_of(tid);
            let modules = AddressSpace::of_process(tid.0, false)?.modules();
            self.detection.set_in(process, tid, &modules)?;
            for loaded in modules {
                self.breakpoints.set_in(process, tid, &loaded)?;
                self.observed.note_module(loaded);
            }
        }
        Ok(())
    }
}
