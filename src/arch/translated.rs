//! What a translated copy of a program's code records, and what is known of each block of it.

use std::ops::Range;

/// The shadow has a byte for each address modulo this.
pub const SHADOW_BYTES: u64 = 1 << 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recording {
    /// Each block's cell counts its executions.
    Passes,
    /// Each block's cell gives the order of the first executions since the cells were cleared. The shadow's first plane is
    /// `0xff` for each byte that was touched, and its second for each whose first access may have been a read.
    ///
    /// Each label is a bit other than the lowest, and stands for the value that one register had as the cells were cleared. A byte
    /// with a copy of that lacks the bit in the first plane. One from which a copy was used has it alone in the second.
    FirstAccesses { labels: u8 },
}

/// Sets of labels.
#[derive(Debug, Clone, Copy)]
pub struct Copies {
    /// The register has its value still, or again.
    pub in_place: u8,
    /// Something other than a save has read it.
    pub used: u8,
}

/// Instructions that run one after the other, or not at all.
#[derive(Debug, Clone, Copy)]
pub struct Block {
    /// The address of its last instruction, if that is a branch. Every block that holds a branch ends with it.
    pub branch: Option<u64>,
    pub instructions: u32,
    pub registers: RegisterUse,
    /// It reads something other than registers and memory, such as a clock.
    pub takes_input: bool,
    /// `Some(true)` if it saves the vector registers to memory, `Some(false)` if it restores them. Neither is in the shadow.
    pub saves_vectors: Option<bool>,
    pub source: CodeSource,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CodeSource {
    File,
    DynamicLoader,
    Vdso,
}

/// A mapping of code that cannot change.
#[derive(Debug, Clone)]
pub struct CodeRegion {
    pub addresses: Range<u64>,
    pub source: CodeSource,
}

/// One bit for each part of a register, as the backend numbers them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RegisterUse {
    /// Those that may be read before they are written.
    pub read: u128,
    /// Those that are certainly written.
    pub written: u128,
}

impl RegisterUse {
    pub fn then(self, later: Self) -> Self {
        Self { read: self.read | later.read & !self.written, written: self.written | later.written }
    }
}

/// Why translated code has trapped.
pub enum TranslationStop {
    /// More code was needed, and is there now.
    Linked,
    /// The program is about to execute this landmark.
    Landmark(u64),
}
