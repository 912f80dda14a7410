//! Makes a halted run execute other code than its own.

use anyhow::{Context, Result};

use super::{
    breakpoints::Replaced,
    code_patches::{self, End, Patch},
    run::Run,
};
use crate::{
    arch::{Instruction, LONGEST_INSTRUCTION, TRAP},
    tracer::{Memory, Tid},
};

impl Run {
    /// Puts the code at a parked thread's pc, for so many seconds or for good.
    pub fn patch_code(&mut self, tid: Tid, code: &[u8], seconds: Option<f64>) -> Result<()> {
        let end = seconds.map(|seconds| End::Time(self.clock.seconds + seconds));
        self.patch(tid, code, end)
    }

    /// The thread executes whatever instruction begins with this code, once, in the place of its next.
    pub fn execute_instead(&mut self, tid: Tid, code: &[u8]) -> Result<()> {
        let process = self.tasks.process_of(tid);
        let pc = tid.registers()?.pc();
        // It may now be longer, and take in the bytes behind it.
        let original = Memory::open(tid)?.read_some(pc, LONGEST_INSTRUCTION + TRAP.len());
        let mut damaged = original.clone();
        self.hide_detection_traps(tid, pc, &mut damaged);
        damaged.splice(..code.len().min(damaged.len()), code.iter().copied());
        let Some(long) = Instruction::decode(&damaged, pc).filter(|it| it.enters_kernel() || it.repeats()) else {
            code_patches::write(&mut self.breakpoints, (process, tid), pc, &damaged)?;
            self.step_thread(tid)?;
            return code_patches::write(&mut self.breakpoints, (process, tid), pc, &original);
        };
        let behind = damaged.split_off((long.end() - pc) as usize);
        let replaced: Replaced = *behind.first_chunk().context("the code ends with the damaged instruction")?;
        self.follow_signal_masks(tid)?;
        self.patch(tid, &[&damaged, TRAP].concat(), Some(End::Trap(long.end())))?;
        self.breakpoints.expect(process, long.end(), replaced);
        Ok(())
    }

    fn patch(&mut self, tid: Tid, code: &[u8], end: Option<End>) -> Result<()> {
        let process = self.tasks.process_of(tid);
        let address = tid.registers()?.pc();
        let original = Memory::open(tid)?.read_some(address, code.len());
        end.into_iter().for_each(|end| self.patches.add(Patch { process, address, original: original.clone(), end }));
        code_patches::write(&mut self.breakpoints, (process, tid), address, code)
    }
}
