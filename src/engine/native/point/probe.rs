//! Reads the keys and digests of a stopped process.

use std::{fs::File, ops::Range, os::unix::fs::FileExt};

use anyhow::Result;
use procfs::process::Process;

use crate::{
    arch::{Key, RED_ZONE, Registers, page_size},
    engine::native::process::Run,
    tracer::{Memory, Tid},
};

const STACK_CHUNKS: u64 = 16;
/// Of the stack, so many words from the innermost are summed.
const SUMMED_WORDS: u64 = 4 << 10;
const DATA_CHUNKS: u64 = 6;
/// Of a longer chunk, only so many bytes at each end count.
const CHUNK_END: u64 = 512;
const CACHE_LINE: u64 = 64;
/// Of the heap, so many bytes from its start count.
const FIRST_OBJECTS: u64 = 4 << 10;
/// In an entry of `/proc/PID/pagemap`.
const PRESENT_OR_SWAPPED: u64 = 3 << 62;
const FROM_A_FILE: u64 = 1 << 61;

/// Reads a process's state at any of its stops.
pub struct Probe {
    pub tid: Tid,
    pub memory: Memory,
    pagemap: Option<File>,
    pub stack_top: u64,
    /// The executable's globals, up to the start of the heap.
    data: Range<u64>,
}

impl Probe {
    pub fn new(run: &Run, tid: Tid) -> Result<Self> {
        let stat = Process::new(tid.0)?.stat()?;
        let data = stat.start_data.unwrap_or(0)..stat.start_brk.unwrap_or(0);
        let pagemap = File::open(tid.proc("pagemap")).ok();
        Ok(Self { tid, memory: Memory::open(tid)?, pagemap, stack_top: run.tasks.stack_top(tid).unwrap_or(0), data })
    }

    pub fn differing_keys(&self, keys: &[(Key, u32)], registers: &Registers) -> Result<Vec<Key>> {
        let has_lanes = keys.iter().any(|(key, _)| matches!(key, Key::Lane(_)));
        let vectors = has_lanes.then(|| self.tid.vector_registers()).transpose()?;
        let read = |key| match key {
            Key::Register(number) => registers.general()[number] as u32,
            Key::Lane(index) => vectors.as_ref().map_or(0, |vectors| vectors.lane(index)),
            Key::Word(address) => word(&self.memory, address),
            Key::End(size) => registers.block_end(size),
            Key::Sum { .. } => self.sum(key, registers.sp()),
        };
        Ok(keys.iter().filter(|&&(key, value)| read(key) != value).map(|(key, _)| *key).collect())
    }

    pub fn sum_keys(&self, sp: u64) -> [Key; 4] {
        let words = ((self.stack_top.saturating_sub(sp) / 4).min(SUMMED_WORDS) / 4).max(1) as u32;
        [0, 1, 2, 3].map(|quarter| Key::Sum { first: quarter * words, words })
    }

    /// As the check computes it.
    pub fn sum(&self, key: Key, sp: u64) -> u32 {
        let Key::Sum { first, words } = key else { return 0 };
        let bytes = self.memory.read_some(sp + 4 * u64::from(first), 4 * words as usize);
        bytes
            .as_chunks()
            .0
            .iter()
            .rfold(0, |sum: u32, word| sum.wrapping_mul(9).wrapping_add(u32::from_le_bytes(*word)))
    }

    /// Many small ones, since a timestamp or a random key changes the digest that covers it.
    pub fn digests(&self, registers: &Registers) -> Vec<[u8; 2]> {
        let values = registers.general();
        let heap = self.data.end;
        let stack = self.chunks(registers.sp().saturating_sub(RED_ZONE)..self.stack_top, STACK_CHUNKS);
        let globals = self.chunks(self.data.clone(), DATA_CHUNKS);
        let first_objects: Vec<_> =
            self.own_data(heap, FIRST_OBJECTS).chunks(FIRST_OBJECTS as usize / 4).map(digest).collect();
        let pointees = values.chunks(4).map(|group| {
            let line = |value: &u64| self.own_data(value & !(CACHE_LINE - 1), CACHE_LINE);
            let high_halves = group.iter().flat_map(|value| ((value >> 32) as u32).to_le_bytes());
            digest(&[group.iter().map(line).collect::<Vec<_>>().concat(), high_halves.collect()].concat())
        });
        stack.into_iter().chain(globals).chain(first_objects).chain(pointees).map(u16::to_be_bytes).collect()
    }

    /// Zeros for a page that the process has not written. Reading it would make it resident, and so a place for faults.
    fn own_data(&self, address: u64, length: u64) -> Vec<u8> {
        let mut entry = [0; 8];
        let mut bytes = vec![0; length as usize];
        let _ = self
            .pagemap
            .as_ref()
            .filter(|_| address >= page_size())
            .map(|pagemap| pagemap.read_at(&mut entry, address / page_size() * 8));
        let entry = u64::from_le_bytes(entry);
        if entry & PRESENT_OR_SWAPPED != 0 && entry & FROM_A_FILE == 0 {
            let _ = self.memory.read(address, &mut bytes);
        }
        bytes
    }

    fn chunks(&self, range: Range<u64>, count: u64) -> Vec<u16> {
        let size = range.end.saturating_sub(range.start).div_ceil(count).max(1);
        let read = |at, length| self.memory.read_some(at, length as usize);
        if size <= 2 * CHUNK_END {
            let mut all = read(range.start, count * size);
            all.resize((count * size) as usize, 0);
            return all.chunks(size as usize).map(digest).collect();
        }
        let ends = |start| digest(&[read(start, CHUNK_END), read(start + size - CHUNK_END, CHUNK_END)].concat());
        (0..count).map(|index| ends(range.start + index * size)).collect()
    }
}

fn digest(bytes: &[u8]) -> u16 {
    crc32fast::hash(bytes) as u16
}

pub fn code_digest(memory: &Memory, pc: u64) -> u16 {
    digest(&memory.read_some(pc, 16))
}

pub fn word(memory: &Memory, address: u64) -> u32 {
    let mut bytes = [0; 4];
    memory.read(address, &mut bytes).map_or(0, |()| u32::from_le_bytes(bytes))
}
