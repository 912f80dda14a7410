//! What instructions do. Each answer errs towards "unknown", which costs a shortcut and never a result.

use std::convert::Infallible;

use super::state::{Register, Registers, VectorRegisters};
use crate::arch::{Access, Effect, Entry, Flow, Operand, ProcessMemory};

/// In bytes.
pub const LONGEST_INSTRUCTION: usize = 4;

#[derive(Clone, Copy)]
pub struct Instruction(Infallible);

impl Instruction {
    /// The first in `code`, which stands at `address`. `None` if that is no instruction.
    pub fn decode(_code: &[u8], _address: u64) -> Option<Self> {
        None
    }

    /// Every name that [`Self::operands`] can give on this machine.
    pub fn operand_names() -> Vec<String> {
        vec![]
    }

    /// The address that follows it.
    pub fn end(&self) -> u64 {
        match self.0 {}
    }

    pub fn flow(&self) -> Flow {
        match self.0 {}
    }

    /// Every name that [`Self::mnemonic`] can give.
    pub fn mnemonics() -> Vec<String> {
        vec![]
    }

    /// In lower case, without prefixes.
    pub fn mnemonic(&self) -> String {
        match self.0 {}
    }

    pub fn disassembly(&self) -> String {
        match self.0 {}
    }

    /// Whether it makes a system call, which no step may do.
    pub fn enters_kernel(&self) -> bool {
        match self.0 {}
    }

    pub fn is_indirect_call(&self) -> bool {
        match self.0 {}
    }

    /// Whether a step runs only one round of it.
    pub fn repeats(&self) -> bool {
        match self.0 {}
    }

    /// One instruction of its length that does nothing.
    pub fn no_operation(&self) -> Vec<u8> {
        match self.0 {}
    }

    /// The encoding of the same conditional jump with the opposite condition, if there is one.
    pub fn inverted(&self, _encoding: &[u8]) -> Option<Vec<u8>> {
        match self.0 {}
    }

    /// Code that stores over its return address, or switches stacks, does not return where its calls suggest.
    pub fn diverts_returns(&self, _memory: &dyn ProcessMemory) -> bool {
        match self.0 {}
    }

    /// One for each register operand, for each register of an address, for each other register that it implies, and
    /// for the flags. None at all if a step over it may never come back.
    pub fn operands(&self) -> Vec<Operand<Register>> {
        match self.0 {}
    }

    /// Where it is about to store, and how many bytes. `None` if that cannot be told, if it enters the kernel, or if
    /// stepping changes what it does.
    pub fn stores(&self, _registers: &Registers) -> Option<Vec<(u64, usize)>> {
        match self.0 {}
    }

    /// The same for all the memory that it uses.
    pub fn accesses(&self, _registers: &Registers) -> Option<Vec<(u64, usize)>> {
        match self.0 {}
    }

    /// Whether it reads something other than registers and memory, such as a clock.
    pub fn takes_input(&self) -> bool {
        match self.0 {}
    }

    /// `None` unless it works on a block, and can be stopped part of the way. `recorded` are the low halves of the
    /// general registers at such a stop.
    pub fn block_entry(&self, _recorded: &[u32]) -> Option<Entry> {
        match self.0 {}
    }

    /// For a thread at its start: the registers with which it ends where the `recorded` stop was. `None` if the thread
    /// is there already.
    pub fn shorten_block(&self, _start: &Registers, _recorded: &[u32]) -> Option<Registers> {
        match self.0 {}
    }

    /// For a thread that has run the shortened block: the registers of the `recorded` stop.
    pub fn reenter_block(&self, _end: &Registers, _recorded: &[u32]) -> Registers {
        match self.0 {}
    }
}

/// Bits of a register, or flags, that are not as they should be.
pub struct Taint(Infallible);

impl Taint {
    /// The bytes of a register that differ between two values, both from its lowest byte. `None` if none do, or if
    /// uses of that register cannot be followed.
    pub fn of_change(_register: Register, _before: &[u8], _after: &[u8]) -> Option<Self> {
        None
    }

    /// `None` if they differ in anything whose uses cannot be followed.
    pub fn between(_ours: &Registers, _theirs: &Registers) -> Option<Vec<Self>> {
        None
    }

    /// The same for the other registers.
    pub fn between_vectors(_ours: &VectorRegisters, _theirs: &VectorRegisters) -> Option<Vec<Self>> {
        None
    }

    pub fn is_in_stack_pointer(&self) -> bool {
        match self.0 {}
    }

    pub fn effect_of(&self, _instruction: &Instruction) -> Effect {
        match self.0 {}
    }
}

/// Tells what the instructions that fire watchpoints in one process do to memory. It may remember code.
#[derive(Default)]
pub struct AccessDecoder {}

impl AccessDecoder {
    /// For a thread that a watchpoint has stopped. `has_changed` says whether the watched bytes did. `read` gives up to
    /// so many bytes of memory, without our traps, and `function_start` the function around an address.
    pub fn at_hit(
        &mut self,
        _registers: &Registers,
        _has_changed: bool,
        _read: &dyn Fn(u64, usize) -> Vec<u8>,
        _function_start: &dyn Fn(u64) -> Option<u64>,
    ) -> Option<Access> {
        None
    }
}
