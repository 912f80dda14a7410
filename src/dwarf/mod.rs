//! Debug information: the stacks, variables and types of a stopped x86-64 process. It only reads.
//!
//! Whatever is parsed from a file is parsed once, on first use, and lives as long as carolfi does: hence the
//! `&'static` references. Damaged input gives less information, so most functions return an `Option`.

mod arrays;
mod breakpoints;
mod cfi;
mod code;
mod containers;
mod contexts;
mod debug_files;
mod die;
mod entries;
mod expression;
mod frame;
mod function;
mod lines;
mod lookup;
mod machine;
mod module;
mod names;
mod outline;
mod place;
mod space;
mod symbols;
mod tls;
mod types;
mod unit;
mod untabled;
mod unwind;
mod value;
mod variables;

pub use containers::{may_point_past_end, names_an_end};
pub use entries::Entry;
pub use frame::{Declaration, Frame, Position, Suspect, Variable, Walk};
pub use module::Module;
pub use names::Names;
pub use place::{Home, Piece};
pub use space::{AddressSpace, Loaded, is_system_library, is_system_source};
pub use types::Kind;
pub use unwind::End;
pub use value::{Shape, Step, Value};

type Reader = gimli::EndianSlice<'static, gimli::RunTimeEndian>;

/// One stopped thread, and through it the memory of its process.
pub trait Thread {
    /// Fills all of `into`, or returns false.
    fn read_memory(&self, address: u64, into: &mut [u8]) -> bool;

    /// The little-endian bytes of a register, by DWARF number: 0-15 are rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp and
    /// r8-r15, 16 is rip, 17-32 are xmm0-15 and 67-82 xmm16-31 (at their full width), 33-40 are st0-7.
    fn register(&self, number: u16) -> Option<Vec<u8>>;

    /// `fs_base`.
    fn thread_pointer(&self) -> Option<u64>;
}

fn read_word(thread: &dyn Thread, address: u64) -> Option<u64> {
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
fn word(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
