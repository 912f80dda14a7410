//! Draws again until something qualifies.
//!
//! A leader answers a trial's draws in the order of their moments. Taking the first fault in that order would favour
//! early moments, so an answer counts only once all the draws before it are answered.

use std::{collections::BTreeMap, rc::Rc};

use anyhow::Result;

use super::{
    gate::Gate,
    specification::{Draw, Specification},
};
use crate::{
    fault::Fault,
    outcome::Verdict,
    site::OutOfSight,
    trial::{Finding, Trial},
};

/// If runs have become slower, what qualifies may lie past the horizon.
const DRAWS_BETWEEN_TIMINGS: u32 = 32;
/// A late draw has looked at nothing, so it is free, up to this many for each of the others.
const FREE_LATE_DRAWS: u32 = 3;

/// What became of a draw.
pub enum Answer {
    /// The program ended before its moment.
    Late,
    /// Nothing qualified.
    Empty,
    /// Its gate did not keep what was chosen. The trial begins anew with the next draw.
    PassedOver,
    Found(Box<Finding>),
}

/// An answer without a finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Miss {
    Late,
    Empty,
    PassedOver,
}

/// Outlasts a trial that is cut short. Each miss has the index of its draw.
pub trait MissLog {
    fn of(&self, iteration: u64) -> Vec<(u32, Miss)>;
    fn note(&self, iteration: u64, draw: u32, miss: Miss);
}

impl From<Miss> for Answer {
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::Late => Self::Late,
            Miss::Empty => Self::Empty,
            Miss::PassedOver => Self::PassedOver,
        }
    }
}

impl Answer {
    fn miss(&self) -> Option<Miss> {
        match self {
            Self::Late => Some(Miss::Late),
            Self::Empty => Some(Miss::Empty),
            Self::PassedOver => Some(Miss::PassedOver),
            Self::Found(_) => None,
        }
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self::Found(Box::new(Finding::new(Verdict::failed(reason), vec![])))
    }

    /// The choice that is to be delivered, or else the draw's answer.
    pub fn unless_kept<T>(choice: Result<Option<T>>, gate: &Gate, fault: fn(&T) -> &Fault) -> Result<Result<T, Self>> {
        match choice {
            Ok(None) => Ok(Err(Self::Empty)),
            Ok(Some(choice)) if gate.keeps(Some(fault(&choice))) => Ok(Ok(choice)),
            Err(error) if !error.is::<OutOfSight>() || gate.keeps(None) => Err(error),
            _ => Ok(Err(Self::PassedOver)),
        }
    }
}

/// A trial, until it has its finding.
pub struct OpenTrial<'a> {
    specification: Rc<dyn Specification + 'a>,
    /// How many draws are answered, from the first on.
    settled: u32,
    /// How many of them led up to a choice that was passed over. They count in no limit and no record.
    forgotten: u32,
    /// Of the others.
    late: u32,
    /// The answers that wait for earlier ones.
    waiting: BTreeMap<u32, Answer>,
    is_closed: bool,
    log: Option<&'a dyn MissLog>,
}

impl<'a> OpenTrial<'a> {
    pub fn new(specification: impl Into<Rc<dyn Specification + 'a>>) -> Self {
        let specification = specification.into();
        Self { specification, settled: 0, forgotten: 0, late: 0, waiting: BTreeMap::new(), is_closed: false, log: None }
    }

    /// Goes on from the misses in the log, and adds its further ones.
    pub fn with_log(mut self, log: Option<&'a dyn MissLog>) -> Self {
        for (draw, miss) in log.map(|log| log.of(self.iteration())).unwrap_or_default() {
            // Only the log of a damaged campaign closes a trial, or answers a draw twice.
            if self.needs(draw) && self.settle(draw, miss.into()).is_some() {
                return Self { log, ..Self::new(self.specification) };
            }
        }
        Self { log, ..self }
    }

    /// The same trial, with no answers but those in its log.
    pub fn anew(&self) -> Self {
        Self::new(Rc::clone(&self.specification)).with_log(self.log)
    }

