//! Takes a batch of iterations to their moments: each in a run of its own, or many in one pass of a leader.
//!
//! An iteration's fault is that of its first draw at which something qualifies. Taking the first in time instead
//! would favour early moments.

use std::{collections::VecDeque, fs, iter, mem};

use anyhow::{Error, Result};
use rand::RngExt;

use super::{process::Execution, strike::Striker};
use crate::{
    disk::ensure_room,
    engine::{
        Draft, FailedControl,
        schedule::{DRAWS_BETWEEN_TIMINGS, MAX_DRAWS},
    },
    outcome::{Outcome, Verdict},
    seed::Stream,
    sys::{interrupt, tree::remove_tree},
};

/// How far moments reach past the recent runs' length. A late one costs a whole run alone, and little in a pass.
const MARGIN_ALONE: f64 = 0.05;
const MARGIN_IN_PASS: f64 = 0.3;
/// A pass with fewer stops has no unfaulted copy, which would cost too large a share of it.
const FEWEST_STOPS_TO_CONTROL: usize = 8;
/// A larger batch needs a further pass anyway, so its draws may miss more often.
const SMALL_BATCH: usize = 8;
/// In seconds. A leader restarts with cold caches, and until they are warm its loads draw too many of the stops.
const WARM_UP: f64 = 8e-3;
/// Seconds, on average. Stops that crowd fall on the same instruction.
const CLOSEST_STOPS: f64 = 0.2e-3;
const MOST_DRAWS_IN_PASS: usize = 200;

type Sink<'a> = &'a mut dyn FnMut(Draft) -> Result<()>;

enum Draw {
    /// After the program's end.
    Late,
    /// Nothing qualified.
    Empty,
    Struck(Box<Draft>),
}

/// An iteration that has no trial yet.
struct Wanted {
    iteration: u64,
    stream: Stream,
    spent: u32,
    late: u32,
    /// Its next draws, which the current pass makes in the order of their times.
    open: VecDeque<Option<Draw>>,
    is_done: bool,
}

impl Wanted {
    /// Takes the draws that have no unanswered one before them.
    fn settle(&mut self, done: Sink) -> Result<()> {
        while !self.is_done
            && let Some(Some(draw)) = self.open.pop_front_if(|draw| draw.is_some())
        {
            self.spent += 1;
            self.late += u32::from(matches!(draw, Draw::Late));
            let trial = match draw {
                Draw::Struck(trial) => *trial,
                _ if self.spent < MAX_DRAWS => continue,
                _ => Draft::new(self.iteration, Verdict::failed(format!("nothing qualified at {MAX_DRAWS} moments"))),
            };
            self.is_done = true;
            done(Draft { draws: self.spent, late_draws: self.late, ..trial })?;
        }
        Ok(())
    }

    fn still_needs(&self, draw: u32) -> bool {
        let mut earlier = self.open.iter().take(draw.saturating_sub(self.spent) as usize);
        !self.is_done && !earlier.any(|draw| matches!(draw, Some(Draw::Struck(_))))
    }
}

pub fn inject(striker: &Striker, iterations: &[u64], done: Sink) -> Result<()> {
    let wanted = |&iteration: &u64| {
        let stream = Stream::new(striker.plan.seed, striker.plan.section, iteration);
        Wanted { iteration, stream, spent: 0, late: 0, open: VecDeque::new(), is_done: false }
    };
    let mut batch: Vec<_> = iterations.iter().map(wanted).collect();
    while !batch.is_empty() && striker.tactics.checkpoints {
        let schedule = striker.plan.schedule;
        let span =
            if striker.counts_hits() { f64::INFINITY } else { schedule.horizon(MARGIN_IN_PASS) - schedule.start };
        let stops = ((span / WARM_UP) as usize).max(FEWEST_STOPS_TO_CONTROL);
        let next_moment = |wanted: &Wanted| wanted.stream.draw(wanted.spent).0;
        for mut share in spread(mem::take(&mut batch), stops, next_moment) {
            Pass::new(striker).run(&mut share, done)?;
            batch.extend(share.into_iter().filter(|wanted| !wanted.is_done));
        }
    }
    batch.iter_mut().try_for_each(|wanted| alone(striker, wanted, done))
}

/// Deals the items to passes of about `stops` each, in the order of their moments, so that neighbours part.
fn spread<T>(mut items: Vec<T>, stops: usize, moment: impl Fn(&T) -> f64) -> Vec<Vec<T>> {
    items.sort_by(|a, b| moment(a).total_cmp(&moment(b)));
    let count = (items.len() / stops).max(1);
    let mut passes: Vec<_> = iter::repeat_with(Vec::new).take(count).collect();
    for (index, item) in items.into_iter().enumerate() {
        passes[index % count].push(item);
    }
    passes
}

