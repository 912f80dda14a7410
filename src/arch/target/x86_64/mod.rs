//! x86-64.

mod abi;
mod decoder;
mod fillings;
mod machine;
mod patterns;
mod remote;
mod untabled;

use super::{
    architecture::{Architecture, Flags, RegisterNames, SystemCallRegisters},
    float::FloatLayout,
};

pub static X86_64: Architecture = Architecture {
    registers: RegisterNames {
        program_counters: &["rip"],
        // OF, DF, SF, ZF, AF, PF and CF.
        flags: &[Flags { name: "eflags", program_bits: 0b1100_1101_0101 }],
        vectors: &["xmm", "ymm", "zmm"],
        aliases: &[("eflags", &["flags", "rflags"]), ("rip", &["pc"])],
        fixed: &[],
        system_call: Some(SystemCallRegisters { number: "orig_rax", state: &["rax", "rip"] }),
    },
    long_double: FloatLayout::EXTENDED,
    instructions: Some(&decoder::Iced),
    encoding: None,
    remote: Some(&remote::RegisterSets),
};
