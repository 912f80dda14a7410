//! What a debug register can watch.

/// An aligned span of 1, 2, 4 or 8 bytes. A thread gets `SIGTRAP` for each instruction that reads or writes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Watchpoint {
    pub address: u64,
    pub length: u64,
}

impl Watchpoint {
    /// The most that a thread is given. A processor with fewer refuses the others when they are set.
    pub const SLOTS: usize = 4;

    /// One without a length fires before each execution of the instruction there.
    pub fn at_instruction(address: u64) -> Self {
        Self { address, length: 0 }
    }

    /// The smallest one that covers the bytes from `start` up to `end`.
    pub fn covering(start: u64, end: u64) -> Option<Self> {
        let around = |length: u64| Self { address: start & !(length - 1), length };
        [1, 2, 4, 8].map(around).into_iter().find(|span| end <= span.address.saturating_add(span.length))
    }
}
