//! Which runs of a shard are a fair sample.
//!
//! Iterations are drawn alike, so the first so many are fair. Those on record in an unfinished campaign are not: with
//! checkpoints a job takes its batch in the order of the faults' times, and without them hangs end last.

use std::collections::BTreeMap;

use crate::{
    config::Shortcuts,
    store::record::{Header, Section},
};

/// A set of numbers that takes a bit for each, where they lie close.
#[derive(Default)]
pub(super) struct Iterations(BTreeMap<u64, u64>);

impl Iterations {
    /// Whether it is new.
    pub fn insert(&mut self, number: u64) -> bool {
        let word = self.0.entry(number / 64).or_default();
        let bit = 1 << (number % 64);
        let is_new = *word & bit == 0;
        *word |= bit;
        is_new
    }

    /// Whether it holds every number from 0 to its largest.
    pub fn is_whole(&self) -> bool {
        self.first_missing() == self.count_below(u64::MAX)
    }

    fn count_below(&self, end: u64) -> u64 {
        let part = self.0.get(&(end / 64)).map_or(0, |word| word & ((1 << (end % 64)) - 1));
        self.0.range(..end / 64).map(|(_, word)| word).chain([&part]).map(|word| u64::from(word.count_ones())).sum()
    }

    fn first_missing(&self) -> u64 {
        let full =
            (0..).zip(&self.0).take_while(|&(index, (&at, &word))| index == at && word == u64::MAX).count() as u64;
        64 * full + self.0.get(&full).map_or(0, |word| u64::from(word.trailing_ones()))
    }
}

/// One section of one copy of a shard.
pub(super) struct Sample<'a> {
    header: &'a Header,
    pub section: &'a Section,
    pub experiment: usize,
    /// How many of the shard's first iterations count. Until [`Self::settle`], as many as the header lets one expect.
    pub size: u64,
    /// The places within the shard of those on record, from 0.
    held: Iterations,
    /// How many of the records that the header vouches for are missing, if that has made the sample smaller.
    pub lost: Option<u64>,
}

impl<'a> Sample<'a> {
    pub fn new(header: &'a Header, section: &'a Section, experiment: usize) -> Self {
        let size = header.shard.share(section.counted_until.unwrap_or(u64::MAX).min(header.iterations));
        Self { header, section, experiment, size, held: Iterations::default(), lost: None }
    }

    /// Notes that this iteration is on record, and says whether it counts.
    pub fn admits(&mut self, iteration: u64) -> bool {
        if !self.header.shard.holds(iteration) {
            return false;
        }
        let place = (iteration - 1) / u64::from(self.header.shard.count());
        self.held.insert(place);
        place < self.size
    }

    pub fn on_record(&self) -> u64 {
        self.held.count_below(self.header.planned())
    }

    /// Shrinks it to what the records bear out, of which `damaged` could not be read. Returns whether it has then
    /// admitted too many.
    pub fn settle(&mut self, damaged: u64) -> bool {
        let admitted = self.held.count_below(self.size);
        // Whatever their outcomes, so few move a rate by much less than its margin of 1 / √size.
        let harmless = damaged.min((self.size.isqrt() / 8).max(1));
        if self.size - admitted > harmless {
            self.lost = self.section.counted_until.map(|_| self.size - admitted);
            self.size = if self.may_have_used_checkpoints() { 0 } else { self.held.first_missing() };
        }
        self.held.count_below(self.size) < admitted
    }

    /// The notes are those of the first start, and a resume chooses anew.
    fn may_have_used_checkpoints(&self) -> bool {
        let Section { notes, engine, settings, .. } = self.section;
        let can_use_them = engine == "ptrace" && settings.shortcuts != Shortcuts::Off;
        notes.iter().any(|note| note.starts_with("checkpoints: on"))
            || (can_use_them && !self.header.resumed.is_empty())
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
