//! Makes a run execute a function's instrumented copy in place of the original.

use anyhow::Result;

use crate::{
    arch::{Function, InstrumentedCopy, Keys},
    engine::native::process::Run,
    tracer::{Memory, Tid},
};

pub struct Instrumentation<'a> {
    copy: InstrumentedCopy<'a>,
    tid: Tid,
    memory: Memory,
    /// The checked instruction, in the original.
    pc: u64,
}

impl<'a> Instrumentation<'a> {
    /// The thread is parked at `pc`, and goes on in the copy.
    pub fn install(run: &mut Run, tid: Tid, function: &'a Function, pc: u64, keys: &Keys) -> Result<Self> {
        let copy = InstrumentedCopy::assemble(function, pc, keys)?;
        let mapping = copy.mapping();
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        let arguments = [mapping.start, mapping.end - mapping.start, protection as u64, flags as u64, u64::MAX];
        run.tasks.remote(tid)?.call(libc::SYS_mmap, &arguments)?;
        let memory = Memory::open(tid)?;
        tid.set_pc(copy.install(&memory)?)?;
        Ok(Self { copy, tid, memory, pc })
    }

    /// Where a pass traps whose keys match well enough.
    pub fn trap(&self) -> u64 {
        self.copy.trap()
    }

    /// From now on a pass traps if at most so many of the counted keys differ.
    pub fn tolerate(&self, differences: usize) -> Result<()> {
        self.copy.tolerate(differences, &self.memory)
    }

    /// Takes the thread on from a trap at an address of the original.
    pub fn forward(&mut self, landing: u64) -> Result<()> {
        Ok(self.tid.set_pc(self.copy.forward(landing, &self.memory)?)?)
    }

    /// The thread is parked at the check's trap, and is left at the original's instruction.
    pub fn remove(self, run: &mut Run) -> Result<()> {
        self.copy.remove(&self.memory)?;
        self.tid.set_pc(self.pc)?;
        let mapping = self.copy.mapping();
        run.tasks.remote(self.tid)?.call(libc::SYS_munmap, &[mapping.start, mapping.end - mapping.start]).map(drop)
    }
}
