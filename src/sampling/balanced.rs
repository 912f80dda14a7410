//! The balanced sample: the plain one, thinned where a pilot found faults common.

use std::sync::Arc;

use rand::RngExt;

use super::{
    balance::Balance,
    gate::Gate,
    random,
    schedule::Schedule,
    specification::{Draw, Specification},
};
use crate::{
    fault::Selection,
    seed::{self, Stream},
    trial::Finding,
};

struct Balanced<'a> {
    iteration: u64,
    stream: Stream,
    schedule: &'a Schedule,
    balance: Arc<Balance>,
}

pub fn balanced<'a>(
    (seed, section): (u64, &str),
    schedule: &'a Schedule,
    balance: &Arc<Balance>,
    iteration: u64,
) -> Box<dyn Specification + 'a> {
    let stream = Stream::new(seed, section, iteration);
    Box::new(Balanced { iteration, stream, schedule, balance: Arc::clone(balance) })
}

impl Specification for Balanced<'_> {
    fn iteration(&self) -> u64 {
        self.iteration
    }

    fn weight(&self, finding: &Finding) -> f64 {
        self.balance.weight(finding.injections.first().map(|first| &first.fault))
    }

    /// A leader is slow after a checkpoint has run, and those runs gather in rare code. Stops that crowd would find
    /// that code several times too long.
    fn may_crowd(&self) -> bool {
        false
    }

    fn most_draws(&self) -> u32 {
        random::most_draws(self.schedule)
    }

    /// A record does not count the draws that were passed over, so it stores the seed of its choice for a replay.
    fn draw(&self, index: u32, _late: u32, horizon: f64) -> Draw {
        let (fraction, mut rng) = self.stream.draw(index);
        let gate = Gate::new(Arc::clone(&self.balance), rng.random());
        let selection = Some(Selection::Seeded(seed::next_seed(&mut rng)));
        Draw { moment: self.schedule.moment(fraction, horizon), rng, selection, gate, later: vec![] }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::{
        config::Settings,
        fault::Fault,
        measurement::Measurement,
        sampling::{GroupBy, Leaders, OpenTrial},
    };

    #[test]
    fn a_leader_is_warm_at_each_stop_however_many_draws_are_passed_over() {
        let baseline = Measurement { seconds: 1.0, ..Measurement::default() };
        let schedule = Schedule::new(&Settings::default(), &baseline).unwrap();
        let seen = BTreeMap::from([(GroupBy::Function.group_of(&Fault::default()), 1)]);
        let balance = Arc::new(Balance::new(GroupBy::Function, seen, 100).unwrap());
        for trials in [1, 10, 200] {
            let open =
                Vec::from_iter((1..=trials).map(|it| OpenTrial::new(balanced((1, "s"), &schedule, &balance, it))));
            let stops = Leaders::new(&schedule, 8, 0.99).plan_stops(&open, 0.99);
            let times = Vec::from_iter(stops.iter().map(|stop| stop.draw.moment.position()).filter(|&time| time < 1.0));
            assert!(times.len() > 1 && times.windows(2).all(|pair| pair[1] - pair[0] >= 4e-3), "{times:?}");
            // A trial's answers count in the order of its draws, so none may be left out in between.
            let has = |trial, index| stops.iter().any(|stop| (stop.trial, stop.index) == (trial, index));
            assert!(stops.iter().all(|stop| stop.index == 0 || has(stop.trial, stop.index - 1)));
        }
    }
}
