//! Where translated code and its records lie in the program. The `gs` segment, which Linux programs leave alone, starts at the
//! shadow. So an address that is cut to 32 bits names its own byte there, and the variables just below need no register.

use std::ops::Range;

use iced_x86::{MemoryOperand, Register};

use crate::arch::SHADOW_BYTES;

/// Far from all that the kernel maps by itself.
pub const TOUCHED: u64 = 0x2001_0000_0000;
/// The gap makes a range that wraps around the first plane a fault.
pub const READ_FIRST: u64 = TOUCHED + SHADOW_BYTES + (1 << 20);

pub const CODE: Range<u64> = TOUCHED - (256 << 20)..CELLS.start;
/// A word for each block. The first holds the last number that was given out.
pub const CELLS: Range<u64> = TOUCHED - (8 << 20)..TABLE.start;
/// By the low 16 bits of a branch's target: the first block that may be meant.
pub const TABLE: Range<u64> = TOUCHED - (1 << 20)..TOUCHED - (1 << 19);
pub const STACK_TOP: u64 = TOUCHED - (4 << 10);

pub const SAVED_RCX: u64 = TOUCHED - 8;
pub const SAVED: [u64; 2] = [TOUCHED - 16, TOUCHED - 24];
/// That of the last indirect branch.
pub const TARGET: u64 = TOUCHED - 32;
pub const SAVED_RSP: u64 = TOUCHED - 40;
/// Two words for each label of a register.
pub const FOLLOWED: u64 = TOUCHED - 256;

pub fn variable(address: u64) -> MemoryOperand {
    indexed(address, Register::None)
}

/// The word with that index.
pub fn indexed(address: u64, index: Register) -> MemoryOperand {
    let scale = if index == Register::None { 1 } else { 8 };
    MemoryOperand::new(Register::None, index, scale, address.wrapping_sub(TOUCHED) as i64, 8, false, Register::GS)
}
