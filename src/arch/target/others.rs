//! Any other architecture that GDB reaches, such as i386, RISC-V and MIPS.

use super::{
    architecture::{Architecture, Flags, RegisterNames},
    float::FloatLayout,
};

pub static OTHERS: Architecture = ANY;

/// With the registers of 32-bit Arm too.
pub const ANY: Architecture = Architecture {
    registers: RegisterNames {
        program_counters: &["pc", "eip"],
        flags: &[Flags { name: "xpsr", program_bits: u64::MAX }],
        vectors: &[],
        aliases: &[],
        fixed: &["zero"],
        system_call: None,
    },
    long_double: FloatLayout::QUADRUPLE,
    instructions: None,
    encoding: None,
    remote: None,
};