/// One run's trouble fails that run. An interrupt, a full disk or a failed control stops them all.
fn failure(striker: &Striker, wanted: &Wanted, error: Error) -> Result<Draw> {
    interrupt::check()?;
    ensure_room(&striker.job.scratch)?;
    // A control that was killed from outside shows nothing.
    if error.downcast_ref::<FailedControl>().is_some_and(|control| control.0.outcome != Outcome::Failed) {
        return Err(error);
    }
    Ok(Draw::Struck(Box::new(Draft::new(wanted.iteration, Verdict::failed(format!("{error:#}"))))))
}

fn alone(striker: &Striker, wanted: &mut Wanted, done: Sink) -> Result<()> {
    let mut unspoilt = None;
    while !wanted.is_done {
        let draw = draw_alone(striker, wanted, &mut unspoilt).or_else(|error| failure(striker, wanted, error))?;
        wanted.open = VecDeque::from([Some(draw)]);
        wanted.settle(done)?;
    }
    Ok(())
}

/// `unspoilt` is the run of the last draw, which serves again if this one is later.
fn draw_alone(striker: &Striker, wanted: &Wanted, unspoilt: &mut Option<Execution>) -> Result<Draw> {
    interrupt::check()?;
    let (fraction, mut rng) = wanted.stream.draw(wanted.spent);
    let goal = striker.goal(fraction, striker.plan.schedule.horizon(MARGIN_ALONE));
    let mut run = unspoilt.take().filter(|run| striker.position(run) <= goal).map_or_else(|| striker.start(), Ok)?;
    if !striker.reach(&mut run, goal)? {
        return Ok(Draw::Late);
    }
    let Some(aimed) = striker.choose(&mut run, &mut rng)? else {
        if (wanted.spent + 1).is_multiple_of(DRAWS_BETWEEN_TIMINGS) {
            striker.time_to_end(run)?;
        } else {
            *unspoilt = striker.can_choose_again().then_some(run);
        }
        return Ok(Draw::Empty);
    };
    let trial = striker.masked(wanted.iteration, &run, &aimed, striker.foresee(&run, &aimed)?);
    Ok(Draw::Struck(Box::new(striker.strike(run, &aimed, trial, None)?)))
}

/// One undisturbed run that is copied at each stop. It waits while a copy runs, so there is never more than one.
struct Pass<'a> {
    striker: &'a Striker<'a>,
    leader: Option<Execution>,
    has_ended: bool,
}

impl<'a> Pass<'a> {
    fn new(striker: &'a Striker<'a>) -> Self {
        Self { striker, leader: None, has_ended: false }
    }

    fn run(mut self, batch: &mut [Wanted], done: Sink) -> Result<()> {
        let striker = self.striker;
        let stops = self.plan_stops(batch);
        let mut control_at = (stops.len() >= FEWEST_STOPS_TO_CONTROL)
            .then(|| batch[0].stream.draw(u32::MAX).1.random_range(0..stops.len() * 2 / 3));
        for (index, &(goal, slot, draw)) in stops.iter().enumerate() {
            let wanted = &mut batch[slot];
            if !wanted.still_needs(draw) {
                continue;
            }
            let result = self.stop_at(goal, wanted, draw, control_at.take_if(|at| *at <= index).is_some());
            // A new leader makes the other stops. A new pass would lose this answer, and come to the same stop again.
            if result.is_err() {
                self.leader = None;
                self.has_ended = false;
            }
            let mut result = result.or_else(|error| failure(striker, wanted, error))?;
            if draw > wanted.spent {
                self.keep_output(&mut result, slot, draw)?;
            }
            wanted.open[(draw - wanted.spent) as usize] = Some(result);
            wanted.settle(done)?;
        }
        let _ = remove_tree(&striker.job.scratch.join("held"));
        if let Some(leader) = self.leader.filter(|_| batch.iter().all(|wanted| !wanted.is_done)) {
            // It is only a measurement, so its trouble costs no iteration.
            striker.time_to_end(leader).or_else(|_| interrupt::check())?;
        }
        Ok(())
    }

