//! The faults that a run is still to take after its first.

use rand::RngExt;

use super::{moment::Moment, specification::PlannedFault};
use crate::{fault::Selection, seed};

pub(super) const MOST_MOVES: u32 = 2000;
/// In seconds: how far a time moves at first, and how much further with each move.
const REACH: (f64, f64) = (0.3e-3, 0.02e-3);

/// A run that has a fault cannot go back, so one that finds nothing at its moment moves on a little.
pub struct LaterFaults {
    /// The earliest is last. Each with how often it has moved.
    waiting: Vec<(PlannedFault, u32)>,
}

impl LaterFaults {
    pub fn new(faults: &[PlannedFault]) -> Self {
        Self { waiting: faults.iter().rev().map(|&fault| (fault, 0)).collect() }
    }

    /// The run may have passed its moment already, and then takes it where it is.
    pub fn next(&self) -> Option<PlannedFault> {
        self.waiting.last().map(|(fault, _)| *fault)
    }

    pub fn note_delivery(&mut self) {
        self.waiting.pop();
    }

    /// Nothing qualified for the next one, with the run at `now`. A sweep's fault is then dropped.
    pub fn postpone(&mut self, now: Moment) {
        let Some((PlannedFault { selection: Selection::Seeded(old), .. }, moves @ ..MOST_MOVES)) = self.waiting.pop()
        else {
            return;
        };
        let mut rng = seed::seeded(old);
        let moment = match now {
            Moment::Time(seconds) => Moment::Time(seconds + rng.random::<f64>() * reach(moves)),
            Moment::Hit(hit) => Moment::Hit(hit + 1),
        };
        let place = self.waiting.partition_point(|(other, _)| other.moment.position() > moment.position());
        let selection = Selection::Seeded(seed::next_seed(&mut rng));
        self.waiting.insert(place, (PlannedFault { moment, selection, pass: None }, moves + 1));
    }
}

pub(super) fn reach(moves: u32) -> f64 {
    REACH.0 + REACH.1 * f64::from(moves)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_postponed_fault_keeps_the_order_and_a_sweeps_is_dropped() {
        let at = |hit, selection| PlannedFault { moment: Moment::Hit(hit), selection, pass: None };
        let mut later =
            LaterFaults::new(&[at(3, Selection::Seeded(1)), at(3, Selection::Nth(0)), at(9, Selection::Nth(1))]);
        later.postpone(Moment::Hit(3));
        assert_eq!(later.next(), Some(at(3, Selection::Nth(0))));
        later.postpone(Moment::Hit(3));
        assert_eq!(later.next().map(|fault| fault.moment), Some(Moment::Hit(4)));
        later.note_delivery();
        assert_eq!(later.next(), Some(at(9, Selection::Nth(1))));
    }
}
