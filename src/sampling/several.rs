//! Runs with several faults, each at a moment that is drawn by itself.
//!
//! A run that has one fault cannot go back to draw again for the next, and dropping it would favour the runs that crash
//! before their second moment. So an undisturbed run first shows at which of the drawn moments something qualifies.

use anyhow::{Result, ensure};
use rand::RngExt;

use super::{
    later_faults::{self, MOST_MOVES},
    moment::Moment,
    random,
    schedule::Schedule,
    specification::{Draw, PlannedFault, Specification},
};
use crate::{
    doubt::Doubt,
    fault::{Fault, Selection},
    outcome::Outcome,
    seed::{self, Stream},
    trial::Trial,
};

/// How far moments reach past the recent runs' length.
const MARGIN: f64 = 0.3;
/// For one trial in one undisturbed run, beyond those that it lacks.
const MOST_SPARE_DRAWS: u32 = 200;
/// For a run that is shorter than the one that showed its moments.
const SHORTENING: f64 = 0.03;
/// What a stop may add to a run's clock.
const STOP_SECONDS: f64 = 30e-6;

/// What an undisturbed run shows at a moment.
#[derive(Debug, Clone, PartialEq)]
pub enum Sight {
    Late,
    Empty,
    /// With the fault that would be chosen, if that could be seen.
    Qualifies(Option<Box<Fault>>),
}

/// Takes one undisturbed run through these moments, which ascend.
pub type Look<'a> = &'a mut dyn FnMut(&[PlannedFault]) -> Result<Vec<Sight>>;

struct Several<'a> {
    schedule: &'a Schedule,
    iteration: u64,
    stream: Stream,
    faults: Vec<PlannedFault>,
    draws: u32,
    /// The draws up to the first that qualified, and the late ones among them.
    first_draws: (u32, u32),
}

pub fn several<'a>(
    (seed, section): (u64, &str),
    schedule: &'a Schedule,
    count: u32,
    iterations: impl IntoIterator<Item = u64>,
    look: Look,
) -> Result<Vec<Box<dyn Specification + 'a>>> {
    let begin = |iteration| {
        let stream = Stream::new(seed, section, iteration);
        Several { schedule, iteration, stream, faults: vec![], draws: 0, first_draws: (0, 0) }
    };
    let mut trials = Vec::from_iter(iterations.into_iter().map(begin));
    while trials.iter().any(|trial| trial.faults.len() < count as usize) {
        let horizon = schedule.horizon(MARGIN);
        let drawn = trials
            .iter()
            .enumerate()
            .flat_map(|(place, trial)| trial.next_draws(count, horizon).map(move |fault| (place, fault)));
        let drawn = Vec::from_iter(drawn);
        let sights = in_order(&drawn, schedule, look)?;
        for ((place, fault), sight) in drawn.into_iter().zip(sights) {
            trials[place].take(count, fault, sight)?;
        }
    }
    let finish = |mut trial: Several<'a>| {
        trial.faults.sort_by(|a, b| a.moment.position().total_cmp(&b.moment.position()));
        Box::new(trial) as Box<dyn Specification>
    };
    Ok(trials.into_iter().map(finish).collect())
}

/// With only one hit to draw there is no choice, and so nothing to look for.
fn in_order(drawn: &[(usize, PlannedFault)], schedule: &Schedule, look: Look) -> Result<Vec<Sight>> {
    let mut sights = vec![Sight::Qualifies(None); drawn.len()];
    if schedule.hits_to_draw() != Some(1) {
        let mut order = Vec::from_iter(0..drawn.len());
        order.sort_by(|&a, &b| drawn[a].1.moment.position().total_cmp(&drawn[b].1.moment.position()));
        let seen = look(&Vec::from_iter(order.iter().map(|&at| drawn[at].1)))?;
        order.into_iter().zip(seen).for_each(|(at, sight)| sights[at] = sight);
    }
    // The run that looked has then outlived any that takes the faults.
    let length = schedule.usual_length();
    if !schedule.counts_hits() && drawn.len() as f64 * STOP_SECONDS > SHORTENING * length {
        let late = sights.iter_mut().zip(drawn).filter(|(_, (_, fault))| fault.moment.position() > length);
        late.for_each(|(sight, _)| *sight = Sight::Late);
    }
    Ok(sights)
}