    /// A further pass costs a whole run, so an iteration whose draw is likely to miss makes its next ones too.
    fn plan_stops(&self, batch: &mut [Wanted]) -> Vec<(f64, usize, u32)> {
        let striker = self.striker;
        let schedule = self.striker.plan.schedule;
        let horizon = schedule.horizon(MARGIN_IN_PASS);
        let length = schedule.usual_length();
        let bearable_risk = if batch.len() > SMALL_BATCH { 0.45 } else { 0.15 };
        let chance_to_miss = |goal: f64| {
            let late = if striker.counts_hits() { 0.0 } else { ((goal / length - 0.94) / 0.1).clamp(0.0, 1.0) };
            late + (1.0 - late) * striker.tactics.share_of_empty_stops()
        };
        let room = if striker.counts_hits() { f64::INFINITY } else { (horizon - schedule.start) / CLOSEST_STOPS };
        let most_draws = ((room / batch.len() as f64) as usize).clamp(1, MOST_DRAWS_IN_PASS);
        let mut stops = vec![];
        for (slot, wanted) in batch.iter_mut().enumerate() {
            let mut risk = 1.0;
            let first = stops.len();
            for draw in (wanted.spent..).take(most_draws) {
                let goal = striker.goal(wanted.stream.draw(draw).0, horizon);
                stops.push((goal, slot, draw));
                risk *= chance_to_miss(goal);
                if risk < bearable_risk {
                    break;
                }
            }
            wanted.open = iter::repeat_with(|| None).take(stops.len() - first).collect();
        }
        stops.sort_by(|a, b| a.0.total_cmp(&b.0));
        stops
    }

    fn stop_at(&mut self, goal: f64, wanted: &Wanted, draw: u32, control: bool) -> Result<Draw> {
        interrupt::check()?;
        let striker = self.striker;
        if self.has_ended {
            return Ok(Draw::Late);
        }
        let mut leader = self.leader.take().map_or_else(|| striker.start(), Ok)?;
        if !striker.reach(&mut leader, goal)? {
            // It has waited longest of all, so it is the best control for whatever grows with the wait.
            self.has_ended = true;
            striker.plan.schedule.observe(Outcome::Masked, striker.control(leader)??);
            return Ok(Draw::Late);
        }
        if control && let Ok(copy) = striker.copy(&mut leader) {
            striker.control(copy)??;
            leader.reclaim_pages()?;
        }
        self.leader = Some(leader);
        let result = self.strike_here(wanted, draw)?;
        striker.tactics.count_stop(matches!(result, Draw::Empty));
        Ok(result)
    }

    fn strike_here(&mut self, wanted: &Wanted, draw: u32) -> Result<Draw> {
        let striker = self.striker;
        let mut rng = wanted.stream.draw(draw).1;
        // Choosing an operand runs an instruction, so it is done on the copy.
        let mut copy = if striker.can_choose_again() { None } else { self.copy_or_leader() };
        let Some(run) = copy.as_mut().or(self.leader.as_mut()) else { return Ok(Draw::Late) };
        let mut result = Draw::Empty;
        if let Some(aimed) = striker.choose(run, &mut rng)? {
            let mut trial = striker.masked(wanted.iteration, run, &aimed, striker.foresee(run, &aimed)?);
            if (trial.shortcut.is_none() || striker.tactics.audit)
                && let Some(copy) = copy.take().or_else(|| self.copy_or_leader())
            {
                trial = striker.strike(copy, &aimed, trial, self.leader.as_ref())?;
            }
            result = Draw::Struck(Box::new(trial));
        }
        drop(copy);
        self.leader.as_mut().map_or(Ok(()), Execution::reclaim_pages)?;
        Ok(result)
    }

    /// Where the leader cannot be copied it takes the fault itself: choosing anew would favour faults that need no run.
    fn copy_or_leader(&mut self) -> Option<Execution> {
        self.striker.copy(self.leader.as_mut()?).ok().or_else(|| self.leader.take())
    }

    /// This trial waits for an earlier draw, and the next copy would replace its output.
    fn keep_output(&self, draw: &mut Draw, slot: usize, index: u32) -> Result<()> {
        let Draw::Struck(trial) = draw else { return Ok(()) };
        let folder = self.striker.job.scratch.join(format!("held/{slot}-{index}"));
        for (number, (_, output)) in trial.verdict.wrong_outputs.iter_mut().enumerate() {
            let kept = folder.join(number.to_string());
            fs::create_dir_all(&folder)?;
            fs::copy(&output, &kept)?;
            *output = kept;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_batch_does_not_crowd_a_leaders_stops() {
        let moments: Vec<_> = (1..=500).map(|iteration| Stream::new(1, "s", iteration).draw(0).0).collect();
        let passes = spread(moments, 25, |&moment| moment);
        assert_eq!(passes.iter().map(Vec::len).collect::<Vec<_>>(), [25; 20]);
        assert!(passes.iter().flat_map(|pass| pass.windows(2)).all(|pair| pair[1] - pair[0] > 0.25 / 25.0));
        assert_eq!(spread(vec![0.7, 0.2], 25, |&moment| moment), [[0.2, 0.7]]);
    }
}