    pub fn iteration(&self) -> u64 {
        self.specification.iteration()
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub(super) fn may_crowd(&self) -> bool {
        self.specification.may_crowd()
    }

    /// Of the first draw that has no answer.
    pub fn next_index(&self) -> u32 {
        self.settled
    }

    fn draws(&self) -> u32 {
        self.settled - self.forgotten
    }

    pub fn draws_left(&self) -> u32 {
        let most = self.specification.most_draws();
        most.saturating_sub(self.draws() - self.late.min(most.saturating_mul(FREE_LATE_DRAWS)))
    }

    pub fn draw(&self, index: u32, horizon: f64) -> Draw {
        self.specification.draw(index, self.late, horizon)
    }

    /// False once it has an answer, or an earlier draw has found a fault.
    pub fn needs(&self, index: u32) -> bool {
        !self.is_closed
            && index >= self.settled
            && !self.waiting.contains_key(&index)
            && !self.waiting.range(..index).any(|(_, answer)| matches!(answer, Answer::Found(_)))
    }

    /// After an empty draw: whether its run should go on to its end, so that the schedule learns its length.
    pub fn wants_timing(&self) -> bool {
        self.settled.is_multiple_of(DRAWS_BETWEEN_TIMINGS)
    }

    /// Gives the trial, once, when this answer closes it.
    pub fn answer(&mut self, index: u32, answer: Answer) -> Option<Trial> {
        let miss = answer.miss();
        let closed = self.settle(index, answer);
        if let (None, Some(log), Some(miss)) = (&closed, self.log, miss) {
            log.note(self.iteration(), index, miss);
        }
        closed
    }

    fn settle(&mut self, index: u32, answer: Answer) -> Option<Trial> {
        self.waiting.insert(index, answer);
        while !self.is_closed
            && let Some(answer) = self.waiting.remove(&self.settled)
        {
            self.settled += 1;
            self.late += u32::from(matches!(answer, Answer::Late));
            let finding = match answer {
                Answer::Found(finding) => *finding,
                Answer::Late | Answer::Empty if self.draws_left() > 0 => continue,
                Answer::Late | Answer::Empty if self.draw(self.settled - 1, f64::INFINITY).gate.keeps(None) => {
                    let reason = format!(
                        "nothing qualified in {} draws; widen the filters or the window, choose another injectAt or \
                         injectHit, or use carolfi sweep for functions that run briefly",
                        self.draws()
                    );
                    Finding::new(Verdict::failed(reason), vec![])
                }
                _ => {
                    (self.forgotten, self.late) = (self.settled, 0);
                    continue;
                }
            };
            self.is_closed = true;
            let iteration = self.specification.iteration();
            let weight = self.specification.weight(&finding);
            let mut trial = Trial { iteration, weight, draws: self.draws(), late_draws: self.late, finding };
            self.specification.review(&mut trial);
            return Some(trial);
        }
        None
    }

    pub fn answer_next(&mut self, answer: Answer) -> Option<Trial> {
        self.answer(self.settled, answer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        config::Settings,
        measurement::Measurement,
        outcome::Outcome,
        sampling::{Schedule, random},
    };

    fn schedule(hits: Option<u64>, inject_hit: Option<u64>) -> Schedule {
        let settings = Settings { inject_hit, ..Settings::default() };
        Schedule::new(&settings, &Measurement { seconds: 1.0, hits, ..Measurement::default() }).unwrap()
    }

    fn found(outcome: Outcome) -> Answer {
        Answer::Found(Box::new(Finding::new(Verdict::new(outcome), vec![])))
    }

    #[test]
    fn the_first_draw_that_qualifies_counts_whatever_the_order_of_the_answers() {
        let schedule = schedule(None, None);
        let mut open = OpenTrial::new(random(1, "s", &schedule, 7));
        assert!(open.answer(3, found(Outcome::Crash)).is_none());
        assert!(open.needs(2) && !open.needs(4));
        assert!(open.answer(2, found(Outcome::Sdc)).is_none());
        assert!(open.answer(0, Answer::Late).is_none());
        let trial = open.answer(1, Answer::Empty).unwrap();
        assert_eq!((trial.iteration, trial.draws, trial.late_draws), (7, 3, 1));
        assert_eq!(trial.finding.verdict.outcome, Outcome::Sdc);
        assert!(open.is_closed() && open.answer(4, Answer::Empty).is_none());
    }

    #[test]
    fn a_trial_at_which_nothing_qualifies_fails_sooner_where_there_are_few_moments() {
        for (hits, inject_hit, draws) in [(None, None, 2000), (Some(3), None, 60), (Some(900), Some(5), 20)] {
            let schedule = schedule(hits, inject_hit);
            let mut open = OpenTrial::new(random(1, "s", &schedule, 1));
            let trial = (0..5000).find_map(|_| open.answer_next(Answer::Empty)).unwrap();
            assert_eq!((trial.draws, trial.finding.verdict.outcome), (draws, Outcome::Failed));
            let mut open = open.anew();
            assert_eq!((0..9000).find_map(|_| open.answer_next(Answer::Late)).unwrap().draws, 4 * draws);
        }
    }
}
