//! Deals out the iterations that a section still needs, and knows how far they form a fair sample.

use std::collections::{BTreeSet, HashSet};

use crate::store::record::Shard;

/// Bounds the memory for a batch, and the runs on record that do not count yet.
pub const LARGEST_BATCH: usize = 1_000_000;

/// The batches are such that all jobs end together.
pub struct Batches {
    iterations: Box<dyn Iterator<Item = u64> + Send>,
    pub left: u64,
    batches_left: u64,
    /// The last iteration that was dealt out.
    pub dealt_until: u64,
    /// The first iteration of each batch that is not finished.
    open: BTreeSet<u64>,
}

impl Batches {
    pub fn new(shard: Shard, planned: u64, earlier: HashSet<u64>, jobs: usize, largest: usize) -> Self {
        let left = missing(shard, planned, &earlier);
        let own = (u64::from(shard.index())..=planned).step_by(shard.count() as usize);
        let rounds = left.div_ceil((jobs * largest.clamp(1, LARGEST_BATCH)) as u64);
        let iterations = Box::new(own.filter(move |iteration| !earlier.contains(iteration)));
        Self { iterations, left, batches_left: rounds * jobs as u64, dealt_until: 0, open: BTreeSet::new() }
    }

    pub fn next(&mut self) -> Option<Vec<u64>> {
        let size = (self.left > 0).then(|| self.left.div_ceil(self.batches_left))?;
        self.left -= size;
        self.batches_left -= 1;
        let batch: Vec<_> = self.iterations.by_ref().take(size as usize).collect();
        self.open.insert(*batch.first()?);
        self.dealt_until = *batch.last()?;
        Some(batch)
    }

    pub fn finish(&mut self, batch: &[u64]) {
        self.open.retain(|first| Some(first) != batch.first());
    }

    pub fn is_finished_until(&self, iteration: u64) -> bool {
        self.open.first().is_none_or(|&first| first > iteration)
    }
}

pub fn missing(shard: Shard, planned: u64, earlier: &HashSet<u64>) -> u64 {
    shard.share(planned)
        - earlier.iter().filter(|&&iteration| iteration <= planned && shard.holds(iteration)).count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batches(shard: &str, planned: u64, earlier: &[u64], jobs: usize, largest: usize) -> Batches {
        Batches::new(shard.parse().unwrap(), planned, earlier.iter().copied().collect(), jobs, largest)
    }

    fn dealt(mut batches: Batches) -> Vec<Vec<u64>> {
        std::iter::from_fn(|| batches.next()).collect()
    }

    #[test]
    fn batches_are_few_even_and_a_multiple_of_the_jobs() {
        let sizes = |jobs, largest| Vec::from_iter(dealt(batches("1/1", 201, &[], jobs, largest)).iter().map(Vec::len));
        assert_eq!(sizes(2, usize::MAX), [101, 100]);
        assert_eq!(sizes(2, 100), [51, 50, 50, 50]);
        assert_eq!(sizes(500, 100), [1; 201]);
    }

    #[test]
    fn a_shard_gets_only_its_own_missing_iterations() {
        assert_eq!(dealt(batches("2/3", 14, &[5, 6, 17], 2, 8)), [[2, 8], [11, 14]]);
        assert!(dealt(batches("3/3", 2, &[], 2, 8)).is_empty());
    }

    #[test]
    fn a_sample_is_whole_only_once_its_slowest_batch_is() {
        let mut batches = batches("1/1", 40, &[], 2, 10);
        let slow = batches.next().unwrap();
        let quick = batches.next().unwrap();
        batches.finish(&quick);
        assert!(!batches.is_finished_until(20));
        batches.next().unwrap();
        batches.finish(&slow);
        assert!(batches.is_finished_until(20) && !batches.is_finished_until(30));
    }
}
