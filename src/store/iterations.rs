//! Sets of iterations that stay small, however many records there are.

use std::{collections::BTreeMap, ops::Bound};

use super::record::Record;

/// A set of numbers that takes a bit for each, where they lie close.
#[derive(Default)]
pub struct Iterations(BTreeMap<u64, u64>);

impl Iterations {
    /// Whether it is new.
    pub fn insert(&mut self, number: u64) -> bool {
        let word = self.0.entry(number / 64).or_default();
        let bit = 1 << (number % 64);
        let is_new = *word & bit == 0;
        *word |= bit;
        is_new
    }

    fn contains(&self, number: u64) -> bool {
        self.0.get(&(number / 64)).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }

    /// Whether it holds every number from 0 to its largest.
    pub fn is_whole(&self) -> bool {
        self.first_missing() == self.count_below(u64::MAX)
    }

    pub fn count_below(&self, end: u64) -> u64 {
        let part = self.0.get(&(end / 64)).map_or(0, |word| word & ((1 << (end % 64)) - 1));
        self.0.range(..end / 64).map(|(_, word)| word).chain([&part]).map(|word| u64::from(word.count_ones())).sum()
    }

    pub fn first_missing(&self) -> u64 {
        let full =
            (0..).zip(&self.0).take_while(|&(index, (&at, &word))| index == at && word == u64::MAX).count() as u64;
        64 * full + self.0.get(&full).map_or(0, |word| u64::from(word.trailing_ones()))
    }
}

/// The iterations of one section that were done again, by attempt.
#[derive(Default)]
pub struct LaterAttempts(BTreeMap<u32, Iterations>);

impl LaterAttempts {
    /// Whether it is a later attempt, and was not known yet.
    pub fn insert(&mut self, record: &Record) -> bool {
        record.attempt > 1 && self.0.entry(record.attempt).or_default().insert(record.iteration)
    }

    pub fn replace(&self, record: &Record) -> bool {
        let mut later = self.0.range((Bound::Excluded(record.attempt), Bound::Unbounded));
        later.any(|(_, iterations)| iterations.contains(record.iteration))
    }

    /// How often the iterations below `end` were done again, whether or not the replaced records are still there.
    pub fn count_below(&self, end: u64) -> u64 {
        let mut seen = Iterations::default();
        let mut count = 0_u64;
        for (attempt, iterations) in self.0.iter().rev() {
            let before = seen.count_below(end);
            iterations.0.iter().for_each(|(at, word)| *seen.0.entry(*at).or_default() |= word);
            count = count.saturating_add((seen.count_below(end) - before).saturating_mul((attempt - 1).into()));
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_set_counts_across_its_words() {
        for gap in [0, 1, 63, 64, 65, 128, 199] {
            let mut set = Iterations::default();
            assert!((0..200).chain([u64::MAX]).filter(|&number| number != gap).all(|number| set.insert(number)));
            assert!(!set.insert(2));
            assert_eq!([set.first_missing(), set.count_below(gap), set.count_below(u64::MAX)], [gap, gap, 199]);
        }
    }
}
