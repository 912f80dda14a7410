//! 64-bit Arm.

use super::{
    architecture::{Architecture, Flags, RegisterNames},
    encoding::{Class, Decoded, Encoding},
    float::FloatLayout,
};
use crate::arch::Flow;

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
    encoding: Some(&A64),
    remote: None,
};

const NOP: u32 = 0xd503_201f;

struct A64;

/// Instructions are little-endian whatever the data are.
fn word(code: &[u8]) -> Option<u32> {
    code.first_chunk().copied().map(u32::from_le_bytes)
}

/// For a conditional jump: the width of its offset, and the bit that inverts its condition.
fn condition(word: u32) -> Option<(u32, u32)> {
    match word {
        // `b.cond`, but for the two conditions that always hold.
        _ if word >> 24 == 0x54 && word & 0xe != 0xe => Some((19, 0)),
        // `cbz` and `cbnz`
        _ if word & 0x7e00_0000 == 0x3400_0000 => Some((19, 24)),
        // `tbz` and `tbnz`
        _ if word & 0x7e00_0000 == 0x3600_0000 => Some((14, 24)),
        _ => None,
    }
}

impl Encoding for A64 {
    fn shortest(&self) -> usize {
        4
    }

    fn longest(&self) -> usize {
        4
    }

    fn decode(&self, code: &[u8], address: u64) -> Option<Decoded> {
        let word = word(code)?;
        let target = |low: u32, width: u32| {
            address.wrapping_add_signed(4 * i64::from((word << (32 - low - width)) as i32 >> (32 - width)))
        };
        let (flow, class) = match (word >> 24, condition(word)) {
            (_, Some((width, _))) => (Flow::Branch(target(5, width)), Class::Plain),
            (0x54, _) => (Flow::Jump(target(5, 19)), Class::Plain),
            (0x14..=0x17, _) => (Flow::Jump(target(0, 26)), Class::Plain),
            (0x94..=0x97, _) => (Flow::Call(target(0, 26)), Class::Plain),
            (0xd4, _) => (Flow::Unknown, Class::EntersKernel),
            (0xd6 | 0xd7, _) => match word >> 21 & 7 {
                0 => (Flow::Unknown, Class::IndirectJump),
                1 => (Flow::Unknown, Class::IndirectCall),
                _ => (Flow::Return, Class::Plain),
            },
            _ if word == NOP => (Flow::Next, Class::NoOperation),
            // `casp` shares this group, and differs in these two bits.
            _ if word & 0x3fc0_0000 == 0x0840_0000 && word & 0x8020_0000 != 0x0020_0000 => {
                (Flow::Next, Class::LoadExclusive)
            }
            _ => (Flow::Next, Class::Plain),
        };
        Some(Decoded { address, length: 4, flow, class })
    }

    fn no_operation(&self, _instruction: &[u8]) -> Option<Vec<u8>> {
        Some(NOP.to_le_bytes().into())
    }

    fn inverted(&self, instruction: &[u8]) -> Option<Vec<u8>> {
        let word = word(instruction)?;
        Some((word ^ 1 << condition(word)?.1).to_le_bytes().into())
    }

    fn endless_loop(&self) -> &'static [u8] {
        &[0, 0, 0, 0x14]
    }
}
