//! The plain random sample: moments are uniform over the window, or over the hits of `injectAt`.

use super::{
    gate::Gate,
    schedule::Schedule,
    specification::{Draw, Specification},
};
use crate::seed::Stream;

const MOST_DRAWS: u64 = 2000;
/// Where there are few moments: so many draws for each miss the only one that qualifies once in 500 million trials.
const DRAWS_FOR_EACH_HIT: u64 = 20;

struct Random<'a> {
    iteration: u64,
    stream: Stream,
    schedule: &'a Schedule,
}

pub fn random<'a>(seed: u64, section: &str, schedule: &'a Schedule, iteration: u64) -> Box<dyn Specification + 'a> {
    Box::new(Random { iteration, stream: Stream::new(seed, section, iteration), schedule })
}

/// For one fault.
pub(super) fn most_draws(schedule: &Schedule) -> u32 {
    let for_hits = schedule.hits_to_draw().map(|hits| hits.saturating_mul(DRAWS_FOR_EACH_HIT));
    for_hits.unwrap_or(MOST_DRAWS).min(MOST_DRAWS) as u32
}

impl Specification for Random<'_> {
    fn iteration(&self) -> u64 {
        self.iteration
    }

    fn most_draws(&self) -> u32 {
        most_draws(self.schedule)
    }

    fn draw(&self, index: u32, _late: u32, horizon: f64) -> Draw {
        let (fraction, rng) = self.stream.draw(index);
        Draw {
            moment: self.schedule.moment(fraction, horizon),
            rng,
            selection: None,
            gate: Gate::default(),
            later: vec![],
        }
    }
}
