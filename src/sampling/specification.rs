//! What a campaign asks of an engine.

use super::{gate::Gate, moment::Moment};
use crate::{
    fault::Selection,
    seed::{self, Rng},
    trial::{Finding, Trial},
};

/// What one trial is to do. Its fault is that of its first draw at which something qualifies and is kept.
pub trait Specification {
    fn iteration(&self) -> u64;

    /// How many runs of a plain random sample it stands for, with this finding.
    fn weight(&self, _finding: &Finding) -> f64 {
        1.0
    }

    /// Whether a leader may stop more often for it where most draws lead to no run.
    fn may_crowd(&self) -> bool {
        true
    }

    /// The trial has failed if nothing qualifies at so many in a row.
    fn most_draws(&self) -> u32;

    /// From 0. `late` of the earlier ones are known to lie past the program's end. Times lie before `horizon`.
    fn draw(&self, index: u32, late: u32, horizon: f64) -> Draw;

    /// Holds the closed trial against what it was to do.
    fn review(&self, _trial: &mut Trial) {}
}

pub struct Draw {
    pub moment: Moment,
    /// For the choices that are made there.
    pub rng: Rng,
    /// Chooses the fault in the generator's place.
    pub selection: Option<Selection>,
    pub gate: Gate,
    /// The further faults of the same run, in the order of their moments.
    pub later: Vec<PlannedFault>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PlannedFault {
    pub moment: Moment,
    pub selection: Selection,
    /// For the second of a sweep's pair: another way to tell its hit.
    pub pass: Option<Pass>,
}

/// One execution of an address. They are numbered from 1, from the first hit after the first fault's on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pass {
    pub address: u64,
    pub number: u64,
}

impl Draw {
    pub fn of_planned(first: PlannedFault, later: &[PlannedFault], rng: Rng) -> Self {
        Self {
            moment: first.moment,
            rng,
            selection: Some(first.selection),
            gate: Gate::default(),
            later: later.to_vec(),
        }
    }
}

impl Clone for Draw {
    fn clone(&self) -> Self {
        Self { rng: seed::duplicate(&self.rng), gate: self.gate.clone(), later: self.later.clone(), ..*self }
    }
}
