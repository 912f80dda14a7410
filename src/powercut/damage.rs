//! The ways in which a cut can damage one unsynced change.

use std::{collections::BTreeSet, ops::Range};

use rand::{RngExt, seq::IndexedRandom};
use serde::{Serialize, Serializer};

use crate::{
    seed::Rng,
    storage::{
        content::{BLOCK, Content},
        record::{Change, Write},
    },
};

const SECTOR: usize = 512;
const STRIDE: u64 = BLOCK as u64;
/// A longer write is divided into runs of blocks. No search can try all its states in either case.
const MOST_PIECES: u64 = u32::BITS as u64;
/// How many of a write's sets of blocks a sample draws from.
const SAMPLED_SETS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Damage {
    Lost,
    /// The file grew, but the bytes did not arrive.
    Zeros,
    FirstHalf,
    FirstHalfThenZeros,
    SecondHalf,
    FirstByte,
    AllButLastByte,
    BothEnds,
    /// Of the blocks that a write changes, those with a bit in `kept` arrived. Unless `size` is 0, it is the file's
    /// size, and no byte arrived beyond it.
    Blocks {
        kept: u32,
        size: u64,
    },
    /// A truncation is lost, but not its clearing of the rest of the last block.
    TailCleared,
    /// A truncation is kept, but not that clearing, which shows once the file grows again.
    TailNotCleared,
    /// A truncation's size is kept, and so are all the bytes beyond it, which show likewise.
    NotFreed,
    /// A rename is lost, and so is the name that it replaced.
    TargetRemoved,
}

/// The file as a change found it.
#[derive(Default)]
pub struct Before {
    pub size: u64,
    /// The sizes that it may still have on the disk, and that lie in the write's blocks, before its end.
    pub sizes_inside: Vec<u64>,
    pub has_unsynced_changes: bool,
    /// For a truncation: a sync has saved all of it but the clearing of its last block.
    pub is_size_synced: bool,
    /// For a rename: the name that it replaces can go without it.
    pub is_target_in_doubt: bool,
}

/// What became of the file after some of its unsynced changes.
#[derive(Default)]
pub struct Later {
    pub last_growth: usize,
    /// The ends of blocks that were written below its end, and of ranges that were allocated or punched.
    pub reached: BTreeSet<u64>,
}

/// What can happen to a change, apart from its being kept.
#[derive(Clone, Copy)]
pub struct Damages<'a> {
    pub change: &'a Change,
    pub before: &'a Before,
    pub grows_later: bool,
    pub writes_sectors_whole: bool,
    pub reached: &'a BTreeSet<u64>,
}

impl<'a> Damages<'a> {
    /// All but the sets of blocks.
    pub fn listed(self) -> Vec<Damage> {
        let write = match self.change {
            Change::Write(write) => write,
            Change::Resize(_) if self.before.is_size_synced => {
                return possible([(Damage::TailNotCleared, self.grows_later)]);
            }
            Change::Resize(size) if *size < self.before.size => {
                let has_tail = !size.is_multiple_of(STRIDE);
                return possible([
                    (Damage::Lost, true),
                    (Damage::TailCleared, has_tail),
                    (Damage::TailNotCleared, has_tail && self.grows_later),
                    (Damage::NotFreed, self.grows_later),
                ]);
            }
            _ => return possible([(Damage::Lost, true), (Damage::TargetRemoved, self.before.is_target_in_doubt)]),
        };
        let length = write.changed.len();
        // A short append is torn all the same: it stands for a later one that crosses a boundary.
        let by_bytes = write.grows || !self.writes_sectors_whole;
        let has_halves = by_bytes && length > 1 || sectors(write) > 1;
        possible([
            (Damage::Lost, true),
            (Damage::Zeros, write.grows),
            (Damage::FirstHalf, has_halves),
            (Damage::FirstHalfThenZeros, has_halves && write.grows),
            (Damage::SecondHalf, has_halves),
            (Damage::FirstByte, by_bytes && length > 2),
            (Damage::AllButLastByte, by_bytes && length > 2),
            (Damage::BothEnds, by_bytes && length > 2),
        ])
    }

    /// They double with each block of a write.
    pub fn all(self) -> impl Iterator<Item = Damage> {
        self.listed().into_iter().chain(self.sets_of_blocks())
    }

    /// The length of [`Self::all`], or `limit` if that is less.
    pub fn count(self, limit: usize) -> usize {
        let is_long = self.write().is_some_and(|write| pieces(write).len() > limit.max(1).ilog2() as usize);
        if is_long { limit } else { self.all().take(limit).count() }
    }

