//! The ways in which a cut can damage one unsynced change.

use serde::Serialize;

use super::{
    content::{BLOCK, Content},
    record::{Change, Write},
};

const SECTOR: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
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
}

impl Damage {
    /// What can happen to a change, apart from its being kept.
    pub fn all_for(change: &Change) -> Vec<Self> {
        let Change::Write(write) = change else { return vec![Self::Lost] };
        let length = write.changed.len();
        let possible = [
            (Self::Lost, true),
            (Self::Zeros, write.grows),
            (Self::FirstHalf, length > 1),
            (Self::FirstHalfThenZeros, length > 1 && write.grows),
            (Self::SecondHalf, length > 1),
            (Self::FirstByte, length > 2),
            (Self::AllButLastByte, length > 2),
            (Self::BothEnds, length > 2),
        ];
        possible.into_iter().filter_map(|(damage, possible)| possible.then_some(damage)).collect()
    }

    /// Applies what is left of a write.
    pub fn apply(self, write: &Write, content: &mut Content) {
        let first = write.changed.start;
        let last = write.changed.end;
        let all = write.data.len();
        let third = write.changed.len() / 3;
        let mut keep = |start: usize, end: usize| content.write(write.offset + start as u64, &write.data[start..end]);
        match self {
            Self::Lost | Self::Zeros => {}
            Self::FirstHalf | Self::FirstHalfThenZeros => keep(0, middle(write)),
            Self::SecondHalf => keep(middle(write), all),
            Self::FirstByte => keep(0, first + 1),
            Self::AllButLastByte => keep(0, last - 1),
            Self::BothEnds => {
                keep(0, first + third);
                keep(last - third, all);
            }
        }
        if matches!(self, Self::Zeros | Self::FirstHalfThenZeros) {
            content.grow_to(write.end());
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::Zeros => "new size, but the new bytes are zeros",
            Self::FirstHalf => "only the first half kept",
            Self::FirstHalfThenZeros => "first half kept, then zeros",
            Self::SecondHalf => "only the second half kept",
            Self::FirstByte => "only the first byte kept",
            Self::AllButLastByte => "the last byte lost",
            Self::BothEnds => "the middle lost",
        }
    }
}

/// A point inside the changed bytes: the boundary of a block or sector near their middle, where they span one.
fn middle(write: &Write) -> usize {
    let first = write.offset + write.changed.start as u64;
    let last = write.offset + write.changed.end as u64;
    let centre = first.midpoint(last);
    let boundaries = [BLOCK as u64, SECTOR as u64].map(|unit| (centre + unit / 2) / unit * unit);
    (boundaries.into_iter().find(|&point| first < point && point < last).unwrap_or(centre) - write.offset) as usize
}
