//! What a fault does at its site.

use std::{fmt, str::FromStr, sync::LazyLock};

use rand::RngExt;
use serde::{Serialize, Serializer};

use crate::seed::Rng;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Model {
    #[default]
    Single,
    Double,
    Random,
    Zero,
    Lsb,
    /// So many neighbouring bits flip.
    Burst(u32),
    /// One bit is held at this value.
    Stuck(bool),
    /// So many instructions in a row are left out.
    Skip(u32),
    /// A conditional jump goes the other way.
    Branch,
}

impl Model {
    /// In the order of CAROL-FI's numbers.
    pub const OF_CAROL_FI: [Self; 5] = [Self::Single, Self::Double, Self::Random, Self::Zero, Self::Lsb];

    /// No burst is wider than an AVX-512 register, and no more instructions are skipped.
    pub const LARGEST_NUMBER: u32 = 512;

    pub fn name(self) -> &'static str {
        static NUMBERED: LazyLock<Vec<[String; 2]>> = LazyLock::new(|| {
            (0..=Model::LARGEST_NUMBER).map(|number| [format!("burst:{number}"), format!("skip:{number}")]).collect()
        });
        match self {
            Self::Single => "single",
            Self::Double => "double",
            Self::Random => "random",
            Self::Zero => "zero",
            Self::Lsb => "lsb",
            Self::Burst(width) => &NUMBERED[width as usize][0],
            Self::Stuck(false) => "stuck0",
            Self::Stuck(true) => "stuck1",
            Self::Skip(1) => "skip",
            Self::Skip(count) => &NUMBERED[count as usize][1],
            Self::Branch => "branch",
        }
    }

    /// CAROL-FI's, if it has this model.
    pub fn number(self) -> Option<usize> {
        Self::OF_CAROL_FI.iter().position(|&model| model == self)
    }

    /// Sorts as the models do.
    pub fn order(self) -> usize {
        let (kind, number) = match self {
            Self::Burst(width) => (1, width),
            Self::Stuck(value) => (2, value.into()),
            Self::Skip(count) => (3, count),
            Self::Branch => (4, 0),
            _ => return self.number().unwrap_or_default(),
        };
        (kind * (Self::LARGEST_NUMBER + 1) + number) as usize
    }

    /// Whether it changes which instructions run, and no bit.
    pub fn is_of_control_flow(self) -> bool {
        matches!(self, Self::Skip(_) | Self::Branch)
    }

    pub fn is_stuck(self) -> bool {
        matches!(self, Self::Stuck(_))
    }

    /// Whether it can act on a value of which these bits may be touched. They ascend.
    pub fn fits(self, allowed: &[u32]) -> bool {
        self.count(allowed) != Some(0)
    }

    /// Those of them that it may act on, if it acts at all. A bit in too short a row must not add to its value's weight.
    pub fn within_reach(self, allowed: Vec<u32>) -> Vec<u32> {
        let Self::Burst(width) = self else { return allowed };
        let rows = allowed.chunk_by(|bit, next| bit + 1 == *next);
        rows.filter(|row| row.len() >= width as usize).flatten().copied().collect()
    }

    /// How many different faults it can make there. `None` if they are too many to list.
    pub fn count(self, allowed: &[u32]) -> Option<u64> {
        let bits = allowed.len() as u64;
        Some(match self {
            Self::Single | Self::Stuck(_) => bits,
            Self::Double => bits * bits.saturating_sub(1) / 2,
            Self::Random if bits > 0 => return None,
            Self::Random | Self::Zero | Self::Skip(_) | Self::Branch => bits.min(1),
            Self::Lsb => allowed.iter().filter(|&&bit| bit < 8).count() as u64,
            Self::Burst(width) => bursts(allowed, width).count() as u64,
        })
    }

    /// The bits that one of those faults acts on, ascending. `index` is below the [count](Self::count).
    pub fn nth(self, allowed: &[u32], index: u64) -> Vec<u32> {
        let index = index as usize;
        match self {
            Self::Single | Self::Stuck(_) | Self::Lsb => vec![allowed[index]],
            Self::Double => {
                let pairs = (1..allowed.len()).flat_map(|high| (0..high).map(move |low| [low, high]));
                pairs.skip(index).take(1).flatten().map(|at| allowed[at]).collect()
            }
            Self::Random | Self::Zero => allowed.to_vec(),
            Self::Burst(width) => bursts(allowed, width).nth(index).unwrap_or_default().to_vec(),
            Self::Skip(_) | Self::Branch => vec![],
        }
    }

    /// The same for a fault that is drawn. It [fits](Self::fits).
    pub fn draw(self, allowed: &[u32], is_set: impl Fn(u32) -> bool, rng: &mut Rng) -> Vec<u32> {
        let mut left = allowed.to_vec();
        match self {
            Self::Random => left.retain(|&bit| rng.random::<bool>() != is_set(bit)),
            Self::Double => {
                left = (0..2).map(|_| left.remove(rng.random_range(0..left.len() as u32) as usize)).collect();
                left.sort_unstable();
            }
            Self::Zero => {}
            _ => {
                let count = self.count(allowed).unwrap_or(1) as u32;
                left = self.nth(allowed, rng.random_range(0..count).into());
            }
        }
        left
    }

    /// Whether a bit that it acts on changes, given its value.
    pub fn flips(self, is_set: bool) -> bool {
        match self {
            Self::Zero => is_set,
            Self::Stuck(value) => is_set != value,
            _ => true,
        }
    }
}

fn bursts(allowed: &[u32], width: u32) -> impl Iterator<Item = &[u32]> {
    allowed.windows(width as usize).filter(move |bits| bits[bits.len() - 1] - bits[0] == width - 1)
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Exactly as it is displayed and stored.
impl FromStr for Model {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = text.split_once(':').and_then(|(_, count)| count.parse().ok());
        let count = count.filter(|count| (1..=Self::LARGEST_NUMBER).contains(count)).unwrap_or(1);
        let others = [Self::Burst(count), Self::Stuck(false), Self::Stuck(true), Self::Skip(count), Self::Branch];
        let found = Self::OF_CAROL_FI.into_iter().chain(others).find(|model| model.name() == text);
        found.ok_or_else(|| format!("unknown model `{text}`"))
    }
}

impl Serialize for Model {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fault_of_a_model_is_listed_once() {
        let allowed = [0, 1, 2, 7, 8, 20];
        let all = |model: Model| Vec::from_iter((0..model.count(&allowed).unwrap()).map(|n| model.nth(&allowed, n)));
        assert_eq!(all(Model::Burst(2)), [[0, 1], [1, 2], [7, 8]]);
        assert_eq!(Model::Burst(2).within_reach(allowed.into()), [0, 1, 2, 7, 8]);
        assert_eq!(all(Model::Lsb), [[0], [1], [2], [7]]);
        assert_eq!(all(Model::Zero), [allowed]);
        let pairs = std::collections::BTreeSet::from_iter(all(Model::Double));
        assert!(pairs.len() == 15 && pairs.iter().all(|pair| pair[0] < pair[1]));
        assert!(!Model::Burst(4).fits(&allowed) && Model::Random.fits(&allowed) && !Model::Random.fits(&[]));
    }
}
