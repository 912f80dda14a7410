//! Takes a batch of trials to their moments: each on runs of its own, or many on the checkpoints of one leader.

use std::{
    mem,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::{Error, Result};

use super::{leader::Leader, runner::Runner, trial};
use crate::{
    disk::ensure_room,
    engine::{
        FailedControl, OutsideTrouble, Sink,
        trouble::{once_more_if_gone, until_untouched},
    },
    outcome::Outcome,
    sampling::{Answer, Draw, Leaders, OpenTrial, PlannedStop},
    sys::{interrupt, tree::remove_tree},
    workspace::with_restarts,
};

/// How far moments reach past the recent runs' length, where a late one costs a whole run.
const MARGIN_ALONE: f64 = 0.05;
/// A leader with fewer stops would cost too much for each.
pub const FEWEST_STOPS: usize = 8;
/// No later run counts until they are closed.
const MOST_LEFT_OPEN: usize = 500;

/// How often nothing qualified or was kept at a leader's stop, over all workers.
#[derive(Default)]
pub struct EmptyStops {
    of_all: EmptyCount,
    /// Of those that came next after a fault. Its share is the smaller where faults gather in one phase of a run.
    after_faults: EmptyCount,
}

#[derive(Default)]
struct EmptyCount {
    all: AtomicU64,
    empty: AtomicU64,
}

impl EmptyCount {
    fn count(&self, answer: &Answer) {
        self.all.fetch_add((!matches!(answer, Answer::Late)).into(), Relaxed);
        self.empty.fetch_add(matches!(answer, Answer::Empty | Answer::PassedOver).into(), Relaxed);
    }

    fn share(&self) -> f64 {
        self.empty.load(Relaxed) as f64 / (self.all.load(Relaxed) + 1) as f64
    }
}

pub fn inject(
    runner: Runner,
    open: &mut Vec<OpenTrial>,
    is_last: bool,
    empty_stops: &EmptyStops,
    done: Sink,
) -> Result<()> {
    let starts = open.len().div_ceil(runner.policy.trials_of_a_start).max(1);
    let each = open.len().div_ceil(starts).max(1);
    open.chunks_mut(each).try_for_each(|trials| each_alone(runner, trials, done))?;
    open.retain(|trial| !trial.is_closed());
    while !open.is_empty() {
        let leaders = Leaders::new(runner.plan.schedule, FEWEST_STOPS, empty_stops.after_faults.share());
        for mut share in leaders.split(mem::take(open)) {
            let stops = leaders.plan_stops(&share, empty_stops.of_all.share());
            with_one_leader(runner, &mut share, stops, empty_stops, done)?;
            open.extend(share.into_iter().filter(|trial| !trial.is_closed()));
        }
        // A leader for these few alone would cost as much as a full one.
        if !is_last && open.len() < leaders.trials_each(open).min(MOST_LEFT_OPEN) {
            break;
        }
    }
    Ok(())
}

/// With checkpoints of a window, they all share one start.
fn each_alone(runner: Runner, trials: &mut [OpenTrial], done: Sink) -> Result<()> {
    let mut leader = Leader::new(runner);
    let (mut runs, mut masked) = (0.0, 0.0);
    for trial in trials {
        alone(runner, &mut leader, trial, &mut |trial| {
            runs += 1.0;
            masked += f64::from(trial.finding.verdict.outcome == Outcome::Masked);
            done(trial)
        })?;
    }
    if leader.starts_at_window() && runs > 0.0 {
        runner.spawner.setup.survey().window_doubts.starts.push((runs, masked));
    }
    Ok(())
}

/// The run of an empty draw serves again if the next moment is later. Where a leader has checkpoints for many trials, it
/// leaves the trial open.
fn alone<'a>(runner: Runner<'a>, leader: &mut Leader<'a>, trial: &mut OpenTrial, done: Sink) -> Result<()> {
    while !leader.forks() {
        let draw = trial.draw(trial.next_index(), runner.plan.schedule.horizon(MARGIN_ALONE));
        let answer = answer_draw(runner, leader, &draw)?;
        let was_empty = matches!(answer, Answer::Empty);
        if let Some(trial) = trial.answer_next(answer) {
            leader.end_run();
            return done(trial);
        }
        if was_empty && trial.wants_timing() {
            time_to_end(leader)?;
        }
    }
    Ok(())
}

fn with_one_leader(
    runner: Runner,
    batch: &mut [OpenTrial],
    stops: Vec<PlannedStop>,
    empty_stops: &EmptyStops,
    done: Sink,
) -> Result<()> {
    let held = runner.spawner.scratch.join("held");
    let mut leader = Leader::new(runner);
    let mut has_just_found = false;
    for (number, PlannedStop { trial, index, draw }) in stops.into_iter().enumerate() {
        let trial = &mut batch[trial];
        if !trial.needs(index) {
            continue;
        }
        let mut is_repeat = false;
        // Only this draw is made again. Asking the earlier ones anew would give early moments a second chance.
        let mut answer = until_untouched(|| {
            if mem::replace(&mut is_repeat, true) {
                leader = Leader::new(runner);
            }
            answer_draw(runner, &mut leader, &draw)
        })?;
        empty_stops.of_all.count(&answer);
        if mem::replace(&mut has_just_found, matches!(answer, Answer::Found(_))) {
            empty_stops.after_faults.count(&answer);
        }
        // The next checkpoint would replace its outputs while it waits for an earlier draw.
        if index > trial.next_index()
            && let Answer::Found(finding) = &mut answer
        {
            trial::keep_outputs(finding, &held.join(number.to_string()))?;
        }
        trial.answer(index, answer).map_or(Ok(()), &mut *done)?;
    }
    let _ = remove_tree(&held);
    let needs_length = runner.plan.schedule.reaches_the_end() || !batch.iter().any(OpenTrial::is_closed);
    if needs_length { time_to_end(&mut leader) } else { Ok(()) }
}

/// After a run's trouble, a new leader makes the other stops. Starting the batch again would come to the same stop.
fn answer_draw<'a>(runner: Runner<'a>, leader: &mut Leader<'a>, draw: &Draw) -> Result<Answer> {
    interrupt::check()?;
    let mut is_repeat = false;
    let mut attempt = || {
        if mem::replace(&mut is_repeat, true) {
            *leader = Leader::new(runner);
        }
        let answer = trial::try_draw(runner, leader, draw)?;
        leader.discard_checkpoint().map(|()| answer)
    };
    once_more_if_gone(|| with_restarts(&mut attempt)).or_else(|error| {
        mem::replace(leader, Leader::new(runner)).rule_out_outside_trouble()?;
        failure(runner, error)
    })
}

/// One run's trouble fails that trial. An interrupt, a full disk, a failed control or trouble from outside stops them all.
fn failure(runner: Runner, error: Error) -> Result<Answer> {
    interrupt::check()?;
    ensure_room(&runner.spawner.scratch)?;
    if error.is::<OutsideTrouble>() {
        return Err(error);
    }
    // A control that was killed from outside shows nothing.
    if error.downcast_ref::<FailedControl>().is_some_and(|control| control.0.outcome != Outcome::Failed) {
        return Err(error);
    }
    Ok(Answer::failed(format!("{error:#}")))
}

/// It is only a measurement, so its trouble costs no trial.
fn time_to_end(leader: &mut Leader) -> Result<()> {
    Ok(leader.time_to_end().or_else(|_| interrupt::check())?)
}
