//! Finds the block of glibc's `malloc` that a pointer points into.
//!
//! Two words come before each block. The second is the size of both and the block, with three flags. The first is the
//! previous block's last word or, in a block that has a mapping of its own, the distance from the mapping's start.

use std::{collections::HashMap, ops::Range};

use procfs::process::{MMapPath, MemoryMap};

use super::pages::Pages;
use crate::{arch::page_size, sys::interrupt};

const HEADER: u64 = 16;
const SMALLEST: u64 = 32;
const PREVIOUS_IN_USE: u64 = 1;
const MAPPED: u64 = 2;
const IN_THREAD_ARENA: u64 = 4;
const FLAGS: u64 = 7;
/// The alignment of a thread arena's heaps. Each starts with a pointer to the first one's first page.
const ARENA_HEAP: u64 = 64 << 20;
/// Where a name is only a label, beyond this many blocks in a mapping only a pointer to a block's first byte finds it.
const CHEAP_BLOCKS: usize = 1_000_000;
/// How many pages in a row may belong to something else, where the kernel has merged neighbouring mappings.
const MOST_FOREIGN_PAGES: u32 = 16;

pub struct Heap<'a> {
    pages: &'a Pages,
    pub is_thorough: bool,
    /// The blocks from the start of each mapping.
    walked: HashMap<u64, Vec<Range<u64>>>,
}

impl<'a> Heap<'a> {
    pub fn new(pages: &'a Pages) -> Self {
        Self { pages, is_thorough: false, walked: HashMap::new() }
    }

    /// `map` holds the address.
    pub fn block(&mut self, map: &MemoryMap, address: u64) -> Option<Range<u64>> {
        let pages = self.pages;
        let blocks = self.walked(map);
        match blocks.get(blocks.partition_point(|block| block.end <= address)) {
            Some(block) if block.contains(&address) => Some(block.clone()),
            _ => block_at(pages, map, address).filter(|(_, in_use)| *in_use).map(|(block, _)| block),
        }
    }

    /// Where the next block after the address starts, or else the mapping ends.
    pub fn gap_end(&mut self, map: &MemoryMap, address: u64) -> u64 {
        let blocks = self.walked(map);
        blocks
            .get(blocks.partition_point(|block| block.start <= address))
            .map_or(map.address.1, |next| next.start - HEADER)
    }

    fn walked(&mut self, map: &MemoryMap) -> &[Range<u64>] {
        let most = if self.is_thorough { usize::MAX } else { CHEAP_BLOCKS };
        self.walked.entry(map.address.0).or_insert_with(|| walk(self.pages, map, most))
    }
}

fn walk(pages: &Pages, map: &MemoryMap, most: usize) -> Vec<Range<u64>> {
    let mut header = map.address.0;
    let mut foreign = 0;
    let mut blocks = vec![];
    // The caller reports the interrupt.
    for _ in (0..most).take_while(|_| interrupt::check().is_ok()) {
        match block_at(pages, map, header + HEADER) {
            Some((block, in_use)) => {
                header = block.end / HEADER * HEADER;
                foreign = 0;
                blocks.extend(in_use.then_some(block));
            }
            None if map.pathname == MMapPath::Anonymous && foreign < MOST_FOREIGN_PAGES => {
                header = (header / page_size() + 1) * page_size();
                foreign += 1;
            }
            None => break,
        }
    }
    blocks
}

/// The block that starts there, if its header makes sense, and whether it is in use.
fn block_at(pages: &Pages, map: &MemoryMap, start: u64) -> Option<(Range<u64>, bool)> {
    let header = start.checked_sub(HEADER).filter(|&header| header >= map.address.0 && start < map.address.1)?;
    let word = pages.word(header + 8)?;
    let size = word & !FLAGS;
    let end = header.checked_add(size).filter(|&end| end <= map.address.1)?;
    if !header.is_multiple_of(HEADER) || !size.is_multiple_of(HEADER) || size < SMALLEST {
        return None;
    }
    if word & MAPPED != 0 {
        let mapping = header.checked_sub(pages.word(header)?)?;
        return (mapping.is_multiple_of(page_size()) && end.is_multiple_of(page_size())).then_some((start..end, true));
    }
    // Small integers look like sizes, so a block outside the main heap must be in a thread's arena.
    let arena_heap = header / ARENA_HEAP * ARENA_HEAP;
    let is_in_arena = word & IN_THREAD_ARENA != 0
        && pages.word(arena_heap).is_some_and(|arena| arena % ARENA_HEAP < page_size() && arena != 0);
    if map.pathname != MMapPath::Heap && !is_in_arena {
        return None;
    }
    let next =
        pages.word(end + 8).filter(|next| (HEADER..map.address.1.saturating_sub(end) + HEADER).contains(next))?;
    Some((start..end + 8, next & PREVIOUS_IN_USE != 0))
}
