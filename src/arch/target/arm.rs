//! 32-bit Arm. Only Thumb code is decoded, which is all that a Cortex-M has.

use super::{
    architecture::Architecture,
    encoding::{Class, Decoded, Encoding},
    others::ANY,
};
use crate::arch::Flow;

pub static ARM: Architecture = Architecture { encoding: Some(&Thumb), ..ANY };

const NOP: [u8; 2] = [0x00, 0xbf];
const WIDE_NOP: [u8; 4] = [0xaf, 0xf3, 0x00, 0x80];

/// The register that tells how the next instructions are to be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ThumbStatus {
    pub register: &'static str,
    pub value: u32,
}

impl ThumbStatus {
    /// A Cortex-M's, and the others'.
    pub const REGISTERS: [&str; 3] = ["xpsr", "xPSR", "cpsr"];
    const IT_BITS: u32 = 0x0600_fc00;

    pub fn is_thumb(self) -> bool {
        self.register != "cpsr" || self.value >> 5 & 1 == 1
    }

    fn it_state(self) -> u32 {
        self.value >> 8 & 0xfc | self.value >> 25 & 3
    }

    /// Whether an `it` has made the next instruction conditional.
    pub fn is_in_it_block(self) -> bool {
        self.it_state() & 0xf != 0
    }

    /// A skipped instruction takes its condition with it, as a `nop` in its place would.
    pub fn after_skip(self) -> Self {
        let state = self.it_state();
        let state = if state & 7 == 0 { 0 } else { state & 0xe0 | state << 1 & 0x1f };
        Self { value: self.value & !Self::IT_BITS | (state & 0xfc) << 8 | (state & 3) << 25, ..self }
    }
}

struct Thumb;

fn halfword(code: &[u8], index: usize) -> Option<u32> {
    code.get(2 * index..)?.first_chunk().map(|bytes| u16::from_le_bytes(*bytes).into())
}

/// `halfwords` is a signed number of so many bits.
fn target(address: u64, halfwords: u32, bits: u32) -> u64 {
    let offset = (halfwords << (32 - bits)) as i32 >> (31 - bits);
    address.wrapping_add_signed(4 + i64::from(offset))
}

fn narrow(code: u32, address: u64) -> (Flow, Class) {
    match code {
        0xd000..=0xddff => (Flow::Branch(target(address, code, 8)), Class::Plain),
        0xe000..=0xe7ff => (Flow::Jump(target(address, code, 11)), Class::Plain),
        // `cbz` and `cbnz`
        _ if code & 0xf500 == 0xb100 => {
            (Flow::Branch(target(address, code >> 4 & 0x20 | code >> 3 & 0x1f, 7)), Class::Plain)
        }
        // `udf`, `svc` and `bkpt`; and `wfe` and `wfi`, which wait for what a step holds off.
        0xde00..=0xdfff | 0xbe00..=0xbeff | 0xbf20 | 0xbf30 => (Flow::Unknown, Class::EntersKernel),
        // `bx lr`, and `pop` with the pc
        0x4770 | 0xbd00..=0xbdff => (Flow::Return, Class::Plain),
        0x4780..=0x47ff => (Flow::Unknown, Class::IndirectCall),
        // `bx`, and `add` or `mov` to the pc
        _ if code & 0xff80 == 0x4700 || code & 0xfd87 == 0x4487 => (Flow::Unknown, Class::IndirectJump),
        0xbf00 | 0x46c0 => (Flow::Next, Class::NoOperation),
        0xbf01..=0xbfff if code & 0xf != 0 => (Flow::Next, Class::IfThen(4 - code.trailing_zeros() as u8)),
        _ => (Flow::Next, Class::Plain),
    }
}

fn wide(first: u32, second: u32, address: u64) -> (Flow, Class) {
    let (sign, j1, j2, low) = (first >> 10 & 1, second >> 13 & 1, second >> 11 & 1, second & 0x7ff);
    let far = sign << 23 | (j1 ^ sign ^ 1) << 22 | (j2 ^ sign ^ 1) << 21 | (first & 0x3ff) << 11 | low;
    let near = sign << 19 | j2 << 18 | j1 << 17 | (first & 0x3f) << 11 | low;
    match (first, second) {
        (0xf3af, 0x8000) => (Flow::Next, Class::NoOperation),
        (0xf000..=0xf7ff, 0x8000..) => match second & 0x5000 {
            0 if first >> 7 & 7 != 7 => (Flow::Branch(target(address, near, 20)), Class::Plain),
            0 => (Flow::Next, Class::Plain),
            0x1000 => (Flow::Jump(target(address, far, 24)), Class::Plain),
            0x5000 => (Flow::Call(target(address, far, 24)), Class::Plain),
            _ => (Flow::Call(target(address & !3, far, 24)), Class::Plain),
        },
        // `tbb` and `tbh`
        (0xe8d0..=0xe8df, 0xf000..=0xf01f) => (Flow::Unknown, Class::IndirectJump),
        (0xe8d0..=0xe8df, _) if second & 0x40 != 0 => (Flow::Next, Class::LoadExclusive),
        (0xe850..=0xe85f, _) => (Flow::Next, Class::LoadExclusive),
        // `ldm` and `ldr` that load the pc
        (_, 0x8000..) if first & 0xfe50 == 0xe810 => (Flow::Return, Class::Plain),
        (0xf85d, 0xf000..) => (Flow::Return, Class::Plain),
        (_, 0xf000..) if first & 0xff70 == 0xf850 => (Flow::Unknown, Class::IndirectJump),
        _ => (Flow::Next, Class::Plain),
    }
}

impl Encoding for Thumb {
    fn shortest(&self) -> usize {
        2
    }

    fn longest(&self) -> usize {
        4
    }

    fn is_thumb(&self) -> bool {
        true
    }

    fn decode(&self, code: &[u8], address: u64) -> Option<Decoded> {
        let (length, (flow, class)) = match halfword(code, 0)? {
            first @ 0xe800.. => (4, wide(first, halfword(code, 1)?, address)),
            only => (2, narrow(only, address)),
        };
        Some(Decoded { address, length, flow, class })
    }

    fn no_operation(&self, instruction: &[u8]) -> Option<Vec<u8>> {
        Some(if instruction.len() == NOP.len() { NOP.into() } else { WIDE_NOP.into() })
    }

    fn inverted(&self, instruction: &[u8]) -> Option<Vec<u8>> {
        let first = halfword(instruction, 0)?;
        let bit = match first >> 12 {
            0xd => 8,
            0xb => 11,
            _ => 6,
        };
        let inverted = [&(first as u16 ^ 1 << bit).to_le_bytes(), &instruction[2..]].concat();
        matches!(self.decode(instruction, 0)?.flow, Flow::Branch(_)).then_some(inverted)
    }

    fn endless_loop(&self) -> &'static [u8] {
        &[0xfe, 0xe7]
    }
}