impl Several<'_> {
    /// More of them where many have missed.
    fn next_draws(&self, count: u32, horizon: f64) -> impl Iterator<Item = PlannedFault> {
        let lacking = count - self.faults.len() as u32;
        let spare = (2 * (self.draws - self.faults.len() as u32) + 1).min(MOST_SPARE_DRAWS);
        let wanted = if lacking > 0 { lacking + lacking / 2 + spare } else { 0 };
        (self.draws..self.draws + wanted).map(move |index| {
            let (fraction, mut rng) = self.stream.draw(index);
            let selection = Selection::Seeded(seed::next_seed(&mut rng));
            PlannedFault { moment: self.schedule.moment(fraction, horizon), selection, pass: None }
        })
    }

    /// In the order of the draws, so that the first to qualify count wherever they lie.
    fn take(&mut self, count: u32, fault: PlannedFault, sight: Sight) -> Result<()> {
        if self.faults.len() == count as usize {
            return Ok(());
        }
        self.draws += 1;
        if self.faults.is_empty() {
            self.first_draws = (self.draws, self.first_draws.1 + u32::from(sight == Sight::Late));
        }
        self.faults.extend(matches!(sight, Sight::Qualifies(_)).then_some(fault));
        ensure!(
            self.draws <= 2 * count * random::most_draws(self.schedule),
            "too few of {} moments qualified for {count} faults; widen the filters or the window, or use injectAt",
            self.draws
        );
        Ok(())
    }
}

impl Specification for Several<'_> {
    fn iteration(&self) -> u64 {
        self.iteration
    }

    fn most_draws(&self) -> u32 {
        random::most_draws(self.schedule).min(MOST_MOVES)
    }

    /// No two runs are at the same instruction at the same time, so the first moment may have to move a little.
    fn draw(&self, index: u32, late: u32, _horizon: f64) -> Draw {
        let mut rng = self.stream.draw(u32::MAX - index).1;
        let start = self.schedule.start;
        let scale = 1.0 / (1.0 + SHORTENING * f64::from(late).sqrt());
        let moved = |fault: &PlannedFault, shift: f64| match fault.moment {
            Moment::Time(seconds) => {
                let seconds = self.schedule.within_window(start + (seconds - start) * scale + shift);
                PlannedFault { moment: Moment::Time(seconds), ..*fault }
            }
            Moment::Hit(_) => *fault,
        };
        let mut first = moved(&self.faults[0], 0.0);
        if index > 0 {
            first = moved(&self.faults[0], rng.random_range(-1.0..1.0) * later_faults::reach(index));
            first.selection = Selection::Seeded(seed::next_seed(&mut rng));
        }
        Draw::of_planned(first, &Vec::from_iter(self.faults[1..].iter().map(|fault| moved(fault, 0.0))), rng)
    }

    fn review(&self, trial: &mut Trial) {
        (trial.draws, trial.late_draws) = self.first_draws;
        let finding = &mut trial.finding;
        if finding.verdict.outcome == Outcome::Masked && finding.injections.len() < self.faults.len() {
            let text = "the run was masked but ended before all its faults were delivered, as one does that is quicker \
                        than usual; set endSignal, or use injectAt";
            finding.doubts.push(Doubt::new("fewer-faults", text));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{config::Settings, measurement::Measurement};

    #[test]
    fn each_fault_is_uniform_over_the_moments_that_qualify() {
        let baseline = Measurement { seconds: 1.0, hits: Some(10), ..Measurement::default() };
        let schedule = Schedule::new(&Settings::default(), &baseline).unwrap();
        let sight = |fault: &PlannedFault| match fault.moment {
            Moment::Hit(2 | 9) => Sight::Qualifies(None),
            _ => Sight::Empty,
        };
        let trials = several((1, "s"), &schedule, 2, 1..=4000, &mut |faults| Ok(faults.iter().map(sight).collect()));
        let hits = |draw: Draw| (draw.moment.hit().unwrap(), draw.later[0].moment.hit().unwrap());
        let pairs = Vec::from_iter(trials.unwrap().iter().map(|trial| hits(trial.draw(0, 0, 1.0))));
        for (pair, share) in [((2, 2), 900..1100), ((2, 9), 1880..2120), ((9, 9), 900..1100), ((9, 2), 0..1)] {
            assert!(share.contains(&pairs.iter().filter(|&&drawn| drawn == pair).count()), "{pair:?}");
        }
    }
}
