//! What a section's records add up to so far.

use std::collections::BTreeMap;

use crate::{
    doubt::DoubtCounts,
    notice::Counts,
    outcome::{Outcome, Shortcut},
    report::{self, successes::Successes},
    site::OutOfSight,
    store::{
        read::Unread,
        record::{Checked, Header, Record},
    },
};

/// Reasons can hold numbers, so there is no end to the different ones.
const REMEMBERED_REASONS: usize = 32;

/// A campaign whose runs are all on record.
pub struct Finished {
    pub header: Header,
    /// One for each section.
    pub tallies: Vec<Tally>,
    pub checked: Vec<Checked>,
}

impl Finished {
    /// Of one shard.
    pub fn new(header: Header, tallies: Vec<Tally>) -> Self {
        let sections = header.sections.iter().zip(&tallies);
        let checked = sections.map(|(stored, tally)| tally.checked.clone().plus(&stored.checks)).collect();
        Self { header, tallies, checked }
    }
}

#[derive(Default)]
pub struct Tally {
    pub outcomes: report::tally::Tally,
    pub doubts: DoubtCounts,
    checked: Checked,
    reasons: BTreeMap<String, u64>,
    /// How many runs failed because part of the population was out of sight, and the last one's reason.
    pub out_of_sight: Option<(u64, String)>,
    /// How many early verdicts of each kind were also run to their end.
    pub audited: BTreeMap<Shortcut, u64>,
    /// The audited runs that ended otherwise.
    pub disagreements: Vec<Record>,
    pub successes: Successes,
    pub unread: Unread,
}

impl Tally {
    pub fn add(&mut self, record: &Record) {
        self.outcomes.add_record(record);
        self.doubts.add_run(&record.doubts);
        self.checked.add_run(record);
        self.successes.add(record);
        self.unread.add(record);
        if record.outcome == Outcome::Failed {
            let reason = record.reason.clone().unwrap_or_default();
            if reason.contains(OutOfSight::REASON) {
                self.out_of_sight = Some((self.out_of_sight.take().map_or(1, |(count, _)| count + 1), reason.clone()));
            }
            if self.reasons.len() < REMEMBERED_REASONS || self.reasons.contains_key(&reason) {
                *self.reasons.entry(reason).or_default() += 1;
            }
        } else if let Some(shortcut) = record.audit_shortcut {
            *self.audited.entry(shortcut).or_default() += 1;
            if record.audit_outcome != Some(record.outcome) {
                self.disagreements.push(record.clone());
            }
        }
    }

    pub fn count(&self, outcome: Outcome) -> u64 {
        self.outcomes.count(outcome)
    }

    pub fn runs(&self) -> u64 {
        self.outcomes.runs()
    }

    pub fn commonest_failure(&self) -> Option<&str> {
        self.reasons.iter().max_by_key(|(_, count)| **count).map(|(reason, _)| reason.as_str())
    }

    pub fn by_name(&self) -> Counts {
        Counts(Outcome::ALL.map(|outcome| (outcome.name(), self.count(outcome))).into())
    }
}
