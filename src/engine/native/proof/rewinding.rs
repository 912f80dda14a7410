//! Steps a leader's thread, and takes the steps back. The leader must stay at its stop, since it takes the fault itself
//! if its checkpoint meets a hazard, and gives the unfaulted checkpoint of a pair.

use crate::{
    arch::{Instruction, Registers, VectorRegisters},
    tracer::{Memory, Tid},
};

/// Dropping it puts the thread and its memory back.
pub struct Rewinding {
    pub tid: Tid,
    pub memory: Memory,
    registers: Registers,
    vector_registers: VectorRegisters,
    /// The bytes that each store covered, in their order.
    covered: Vec<(u64, Vec<u8>)>,
}

impl Rewinding {
    pub(super) fn new(tid: Tid) -> Option<Self> {
        let memory = Memory::open(tid).ok()?;
        let registers = tid.registers().ok()?;
        Some(Self { tid, memory, registers, vector_registers: tid.vector_registers().ok()?, covered: vec![] })
    }

    /// Runs its next instruction, and gives where that stores. `None` if it cannot be taken back, or has not run.
    pub(super) fn step(&mut self, instruction: &Instruction) -> Option<Vec<(u64, usize)>> {
        let stores = instruction.stores(&self.tid.registers().ok()?)?;
        self.covered.extend(stores.iter().map(|&(address, size)| (address, self.memory.read_some(address, size))));
        self.tid.step().is_ok_and(|signal| signal.is_none()).then_some(stores)
    }
}

impl Drop for Rewinding {
    /// These fail only if the thread has died.
    fn drop(&mut self) {
        for (address, bytes) in self.covered.iter().rev() {
            let _ = self.memory.write(*address, bytes);
        }
        let _ = self.tid.set_registers(self.registers);
        let _ = self.tid.set_vector_registers(&self.vector_registers);
    }
}
