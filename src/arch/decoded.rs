//! What a backend tells of an instruction.

use std::ops::Range;

/// Where control goes after an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(u64),
    /// To there, or to the next instruction.
    Branch(u64),
    Call(u64),
    Return,
    /// Through a pointer, into the kernel, or nowhere.
    Unknown,
}

/// What an instruction does to some bits of a register.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Keeps,
    Overwrites,
    /// Also whatever the decoder cannot follow.
    MayRead,
}

/// What an instruction did to memory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Access {
    pub bytes: Range<u64>,
    /// It wrote them without reading them.
    pub is_store: bool,
}

/// One use of a part of a register by an instruction.
pub struct Operand<Register> {
    /// As assemblers spell that part.
    pub name: String,
    pub register: Register,
    pub bit_offset: u64,
    pub bits: u64,
    pub is_written: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RegisterClass {
    General,
    ProgramCounter,
    Flags,
    Vector,
}
