//! Deals out the iterations that a section still needs, and knows how far they form a fair sample.

use std::{
    collections::{BTreeSet, HashSet},
    ops::RangeInclusive,
};

use crate::store::record::Shard;

/// Bounds the memory for a batch, and the runs on record that do not count yet.
pub const LARGEST_BATCH: usize = 1_000_000;

/// A batch is some parts of one size. The last batches have one each, so that all jobs end at about the same time.
pub struct Batches {
    shard: Shard,
    earlier: HashSet<u64>,
    jobs: u64,
    /// Of a part, and of a batch.
    sizes: (u64, u64),
    /// Of those that are to be dealt out so far.
    pub left: u64,
    parts_left: u64,
    /// The last iteration that was dealt out.
    pub dealt_until: u64,
    /// Those of them that are not on record yet.
    open: BTreeSet<u64>,
}

impl Batches {
    pub fn new(shard: Shard, earlier: HashSet<u64>, jobs: usize, sizes: RangeInclusive<usize>) -> Self {
        let largest = (*sizes.end()).clamp(1, LARGEST_BATCH);
        let sizes = ((*sizes.start()).clamp(1, largest) as u64, largest as u64);
        Self { shard, earlier, jobs: jobs as u64, sizes, left: 0, parts_left: 0, dealt_until: 0, open: BTreeSet::new() }
    }

    /// From now on it deals out the iterations up to this one.
    pub fn plan_until(&mut self, iteration: u64) {
        let lacks = |until| missing(self.shard, until, &self.earlier);
        self.left = lacks(iteration) - lacks(self.dealt_until);
        self.parts_left = self.left.div_ceil(self.jobs * self.sizes.0) * self.jobs;
    }

    pub fn next(&mut self) -> Option<Vec<u64>> {
        let parts = (self.parts_left / (self.jobs + 1)).clamp(1, self.sizes.1 / self.sizes.0);
        let size = (self.left > 0).then(|| (self.left * parts).div_ceil(self.parts_left))?;
        self.left -= size;
        self.parts_left -= parts;
        let step = u64::from(self.shard.count());
        let first = u64::from(self.shard.index()) + self.shard.share(self.dealt_until) * step;
        let own = (first..).step_by(step as usize).filter(|iteration| !self.earlier.contains(iteration));
        let batch = Vec::from_iter(own.take(size as usize));
        self.open.extend(&batch);
        self.dealt_until = *batch.last()?;
        Some(batch)
    }

    pub fn finish(&mut self, iteration: u64) {
        self.open.remove(&iteration);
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

    fn batches(shard: &str, planned: u64, earlier: &[u64], jobs: usize, sizes: RangeInclusive<usize>) -> Batches {
        let mut batches = Batches::new(shard.parse().unwrap(), earlier.iter().copied().collect(), jobs, sizes);
        batches.plan_until(planned);
        batches
    }

    fn dealt(batches: &mut Batches) -> Vec<Vec<u64>> {
        std::iter::from_fn(|| batches.next()).collect()
    }

    #[test]
    fn batches_are_even_and_a_multiple_of_the_jobs_or_shrink_towards_the_end() {
        let sizes =
            |jobs, sizes| Vec::from_iter(dealt(&mut batches("1/1", 201, &[], jobs, sizes)).iter().map(Vec::len));
        assert_eq!(sizes(2, usize::MAX..=usize::MAX), [101, 100]);
        assert_eq!(sizes(2, 100..=100), [51, 50, 50, 50]);
        assert_eq!(sizes(500, 100..=100), [1; 201]);
        assert_eq!(sizes(2, 21..=100), [61, 40, 20, 20, 20, 20, 20]);
    }

    #[test]
    fn a_shard_gets_only_its_own_missing_iterations() {
        assert_eq!(dealt(&mut batches("2/3", 14, &[5, 6, 17], 2, 8..=8)), [[2, 8], [11, 14]]);
        assert!(dealt(&mut batches("3/3", 2, &[], 2, 8..=8)).is_empty());
    }

    #[test]
    fn nothing_is_dealt_past_the_plan_until_that_grows() {
        let mut batches = batches("1/1", 4, &[4, 6], 1, 8..=8);
        assert_eq!(dealt(&mut batches), [[1, 2, 3]]);
        batches.plan_until(7);
        assert_eq!(dealt(&mut batches), [[5, 7]]);
    }

    #[test]
    fn a_sample_is_whole_only_once_its_slowest_batch_is() {
        let mut batches = batches("1/1", 40, &[], 2, 10..=10);
        let slow = batches.next().unwrap();
        let quick = batches.next().unwrap();
        quick.into_iter().for_each(|iteration| batches.finish(iteration));
        assert!(!batches.is_finished_until(20));
        batches.next().unwrap();
        slow.into_iter().for_each(|iteration| batches.finish(iteration));
        assert!(batches.is_finished_until(20) && !batches.is_finished_until(30));
    }
}
