//! Which iterations of a campaign one process runs.

use std::{fmt, str::FromStr};

/// Part `index` (from 1) of `count`. Iterations are dealt out in turn, so a larger `-i` extends every part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Default for Shard {
    fn default() -> Self {
        Self { index: 1, count: 1 }
    }
}

impl Shard {
    pub fn index(self) -> u32 {
        self.index
    }

    pub fn count(self) -> u32 {
        self.count
    }

    pub fn holds(self, iteration: u64) -> bool {
        iteration >= 1 && (iteration - 1) % u64::from(self.count) == u64::from(self.index - 1)
    }

    /// How many of the first `iterations` it holds.
    pub fn share(self, iterations: u64) -> u64 {
        iterations.saturating_sub(u64::from(self.index - 1)).div_ceil(self.count.into())
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse().ok();
        let shard =
            text.split_once('/').and_then(|(index, count)| Some(Self { index: number(index)?, count: number(count)? }));
        shard
            .filter(|shard| (1..=shard.count).contains(&shard.index))
            .ok_or_else(|| "a shard is K/N with K from 1 to N, such as 2/8".to_owned())
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
