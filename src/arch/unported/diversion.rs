//! Diverts a function's entry to a stub, which makes a check, runs the displaced instructions and jumps back.

use std::ops::Range;

use anyhow::{Result, bail};

use crate::arch::ReleaseCheck;

pub struct Diversion {
    /// The bytes of the function that `jump` takes the place of. Control enters them only at their start.
    pub displaced: Range<u64>,
    pub jump: Vec<u8>,
    /// It keeps all registers, and its calls return to the function as they did.
    pub stub: Vec<u8>,
    /// The address of each displaced instruction, and that of its copy.
    pub moved: Vec<(u64, u64)>,
}

impl Diversion {
    /// How far the stub may be from the function.
    pub const REACH: u64 = 1 << 20;

    /// For a stub at `address`. `code` is the function's, and may go on past its end. The error is a clause about it.
    pub fn assemble(_function: Range<u64>, _code: &[u8], _check: ReleaseCheck, _address: u64) -> Result<Self> {
        bail!("its code cannot be decoded")
    }
}
