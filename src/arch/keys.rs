//! Values that tell one pass through an instruction from the others, and that generated code can compare.

/// Names 32 bits of a thread's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    /// The low half of a general register, by its number.
    Register(usize),
    /// One of the four lowest 32-bit lanes of each vector register, counted through.
    Lane(usize),
    Word(u64),
    /// Where an instruction that copies or fills a block, in elements of this size, will end.
    End(u32),
    /// A hash of so many words of the stack, from this many above the stack pointer: from the last word down, nine
    /// times the hash so far plus the word.
    Sum {
        first: u32,
        words: u32,
    },
}

/// What a pass must show to trap.
#[derive(Clone)]
pub struct Keys {
    /// All must match. The first is compared in line, so it should seldom do so.
    pub required: Vec<(Key, u32)>,
    /// At most the tolerated number of these may differ.
    pub counted: Vec<(Key, u32)>,
}

/// How to know the start of an instruction by registers that were recorded part of the way through it.
pub struct Entry {
    /// The instruction changes these on its way.
    pub changed: Vec<Key>,
    /// This holds at its start.
    pub required: (Key, u32),
}

/// Where a frame of a stack stands.
#[derive(Clone, Copy)]
pub struct FramePosition {
    /// For a caller, an address within its call.
    pub pc: u64,
    pub sp: u64,
}
