//! Keeps the traps of `injectAt` and `detectFunction` in a run's code.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use nix::unistd::Pid;

use super::{bounds::Role, breakpoints::Replaced, run::Run};
use crate::{
    arch::{Instruction, LONGEST_INSTRUCTION},
    dwarf::AddressSpace,
    engine::detection::Detector,
    tracer::{Memory, Tid},
};

impl Run {
    /// For a halted run.
    pub fn remove_breakpoints(&mut self) -> Result<()> {
        if self.ending.is_some() { Ok(()) } else { self.breakpoints.remove(&self.tasks) }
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

    /// The program's own, where one of those traps is in its place.
    pub(super) fn instruction_at(&self, tid: Tid, memory: &Memory, address: u64) -> Option<Instruction> {
        let mut code = memory.read_some(address, LONGEST_INSTRUCTION);
        self.hide_detection_traps(tid, address, &mut code);
        Instruction::decode(&code, address)
    }

    /// What each of those traps has replaced, by its process and its address.
    pub fn hidden_by_detection(&self) -> BTreeMap<(Pid, u64), Replaced> {
        self.detection.replaced().collect()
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
        self.patches.forget(process);
        self.detection.forget(process);
    }

    pub(super) fn wants_new_code(&self) -> bool {
        self.role == Role::Program && (self.breakpoints.are_wanted() || self.detection.are_wanted() || self.is_golden())
    }

    pub(super) fn on_new_code(&mut self, tid: Tid) -> Result<()> {
        self.observed.changes_of_context += 1;
        if self.wants_new_code() {
            let process = self.tasks.process_of(tid);
            let modules = AddressSpace::of_process(tid.0, false)?.modules();
            self.detection.set_in(process, tid, &modules)?;
            if self.takes_faults(process) {
                self.breakpoints.add_code(process, tid, &modules)?;
            }
            for loaded in modules {
                self.note_loaded(process, &loaded);
                self.observed.note_module(loaded);
            }
        }
        Ok(())
    }
}