    /// The listed ones, and a few sets of blocks.
    pub fn some(self, rng: &mut Rng) -> Vec<Damage> {
        let mut damages = self.listed();
        let Some((write, pieces)) = self.write().map(|write| (write, pieces(write))) else { return damages };
        if pieces.len() <= 2 {
            damages.extend(self.sets_of_blocks());
            return damages;
        }
        let every = u32::MAX >> (u32::BITS as usize - pieces.len());
        let sizes = [&self.sizes(write, &pieces)[..], &self.before.sizes_inside].concat();
        damages.extend((0..SAMPLED_SETS).map(|turn| {
            let lost = if turn % 2 == 0 { 1 << rng.random_range(0..pieces.len()) } else { rng.random() };
            Damage::Blocks { kept: every & !lost, size: sizes.choose(rng).copied().unwrap_or(0) }
        }));
        damages
    }

    fn write(self) -> Option<&'a Write> {
        match self.change {
            Change::Write(write) if !write.changed.is_empty() => Some(write),
            _ => None,
        }
    }

    fn sets_of_blocks(self) -> impl Iterator<Item = Damage> {
        self.write().into_iter().flat_map(move |write| {
            let pieces = pieces(write);
            let all_sizes = self.sizes(write, &pieces);
            let every = u32::MAX >> (u32::BITS as usize - pieces.len());
            // A block that the write leaves as it was may still lack an earlier write.
            let is_whole = pieces.iter().map(Range::len).sum::<usize>() == write.data.len();
            let rest_matters = self.before.has_unsynced_changes && !is_whole;
            let has_halves = pieces.len() == 2 && !rest_matters;
            (0..=every).flat_map(move |kept| {
                let last = kept.checked_ilog2().map_or(0..0, |last| pieces[last as usize].clone());
                let [start, end] =
                    [last.start, last.end].map(|at| if kept == 0 { 0 } else { write.offset + at as u64 });
                let is_listed = |size: u64| match kept {
                    0 => size == 0 || size == write.end(),
                    _ if kept == every => size == 0 && !rest_matters,
                    _ => has_halves && (size == 0 || size == write.end()),
                };
                let sizes = all_sizes.iter().copied().filter(|&size| (size == 0 || size > end) && !is_listed(size));
                // A block can be written in place before the new size is.
                let inside = self
                    .before
                    .sizes_inside
                    .iter()
                    .chain(&all_sizes)
                    .copied()
                    .filter(|&size| start < size && size < end);
                sizes.chain(inside).map(|size| Damage::Blocks { kept, size }).collect::<Vec<_>>()
            })
        })
    }

    /// The sizes that the write can give the file, whichever bytes arrive; 0 for no change. Writing a block back sets
    /// the size to that block's end, or to the file's.
    fn sizes(self, write: &Write, pieces: &[Range<usize>]) -> Vec<u64> {
        let old = self.before.size;
        let new = old.max(write.end());
        let ends = pieces.iter().map(|piece| write.offset + piece.end as u64).chain([old]);
        let ends = ends.map(|end| end.next_multiple_of(STRIDE)).chain(self.reached.range(old..new).copied());
        let ends = ends.filter(|&end| old < end && end < new);
        let mut sizes: Vec<u64> = ends.chain([0]).chain(write.grows.then_some(new)).collect();
        sizes.sort_unstable();
        sizes.dedup();
        sizes
    }
}

impl Damage {
    /// The parts of a write's data that arrive, and a size that the file then has at least.
    pub fn remains(self, write: &Write) -> (Vec<Range<usize>>, u64) {
        let first = write.changed.start;
        let last = write.changed.end;
        let all = write.data.len();
        let third = write.changed.len() / 3;
        let one = |start: usize, end: usize| std::iter::once(start..end).collect();
        match self {
            Self::Lost | Self::TailCleared | Self::TailNotCleared | Self::NotFreed | Self::TargetRemoved => {
                (Vec::new(), 0)
            }
            Self::Zeros => (Vec::new(), write.end()),
            Self::FirstHalf => (one(0, middle(write)), 0),
            Self::FirstHalfThenZeros => (one(0, middle(write)), write.end()),
            Self::SecondHalf => (one(middle(write), all), 0),
            Self::FirstByte => (one(0, first + 1), 0),
            Self::AllButLastByte => (one(0, last - 1), 0),
            Self::BothEnds => (vec![0..first + third, last - third..all], 0),
            Self::Blocks { kept, size } => {
                let pieces = pieces(write).into_iter().zip(0..).filter(|(_, bit)| kept >> bit & 1 == 1);
                let end = if size == 0 { all } else { size.saturating_sub(write.offset).min(all as u64) as usize };
                let parts = pieces.map(|(piece, _)| piece.start..piece.end.min(end));
                (parts.filter(|part| !part.is_empty()).collect(), size)
            }
        }
    }

