//! What is known of one architecture.

use super::{encoding::Encoding, float::FloatLayout, instructions::InstructionSet, remote::RemoteRegisters};

pub struct Architecture {
    pub registers: RegisterNames,
    /// Of a `long double` that takes up 16 bytes.
    pub long_double: FloatLayout,
    /// `None` if carolfi cannot read its machine code, and so cannot walk its stacks without GDB.
    pub instructions: Option<&'static dyn InstructionSet>,
    /// For the gdb engine, where no backend of this machine decodes it. `None` if that engine cannot go by instructions.
    pub encoding: Option<&'static dyn Encoding>,
    /// `None` if carolfi cannot show its processes to GDB.
    pub remote: Option<&'static dyn RemoteRegisters>,
}

/// As GDB spells them.
pub struct RegisterNames {
    pub program_counters: &'static [&'static str],
    pub flags: &'static [Flags],
    /// Each is followed by a number. The narrowest comes first, and is the low part of the others.
    pub vectors: &'static [&'static str],
    /// A register, and what else users may call it.
    pub aliases: &'static [(&'static str, &'static [&'static str])],
    /// Those whose value cannot change.
    pub fixed: &'static [&'static str],
    pub system_call: Option<SystemCallRegisters>,
}

pub struct Flags {
    pub name: &'static str,
    /// A mask. The other bits are reserved, or belong to the kernel or the debugger.
    pub program_bits: u64,
}

pub struct SystemCallRegisters {
    /// Negative unless the thread is in a system call.
    pub number: &'static str,
    /// Linux keeps the call's state in these, so they are not the program's meanwhile.
    pub state: &'static [&'static str],
}
