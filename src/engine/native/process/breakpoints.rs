//! Stops a run at a given pass through `injectAt`.

use anyhow::Result;

use super::{Execution, Stop};
use crate::{
    dwarf::Loaded,
    outcome::Ending,
    tracer::{Memory, Tid},
};

pub(super) const TRAP_INSTRUCTION: u8 = 0xcc;

impl Execution {
    /// Runs until `injectAt` has been reached `hit` times, and halts. Gives the ending if the program got there first.
    pub fn reach_hit(&mut self, hit: u64) -> Result<Option<Ending>> {
        while self.hits < hit && self.ending.is_none() {
            self.restart_clock();
            if let Some(tid) = self.at_breakpoint.take() {
                self.step(tid)?;
                self.restart_clock();
            }
            self.at_breakpoint = loop {
                match self.advance()? {
                    Stop::Breakpoint(tid) => break Some(tid),
                    Stop::Ended(ending) => return Ok(Some(ending)),
                    _ => {}
                }
            };
            self.hits += 1;
            self.halt()?;
        }
        Ok(self.ending.clone())
    }

    pub(super) fn set_breakpoints(&mut self, tid: Tid, loaded: &Loaded) -> Result<()> {
        let (Some(place), Some(process)) = (&self.place, self.tracer.process_of(tid)) else { return Ok(()) };
        let memory = Memory::open(tid)?;
        let patches = &mut self.images.entry(process).or_default().patches;
        for address in loaded.breakpoints(place) {
            if let [original] = memory.read_some(address, 1)[..]
                && original != TRAP_INSTRUCTION
            {
                patches.insert(address, original);
                memory.write(address, &[TRAP_INSTRUCTION])?;
            }
        }
        Ok(())
    }

    /// The run must be halted. The addresses stay known, since another thread's trap may still be on its way.
    pub fn remove_breakpoints(&mut self) -> Result<()> {
        if self.place.take().is_some() {
            for (tid, thread) in self.threads() {
                let memory = Memory::open(tid)?;
                for (address, original) in self.images.get(&thread.process).iter().flat_map(|image| &image.patches) {
                    // Its library may have been closed.
                    let _ = memory.write(*address, &[*original]);
                }
            }
        }
        Ok(())
    }

    pub(super) fn has_breakpoints(&self, tid: Tid) -> bool {
        self.tracer
            .process_of(tid)
            .and_then(|process| self.images.get(&process))
            .is_some_and(|image| !image.patches.is_empty())
    }

    pub(super) fn patch_at(&self, tid: Tid, address: u64) -> Option<u8> {
        self.images.get(&self.tracer.process_of(tid)?)?.patches.get(&address).copied()
    }

    /// After a trap instruction: whether it was ours.
    pub(super) fn rewind_to_breakpoint(&self, tid: Tid) -> Result<bool> {
        let mut registers = tid.registers()?;
        registers.rip = registers.rip.wrapping_sub(1);
        let is_ours = self.patch_at(tid, registers.rip).is_some();
        if is_ours {
            tid.set_registers(registers)?;
        }
        Ok(is_ours)
    }

    /// Gives the signal that came in the instruction's place, if any.
    pub(super) fn step_over_breakpoint(&self, tid: Tid) -> Result<Option<i32>> {
        let address = tid.registers()?.rip;
        let Some(original) = self.patch_at(tid, address).filter(|_| self.place.is_some()) else { return tid.step() };
        let memory = Memory::open(tid)?;
        memory.write(address, &[original])?;
        let signal = tid.step()?;
        memory.write(address, &[TRAP_INSTRUCTION])?;
        Ok(signal)
    }
}
