//! Sets of iterations that stay small, however many records there are.

use std::collections::BTreeMap;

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

    pub fn contains(&self, number: u64) -> bool {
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
