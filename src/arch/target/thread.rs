//! A stopped thread, and where the registers of each of its frames are kept.

/// Enough for the general registers and the pc of each architecture whose stacks carolfi walks.
pub const TRACKED_REGISTERS: usize = 17;

/// One stopped thread, and through it the memory of its process.
pub trait Thread {
    /// Fills all of `into`, or returns false.
    fn read_memory(&self, address: u64, into: &mut [u8]) -> bool;

    /// The little-endian bytes of a register, by DWARF number. A vector register has its full width.
    fn register(&self, number: u16) -> Option<Vec<u8>>;

    /// What its thread-local variables are found from.
    fn thread_pointer(&self) -> Option<u64>;
}

/// Where the value that a frame has in a register is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Saved {
    Live(u16),
    Slot(u64),
    Computed(u64),
    Lost,
}

impl Saved {
    pub fn value(self, thread: &dyn Thread) -> Option<u64> {
        match self {
            Self::Live(number) => Some(word(&thread.register(number)?)),
            Self::Slot(address) => read_word(thread, address),
            Self::Computed(value) => Some(value),
            Self::Lost => None,
        }
    }
}

/// By DWARF number.
pub type Registers = [Saved; TRACKED_REGISTERS];

/// Those of the innermost frame.
pub fn live_registers() -> Registers {
    std::array::from_fn(|number| Saved::Live(number as u16))
}

pub fn read_word(thread: &dyn Thread, address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    thread.read_memory(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
}

/// The aligned words that can be read in a range, each after its address.
pub fn words(thread: &dyn Thread, bytes: std::ops::Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    const PAGE: u64 = 4096;
    (bytes.start / PAGE..bytes.end.div_ceil(PAGE)).flat_map(move |number| {
        let start = (number * PAGE).max(bytes.start.next_multiple_of(8));
        let mut page = vec![0; (number * PAGE + PAGE).min(bytes.end).saturating_sub(start) as usize];
        let count = if thread.read_memory(start, &mut page) { page.len() / 8 } else { 0 };
        (0..count).map(move |index| (start + 8 * index as u64, u64::from_le_bytes(page.as_chunks().0[index])))
    })
}

/// The number in the first eight of some little-endian bytes.
pub fn word(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}
