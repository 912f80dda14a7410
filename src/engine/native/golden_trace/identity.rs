//! The values that the C library has anew in each run: its allocator's key and its thread's id.
//! It only ever compares them with their own copies, so one run's stand for another's.

use libc::{GRND_NONBLOCK, SYS_getrandom, SYS_set_tid_address};
use procfs::process::{MMapPath, MemoryMap};

use crate::{syscalls::Call, tracer::Memory};

/// It tells the key in a statically linked program.
const ALLOCATOR_SETUP: &str = "ptmalloc_init";

/// Where a program has them. That is the same in each run.
#[derive(Clone, Copy, Default)]
pub struct Homes {
    allocator_key: Option<u64>,
    thread_id: Option<u64>,
}

pub struct Identity {
    pub homes: Homes,
    allocator_key: u64,
    thread_id: u32,
}

impl Homes {
    pub fn note(&mut self, call: &Call, mappings: &[MemoryMap], caller: impl Fn() -> Option<String>) {
        let [address, length, flags, ..] = call.arguments;
        if call.number == SYS_set_tid_address {
            self.thread_id = Some(address);
        }
        if (call.number, length, flags as u32) == (SYS_getrandom, 8, GRND_NONBLOCK)
            && (is_in_libc(address, mappings) || caller().is_some_and(|name| name.contains(ALLOCATOR_SETUP)))
        {
            self.allocator_key.get_or_insert(address);
        }
    }

    pub fn is_allocator_key(&self, address: u64) -> bool {
        self.allocator_key == Some(address)
    }
}

/// In its data, or within a few pages of the zeros that follow. Those may be one mapping with the program's memory.
fn is_in_libc(address: u64, mappings: &[MemoryMap]) -> bool {
    const ZEROS: u64 = 48 << 10;
    let is_libc = |map: &&MemoryMap| matches!(&map.pathname, MMapPath::Path(path) if path.ends_with("libc.so.6"));
    let data = mappings.iter().rfind(is_libc);
    data.is_some_and(|map| (map.address.0..map.address.1 + ZEROS).contains(&address))
}

impl Identity {
    /// Of a run that has no fault yet. What it has yet to set matches nothing.
    pub fn read(homes: Homes, memory: &Memory) -> Self {
        let word = |home: Option<u64>| home.and_then(|address| memory.words(address).ok()).map_or(0, |[word]| word);
        let (allocator_key, thread_id) = (word(homes.allocator_key), word(homes.thread_id) as u32);
        Self { homes, allocator_key, thread_id }
    }

    /// The bits in which two aligned words at this address differ, apart from the identities of their runs.
    pub fn difference(&self, ours: u64, other: &Self, theirs: u64, address: u64) -> u64 {
        if (ours, theirs) == (self.allocator_key, other.allocator_key) && ours != 0 && theirs != 0 {
            return 0;
        }
        let shift = self.homes.thread_id.filter(|home| home & !7 == address).map(|home| 8 * (home & 7));
        ours ^ theirs ^ shift.map_or(0, |shift| u64::from(self.thread_id ^ other.thread_id) << shift)
    }
}
