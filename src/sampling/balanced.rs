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
