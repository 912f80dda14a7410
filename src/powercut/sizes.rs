//! The sizes that a file may have on the disk, apart from the one that the workload sees.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::damage::{Before, Later};
use crate::storage::{
    content::{BLOCK, Content},
    record::{Action, Change, Record},
};

const STRIDE: u64 = BLOCK as u64;
/// Each stems from an unsynced change, and with more of those no search can try all states anyway.
const MOST_INSIDE: usize = 32;

#[derive(Default)]
pub struct Sizes {
    pub current: u64,
    /// Those that it has had since nothing was unsynced.
    earlier: BTreeSet<u64>,
    pub later: Later,
}

impl Sizes {
    pub fn new(current: u64) -> Self {
        Self { current, ..Self::default() }
    }

    pub fn note_change(&mut self, op: usize, change: &Change, has_unsynced_changes: bool) -> Before {
        let size = self.current;
        if !has_unsynced_changes {
            self.earlier.clear();
            self.later.reached.clear();
        }
        self.earlier.insert(size);
        let mut before = Before { size, has_unsynced_changes, ..Before::default() };
        match change {
            Change::Write(write) => {
                let first_block = write.offset - write.offset % STRIDE;
                let inside = self.earlier.range(first_block..write.end()).filter(|&&size| size > first_block);
                before.sizes_inside.extend(inside.take(MOST_INSIDE));
                let block_ends = (first_block..write.end()).step_by(BLOCK).map(|start| start + STRIDE);
                block_ends.take_while(|&end| end < size).for_each(|end| self.note_reached(end));
                self.current = size.max(write.end());
            }
            Change::Resize(size) => self.current = *size,
            _ => {}
        }
        if self.current > size {
            self.later.last_growth = op;
        }
        before
    }

    /// For a point up to which the file system may raise the size on the disk.
    pub fn note_reached(&mut self, end: u64) {
        if self.earlier.first().is_some_and(|&least| least < end) {
            self.later.reached.insert(end);
        }
    }
}

/// The truncations into a block after which the file grows by a resize, or beyond that block, before a sync has saved
/// any growth. Btrfs clears the rest of the block only then, so no sync in between can save the clearing.
pub fn cleared_late(record: &Record) -> HashSet<usize> {
    let mut sizes: Vec<u64> = record.nodes.iter().map(|node| node.content().map_or(0, Content::size)).collect();
    // For each file: its last truncation, and the size that it set.
    let mut open = HashMap::new();
    let mut late = HashSet::new();
    for (index, op) in record.ops.iter().enumerate() {
        match &op.action {
            Action::Change(id, Change::Resize(size)) => {
                if *size < std::mem::replace(&mut sizes[*id], *size) {
                    open.insert(*id, (index, *size));
                } else {
                    late.extend(open.remove(id).map(|(truncation, _)| truncation));
                }
            }
            Action::Change(id, Change::Write(write)) => {
                sizes[*id] = sizes[*id].max(write.end());
                let passed = open.get(id).filter(|(_, size)| write.end() > size.next_multiple_of(STRIDE));
                late.extend(passed.map(|&(truncation, _)| truncation));
            }
            Action::Sync { scope, .. } => {
                let has_grown = |id: &usize| open.get(id).is_some_and(|&(_, size)| sizes[*id] > size);
                scope.inode().filter(has_grown).inspect(|id| _ = open.remove(id));
            }
            _ => {}
        }
    }
    late
}
