//! 64-bit Arm.

use super::{
    architecture::{Architecture, Flags, RegisterNames},
    float::FloatLayout,
};

pub static AARCH64: Architecture = Architecture {
    registers: RegisterNames {
        program_counters: &["pc"],
        // N, Z, C and V.
        flags: &[Flags { name: "cpsr", program_bits: 0xf << 28 }],
        vectors: &["v"],
        aliases: &[("cpsr", &["flags", "rflags"])],
        fixed: &[],
        system_call: None,
    },
    long_double: FloatLayout::QUADRUPLE,
    instructions: None,
    remote: None,
};
