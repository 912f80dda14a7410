//! Which runs of a sweep count. They come in the program's order, so no part is a fair sample: all count, or none.

use super::run::Standing;
use crate::{
    outcome::Outcome,
    store::{iterations::Iterations, record::Record},
};

/// What the campaigns and shards of one sweep hold together.
#[derive(Default)]
pub(super) struct Coverage {
    scan: Scan,
    /// These two are kept from one scan to the next: the iterations that did not fail in some campaign, and whether
    /// any are missing.
    injected: Iterations,
    is_partial: bool,
}

#[derive(Default)]
struct Scan {
    taken: Iterations,
    successes: Iterations,
    unsteady: u64,
    /// It has taken a failed run, which a later one replaces.
    has_erred: bool,
}

impl Coverage {
    /// Each iteration counts once, from the earliest campaign in which it did not fail. The seed picks no fault.
    pub fn admit(&mut self, record: &Record, is_confirmed: bool) -> Standing {
        if !is_confirmed {
            return Standing::Unconfirmed;
        }
        let Self { scan, injected, is_partial } = self;
        let is_failed = record.outcome == Outcome::Failed;
        let is_replaced = is_failed && injected.contains(record.iteration);
        let is_taken = !is_replaced && scan.taken.insert(record.iteration);
        scan.has_erred |= !is_failed && injected.insert(record.iteration) && !is_taken;
        scan.unsteady +=
            u64::from(record.success == Some(true) && scan.successes.insert(record.iteration) && !is_taken);
        match is_taken {
            true if *is_partial => Standing::Unconfirmed,
            true => Standing::Counted,
            false => Standing::Repeated,
        }
    }

    pub fn runs(&self) -> u64 {
        self.scan.taken.count_below(u64::MAX)
    }

    /// The faults that were a success only in a repeat of the sweep.
    pub fn unsteady(&self) -> u64 {
        self.scan.unsteady
    }

    pub fn begin_scan(&mut self) {
        self.scan = Scan::default();
    }

    /// Returns whether this scan has counted runs that must not count.
    pub fn settle(&mut self, planned: u64) -> bool {
        let is_short = !self.is_partial && self.runs() < planned;
        self.is_partial |= is_short;
        is_short || self.scan.has_erred
    }
}
