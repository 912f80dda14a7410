//! Finds one pass through an instruction again, at close to native speed.

use std::{convert::Infallible, ops::Range};

use anyhow::Result;

use super::state::Registers;
use crate::arch::{Entry, FramePosition, Key, Keys, ProcessMemory};

pub const STACK_POINTER_KEY: Key = Key::Register(0);

/// For registers that were recorded while the thread slept in this system call. `None` if its start cannot be told.
pub fn syscall_entry(_call: i64) -> Option<Entry> {
    None
}

/// A function's decoded code.
pub struct Function(Infallible);

impl Function {
    /// `None` if its code cannot be decoded at all.
    pub fn decode(_range: Range<u64>, _memory: &dyn ProcessMemory) -> Option<Self> {
        None
    }

    pub fn range(&self) -> Range<u64> {
        match self.0 {}
    }

    /// The general registers that the innermost loop around `pc` writes, or else the whole function; those likeliest to
    /// count come first.
    pub fn counter_registers(&self, _pc: u64) -> Vec<Key> {
        match self.0 {}
    }

    /// The same for vector registers, as the numbers of their first lanes.
    pub fn counter_lanes(&self, _pc: u64) -> Vec<usize> {
        match self.0 {}
    }
}

/// The addresses at which the loops around each frame, innermost first, keep their counters; and how many of the first
/// the innermost loop stores to.
pub fn counter_words(
    _frames: &[(FramePosition, Function)],
    _registers: &Registers,
    _memory: &dyn ProcessMemory,
    _stack_top: u64,
) -> (Vec<u64>, usize) {
    (vec![], 0)
}

/// A function's code with a check of some keys before one instruction, which a process runs in place of the original.
///
/// A thread stops with `SIGTRAP` or `SIGILL` at the check's trap, and wherever in the original it needs help.
pub struct InstrumentedCopy<'a>(&'a Function);

impl<'a> InstrumentedCopy<'a> {
    pub fn assemble(function: &'a Function, _pc: u64, _keys: &Keys) -> Result<Self> {
        match function.0 {}
    }

    /// The memory that must be mapped, readable, writable and executable, before [`Self::install`].
    pub fn mapping(&self) -> Range<u64> {
        match self.0.0 {}
    }

    /// The address of the check's trap.
    pub fn trap(&self) -> u64 {
        match self.0.0 {}
    }

    /// Gives the address at which a thread goes on that stands at the checked instruction.
    pub fn install(&self, _memory: &dyn ProcessMemory) -> Result<u64> {
        match self.0.0 {}
    }

    /// From now on a pass traps if at most so many of the counted keys differ.
    pub fn tolerate(&self, _differences: usize, _memory: &dyn ProcessMemory) -> Result<()> {
        match self.0.0 {}
    }

    /// Gives the address at which a thread goes on that has trapped at `landing`, in the original.
    pub fn forward(&mut self, _landing: u64, _memory: &dyn ProcessMemory) -> Result<u64> {
        match self.0.0 {}
    }

    /// Puts the original back.
    pub fn remove(&self, _memory: &dyn ProcessMemory) -> Result<()> {
        match self.0.0 {}
    }
}
