//! The system calls that take memory away or replace it, and the filters that stop for them.

use std::ops::Range;

use anyhow::Result;
use libc::{MAP_FIXED, MREMAP_DONTUNMAP, MREMAP_FIXED, MREMAP_MAYMOVE, SYS_mmap, SYS_mremap, SYS_munmap, SYS_shmdt};

use super::tasks::Tasks;
use crate::{
    arch::page_size,
    syscalls::Call,
    tracer::{Filter, MemoryTrap, Test, Tid},
};

/// A process can have only some hundreds of filters. So many cover just a buffer, and so many its whole mapping. The
/// last covers everything.
const NARROW_FILTERS: usize = 32;
const MOST_FILTERS: usize = 96;

const fn flag(flag: i32) -> Option<Test> {
    Some(Test::AnyBit { argument: 3, mask: flag as u32 })
}

const TRAPS: [MemoryTrap; 5] = [
    MemoryTrap { call: SYS_munmap, test: None, address: 0, length: Some(1) },
    MemoryTrap { call: SYS_mremap, test: None, address: 0, length: Some(1) },
    MemoryTrap { call: SYS_mremap, test: flag(MREMAP_FIXED), address: 4, length: Some(2) },
    MemoryTrap { call: SYS_mmap, test: flag(MAP_FIXED), address: 0, length: Some(1) },
    MemoryTrap { call: SYS_shmdt, test: None, address: 0, length: None },
];

/// The memory for which a process stops at such calls. Stopping for all would slow down its allocator.
#[derive(Clone, Default)]
pub(super) struct UnmappingFilters(Vec<Range<u64>>);

impl UnmappingFilters {
    /// For a parked thread, and a buffer that begins in that mapping.
    pub fn cover(&mut self, tasks: &mut Tasks, tid: Tid, buffer: &Range<u64>, mapping: Range<u64>) -> Result<()> {
        if self.0.iter().any(|covered| covered.start <= buffer.start && buffer.end <= covered.end) {
            return Ok(());
        }
        let end = buffer.end.next_multiple_of(page_size());
        let pages = match self.0.len() {
            ..NARROW_FILTERS => buffer.start - buffer.start % page_size()..end,
            NARROW_FILTERS..MOST_FILTERS => mapping.start..mapping.end.max(end),
            _ => 0..u64::MAX,
        };
        tasks.remote(tid)?.add_filter(&Filter::for_memory(&TRAPS, &pages))?;
        self.0.push(pages);
        Ok(())
    }
}

/// What the thread's call is about to unmap, replace or perhaps move.
pub(super) fn memory_ended_by(tid: Tid, call: &Call) -> Vec<Range<u64>> {
    let [address, length, new_length, flags, new_address, _] = call.arguments;
    let has = |flag: i32| flags as i32 & flag != 0;
    // The kernel refuses any other.
    let pages = |start: u64, length: u64| {
        let end = start.checked_add(length)?.checked_next_multiple_of(page_size())?;
        start.is_multiple_of(page_size()).then_some(start..end)
    };
    #[allow(non_upper_case_globals, reason = "libc names them")]
    let ended = match call.number {
        SYS_munmap => [pages(address, length), None],
        SYS_mmap if has(MAP_FIXED) => [pages(address, length), None],
        SYS_mremap => {
            let Some((old, kept)) = pages(address, length).zip(pages(address, new_length)) else { return vec![] };
            let may_move = has(MREMAP_FIXED | MREMAP_DONTUNMAP) || (has(MREMAP_MAYMOVE) && kept.end > old.end);
            let replaced = pages(new_address, new_length).filter(|_| has(MREMAP_FIXED));
            [Some(if may_move { old } else { kept.end..old.end }), replaced]
        }
        SYS_shmdt => [segment_at(tid, address), None],
        _ => [None, None],
    };
    ended.into_iter().flatten().filter(|pages| !pages.is_empty()).collect()
}

/// `mprotect` may have split its mapping.
fn segment_at(tid: Tid, address: u64) -> Option<Range<u64>> {
    let maps = std::fs::read(tid.proc("maps")).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let parts = maps.lines().filter(|line| line.contains(" /SYSV")).filter_map(|line| {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        hex(end).filter(|_| {
            hex(start)
                .zip(fields.nth(1).and_then(hex))
                .is_some_and(|(start, offset)| start.wrapping_sub(offset) == address)
        })
    });
    Some(address..parts.max()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mremap_ends_only_what_it_cuts_off_or_may_move() {
        let page = page_size();
        let ended = |address, old, new, flags: i32| {
            let call = Call::new(SYS_mremap, [address, old * page, new * page, flags as u64, 100 * page, 0]);
            Vec::from_iter(memory_ended_by(Tid(0), &call).into_iter().map(|it| (it.start / page, it.end / page)))
        };
        assert_eq!(ended(page, 4, 1, MREMAP_MAYMOVE), [(2, 5)]);
        assert_eq!(ended(page, 4, 8, 0), []);
        assert_eq!(ended(page, 4, 8, MREMAP_MAYMOVE), [(1, 5)]);
        assert_eq!(ended(page, 4, 2, MREMAP_MAYMOVE | MREMAP_FIXED), [(1, 5), (100, 102)]);
        assert_eq!(ended(page + 1, 4, 1, 0), []);
    }
}