    /// Applies what is left of a change. After `TailNotCleared` or `NotFreed` the content is longer than the file.
    pub fn apply(self, change: &Change, content: &mut Content) {
        match (self, change) {
            (_, Change::Write(write)) => {
                let (parts, size) = self.remains(write);
                parts.into_iter().for_each(|part| content.write(write.offset + part.start as u64, &write.data[part]));
                content.grow_to(size);
            }
            (Self::TailCleared, &Change::Resize(size)) => {
                let tail = content.size().min(size.next_multiple_of(STRIDE)).saturating_sub(size);
                content.write(size, &vec![0; tail as usize]);
            }
            (Self::TailNotCleared, &Change::Resize(size)) => content.resize(size.next_multiple_of(STRIDE)),
            _ => {}
        }
    }

    pub fn describe(self) -> String {
        self.words().1
    }

    /// Its name in JSON, and in text.
    fn words(self) -> (&'static str, String) {
        let (name, text) = match self {
            Self::Lost => ("lost", "lost"),
            Self::Zeros => ("zeros", "new size, but the new bytes are zeros"),
            Self::FirstHalf => ("first-half", "only the first half kept"),
            Self::FirstHalfThenZeros => ("first-half-then-zeros", "first half kept, then zeros"),
            Self::SecondHalf => ("second-half", "only the second half kept"),
            Self::FirstByte => ("first-byte", "only the first byte kept"),
            Self::AllButLastByte => ("all-but-last-byte", "the last byte lost"),
            Self::BothEnds => ("both-ends", "the middle lost"),
            Self::TailCleared => ("tail-cleared", "old size, but zeros from the new size to the end of its block"),
            Self::TailNotCleared => ("tail-not-cleared", "new size, but the rest of its block keeps the old bytes"),
            Self::NotFreed => ("not-freed", "new size, but the old bytes return as the file grows"),
            Self::TargetRemoved => ("target-removed", "lost, and the name that it replaced is gone"),
            Self::Blocks { kept, size } => {
                let blocks = if kept == 0 { "none of its blocks kept" } else { "kept in part, block by block" };
                let size = if size == 0 { String::new() } else { format!(", and the size is {size}") };
                return ("blocks", format!("{blocks}{size}"));
            }
        };
        (name, text.into())
    }
}

impl Serialize for Damage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.words().0)
    }
}

fn possible<const N: usize>(damages: [(Damage, bool); N]) -> Vec<Damage> {
    damages.into_iter().filter_map(|(damage, possible)| possible.then_some(damage)).collect()
}

/// How many a write's changed bytes span.
pub fn sectors(write: &Write) -> u64 {
    let [first, end] = [write.changed.start, write.changed.end].map(|at| write.offset + at as u64);
    end.div_ceil(SECTOR as u64) - first / SECTOR as u64
}

/// The part of a write's data in each block, from the first that it changes to the last.
fn pieces(write: &Write) -> Vec<Range<usize>> {
    let first = (write.offset + write.changed.start as u64) / STRIDE;
    let blocks = (write.offset + write.changed.end as u64).div_ceil(STRIDE) - first;
    let count = blocks.min(MOST_PIECES);
    let border =
        |piece: u64| ((first + piece * blocks / count) * STRIDE).clamp(write.offset, write.end()) - write.offset;
    (0..count).map(|piece| border(piece) as usize..border(piece + 1) as usize).collect()
}

/// A point inside the changed bytes: the boundary of a block or sector near their middle, where they span one.
fn middle(write: &Write) -> usize {
    let first = write.offset + write.changed.start as u64;
    let last = write.offset + write.changed.end as u64;
    let centre = first.midpoint(last);
    let boundaries = [BLOCK as u64, SECTOR as u64].map(|unit| (centre + unit / 2) / unit * unit);
    (boundaries.into_iter().find(|&point| first < point && point < last).unwrap_or(centre) - write.offset) as usize
}
