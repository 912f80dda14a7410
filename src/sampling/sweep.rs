//! Every fault at every executed instruction, or every pair of them, each as one iteration.
//!
//! A first fault changes what runs next, so its partners are the faults of the run that has taken it.

use sha2::{Digest, Sha256};

use super::{
    moment::Moment,
    specification::{Draw, Pass, PlannedFault, Specification},
};
use crate::{
    doubt::Doubt,
    fault::{Executed, Selection},
    outcome::{Outcome, Verdict},
    seed::Stream,
    trial::{Injection, Trial},
};

const OTHER_PATH: &str = "the run did not execute the instructions that were listed for it; make the chosen functions \
                          take the same path in every run";

pub struct Sweep {
    firsts: Faults,
    /// For each first fault: how many pairs come before its own, and its partners.
    pairs: Option<Vec<(u64, Faults)>>,
}

/// Those of a row of hits.
struct Faults {
    first_hit: u64,
    hits: Vec<Hit>,
}

struct Hit {
    place: u64,
    address: Option<u64>,
    /// The number of faults up to and including its own.
    total: u64,
}

struct Swept {
    iteration: u64,
    stream: Stream,
    /// Each with the place that it was listed at.
    faults: Vec<(PlannedFault, u64)>,
}

impl Faults {
    fn new(first_hit: u64, executed: &[Executed]) -> Self {
        let add = |total: &mut u64, hit: &Executed| {
            *total += hit.faults;
            Some(Hit { place: hit.place, address: hit.address, total: *total })
        };
        Self { first_hit, hits: executed.iter().scan(0, add).collect() }
    }

    fn count(&self) -> u64 {
        self.hits.last().map_or(0, |hit| hit.total)
    }

    fn hit_of(&self, index: u64) -> usize {
        self.hits.partition_point(|hit| hit.total <= index)
    }

    fn nth(&self, index: u64) -> (PlannedFault, u64) {
        let at = self.hit_of(index);
        let before = at.checked_sub(1).map_or(0, |earlier| self.hits[earlier].total);
        let moment = Moment::Hit(self.first_hit + at as u64);
        (PlannedFault { moment, selection: Selection::Nth(index - before), pass: None }, self.hits[at].place)
    }

    fn nth_partner(&self, index: u64) -> (PlannedFault, u64) {
        let (fault, place) = self.nth(index);
        let at = self.hit_of(index);
        let address = self.hits[at].address;
        let number = self.hits[..=at].iter().filter(|hit| hit.address == address).count() as u64;
        (PlannedFault { pass: address.map(|address| Pass { address, number }), ..fault }, place)
    }
}

impl Sweep {
    /// Of single faults, in the undisturbed run's instructions.
    pub fn new(executed: &[Executed]) -> Self {
        Self { firsts: Faults::new(1, executed), pairs: None }
    }

    pub fn single_faults(&self) -> impl Iterator<Item = PlannedFault> {
        (0..self.firsts.count()).map(|index| self.firsts.nth(index).0)
    }

    /// Of pairs. `after` has what is executed after each of the single faults.
    pub fn in_pairs(self, after: impl Iterator<Item = Vec<Executed>>) -> Self {
        let mut before = 0;
        let partners = self.single_faults().zip(after).map(|(first, executed)| {
            let partners = Faults::new(first.moment.position() as u64 + 1, &executed);
            before += partners.count();
            (before - partners.count(), partners)
        });
        Self { pairs: Some(partners.collect()), ..self }
    }

    pub fn runs(&self) -> u64 {
        match &self.pairs {
            Some(pairs) => pairs.last().map_or(0, |(before, partners)| before + partners.count()),
            None => self.firsts.count(),
        }
    }

    pub fn digest(&self) -> String {
        let mut hash = Sha256::new();
        for faults in [&self.firsts].into_iter().chain(self.pairs.iter().flatten().map(|(_, partners)| partners)) {
            hash.update((faults.hits.len() as u64).to_le_bytes());
            faults.hits.iter().flat_map(|hit| [hit.place, hit.total]).for_each(|it| hash.update(it.to_le_bytes()));
        }
        hex::encode(hash.finalize())
    }

    /// From 1 to [`Self::runs`]. Their first faults come in the order of the program's execution.
    pub fn specification(&self, seed: u64, section: &str, iteration: u64) -> Box<dyn Specification> {
        let index = iteration - 1;
        let faults = match &self.pairs {
            None => vec![self.firsts.nth(index)],
            Some(pairs) => {
                let first = pairs.partition_point(|(before, _)| *before <= index) - 1;
                let (before, partners) = &pairs[first];
                vec![self.firsts.nth(first as u64), partners.nth_partner(index - before)]
            }
        };
        Box::new(Swept { iteration, stream: Stream::new(seed, section, iteration), faults })
    }
}

impl Specification for Swept {
    fn iteration(&self) -> u64 {
        self.iteration
    }

    fn most_draws(&self) -> u32 {
        1
    }

    fn draw(&self, index: u32, _late: u32, _horizon: f64) -> Draw {
        let later = Vec::from_iter(self.faults[1..].iter().map(|(fault, _)| *fault));
        Draw::of_planned(self.faults[0].0, &later, self.stream.draw(index).1)
    }

    fn review(&self, trial: &mut Trial) {
        let finding = &mut trial.finding;
        let place = |injection: &Injection| injection.fault.instruction_at.as_deref().map(Executed::place_of);
        let is_as_listed = |at: usize| finding.injections.get(at).and_then(place) == Some(self.faults[at].1);
        if finding.verdict.outcome == Outcome::Failed {
            return;
        }
        if !is_as_listed(0) {
            finding.verdict = Verdict::failed(OTHER_PATH);
        } else if !(1..self.faults.len()).all(is_as_listed) {
            let text = "its first fault sent the run another way than when its pairs were listed, so its second fault \
                        fell elsewhere or not at all";
            finding.doubts.push(Doubt::new("unsteady-path", text));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn executed(faults: &[u64]) -> Vec<Executed> {
        faults.iter().map(|&faults| Executed { place: 7, address: Some(7), faults }).collect()
    }

    fn listed(sweep: &Sweep) -> Vec<Vec<(u64, u64)>> {
        let faults = |iteration| {
            let Draw { moment, selection, later, .. } = sweep.specification(1, "s", iteration).draw(0, 0, 0.0);
            let all =
                [(moment, selection.unwrap())].into_iter().chain(later.iter().map(|it| (it.moment, it.selection)));
            all.map(|(moment, selection)| (moment.hit().unwrap(), selection.number())).collect()
        };
        (1..=sweep.runs()).map(faults).collect()
    }

    #[test]
    fn each_fault_and_each_pair_is_one_iteration() {
        let sweep = Sweep::new(&executed(&[0, 2, 0, 1, 0]));
        assert_eq!(listed(&sweep), [[(2, 0)], [(2, 1)], [(4, 0)]]);
        let singles = sweep.digest();
        let pairs = sweep.in_pairs([executed(&[0, 2]), executed(&[0]), executed(&[1])].into_iter());
        assert_eq!(listed(&pairs), [[(2, 0), (4, 0)], [(2, 0), (4, 1)], [(4, 0), (5, 0)]]);
        assert_ne!(pairs.digest(), singles);
    }
}
