//! Before the first trial: whether checkpoints of the first window pay, and end as they should.
//!
//! A whole run costs as much as many of them, so every test here is made on one.

use anyhow::Result;

use super::{
    batch::FEWEST_STOPS,
    checkpoint_test::{MOST_COST, busy_seconds, own_trouble},
    clock_test,
    policy::{Refusal, Waits},
    runner::Runner,
    setup::Survey,
    window_start::WindowStart,
};
use crate::{engine::clock::cpu_seconds, sampling::stops_of_a_leader};

/// Filling the caches again takes up to a millisecond, which matters only in windows under so many seconds in all.
const SHORT_WINDOWS: f64 = 0.01;
/// The quickest of so many checkpoints may take this share longer over those than the baseline.
const BEARABLE_SLOWNESS: (u32, f64) = (5, 0.15);

pub struct Tested {
    pub start: WindowStart,
    pub waits: Waits,
    /// What it takes to make one.
    pub seconds: f64,
    /// A leader's checkpoints would be no better.
    pub refusal: Option<Refusal>,
}

/// `None` if they do not, for whatever reason. The test of a leader's checkpoints then names that.
pub fn try_checkpoints(runner: Runner) -> Result<Option<Tested>> {
    if runner.policy.checkpoints.is_err() || !is_start_the_greater_cost(runner) {
        return Ok(None);
    }
    test(runner).or_else(|error| own_trouble(error).map(|_| None))
}

/// Whether the way from the first window to a moment costs less than a stop's share of a leader's way to that window.
fn is_start_the_greater_cost(runner: Runner) -> bool {
    let schedule = runner.plan.schedule;
    let Survey { before_windows, between_windows, .. } = *runner.spawner.setup.survey();
    let to_moment = between_windows / 2.0 + schedule.start.midpoint(schedule.end);
    // Late draws take further leaders, which have fewer stops.
    let share = 2.0 * before_windows / stops_of_a_leader(schedule, FEWEST_STOPS) as f64;
    !schedule.counts_hits() && to_moment < share
}

fn test(runner: Runner) -> Result<Option<Tested>> {
    let Runner { spawner, plan, .. } = runner;
    // That test takes whole runs, and a job has files for only one at a time.
    let has_success = spawner.setup.settings.success.is_set();
    if has_success && clock_test::try_jumps(spawner, plan, None)?.is_err() {
        return Ok(None);
    }
    let Some(mut start) = WindowStart::reach(runner)? else { return Ok(None) };
    start.rehearse(runner)?;
    let before = busy_seconds(&start.run);
    let copy = start.checkpoint(runner)?;
    let seconds =
        busy_seconds(&start.run) - before + copy.tasks.processes().into_iter().filter_map(cpu_seconds).sum::<f64>();
    drop(copy);
    if seconds >= MOST_COST * start.run.windows.first_opening {
        return Ok(None);
    }
    let waits = match has_success {
        true => Ok(Waits::Anywhere),
        false => clock_test::try_jumps(spawner, plan, Some(&mut || start.checkpoint(runner)))?,
    };
    let Ok(waits) = waits else { return Ok(None) };
    let refusal = slowness(runner, &mut start)?.map(Refusal::ColdCaches);
    Ok(Some(Tested { start, waits, seconds, refusal }))
}

/// By how much a checkpoint is slower in short windows, if that is too much.
fn slowness(runner: Runner, start: &mut WindowStart) -> Result<Option<f64>> {
    let (usual, schedule) = (runner.plan.baseline.time(), runner.plan.schedule);
    // No stop is exact in those that are briefer still, and a doubt says so.
    let are_brief = runner.spawner.setup.survey().window_doubts.are_brief;
    if usual >= SHORT_WINDOWS || are_brief || schedule.start == schedule.end {
        return Ok(None);
    }
    let mut least = f64::INFINITY;
    for _ in 0..BEARABLE_SLOWNESS.0 {
        least = least.min(runner.control(start.checkpoint(runner)?)??.time / usual - 1.0);
        if least <= BEARABLE_SLOWNESS.1 {
            return Ok(None);
        }
    }
    Ok(Some(least))
}
