//! Which runs of a shard are a fair sample.
//!
//! Iterations are drawn alike, so the first so many are fair. Those on record in an unfinished campaign are not: with
//! checkpoints a job takes its batch in the order of the faults' times, and without them hangs end last.

use crate::{
    config::Shortcuts,
    store::{
        iterations::Iterations,
        record::{Header, Section},
    },
};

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
        let size = header.shard.share(section.counted_until.unwrap_or(u64::MAX).min(header.iterations_of(section)));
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
        self.held.count_below(self.header.planned(self.section))
    }

    /// Shrinks it to what the records bear out, of which `damaged` could not be read. Returns whether it has then
    /// admitted too many.
    pub fn settle(&mut self, damaged: u64) -> bool {
        // No part of a sweep counts without all others, which only all of its shards together can tell.
        if self.section.sweep.is_some() {
            return false;
        }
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
