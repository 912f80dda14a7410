//! Which of a campaign's shortcuts are checked against a whole run.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rand::RngExt;

use crate::seed::Rng;

/// A random share. It starts high and falls to its floor, so that a short campaign checks some too.
pub struct SpotCheck {
    floor: f64,
    /// The share after `n` candidates is `head / (head + n)`.
    head: f64,
    candidates: AtomicU64,
}

impl SpotCheck {
    /// Of the early verdicts, which then run on to their ends.
    pub fn audits(takes_all: bool) -> Self {
        Self::new(if takes_all { 1.0 } else { 0.02 }, 1.0)
    }

    /// Of the checkpoints that fail, which an unfaulted checkpoint of the same stop then follows.
    pub fn pairs(takes_all: bool) -> Self {
        Self::new(if takes_all { 1.0 } else { 0.05 }, 3.0)
    }

    fn new(floor: f64, head: f64) -> Self {
        Self { floor, head, candidates: AtomicU64::new(0) }
    }

    pub fn takes_all(&self) -> bool {
        self.floor == 1.0
    }

    /// Whether the next candidate is checked.
    pub fn takes_next(&self, rng: &mut Rng) -> bool {
        rng.random::<f64>() < self.floor.max(self.head / (self.head + self.candidates.load(Relaxed) as f64))
    }

    pub fn count_candidate(&self) {
        self.candidates.fetch_add(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seed::Stream;

    fn taken(check: &SpotCheck) -> Vec<u64> {
        let takes = |iteration: &u64| {
            let is_taken = check.takes_next(&mut Stream::new(1, "s", *iteration).draw(0).1);
            check.count_candidate();
            is_taken
        };
        (1..=10_000).filter(takes).collect()
    }

    #[test]
    fn the_first_is_always_checked_and_a_small_share_of_the_later_ones() {
        for (check, share) in [(SpotCheck::audits(false), 150..260), (SpotCheck::pairs(false), 420..600)] {
            let taken = taken(&check);
            assert!(taken[0] == 1 && share.contains(&taken.len()) && taken[taken.len() - 1] > 9000, "{}", taken.len());
        }
        assert_eq!(taken(&SpotCheck::pairs(true)).len(), 10_000);
    }
}
