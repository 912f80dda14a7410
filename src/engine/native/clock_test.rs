//! Finds out whether a program minds that its clocks jump.
//!
//! A leader waits for its checkpoints, so it sees minutes pass in a run of a second. A program with a time limit of its
//! own would then fail with no fault to blame. One that works until a certain time would give the right output, but
//! that work would lose its share of the moments.

use anyhow::Result;

use super::{
    golden,
    policy::{Refusal, Waits},
    process::{FastClocks, Hazard, Run},
    spawner::Spawner,
};
use crate::engine::Plan;

/// A leader waits for at most so many runs.
const MOST_CHECKPOINTS: u64 = 500;
/// In seconds. The gains of all readings must still fit a time.
const LONGEST_JUMP: f64 = 1e6;

/// Two runs must end as the baseline did, and read their clocks equally often. In one, every reading jumps.
/// Where those are checkpoints of a window, which `at_window` makes, the program need bear only one jump there.
pub fn try_jumps(
    spawner: &Spawner,
    plan: &Plan,
    mut at_window: Option<&mut dyn FnMut() -> Result<Run>>,
) -> Result<Result<Waits, Refusal>> {
    let is_sweep = spawner.setup.settings.is_sweep;
    // The way to a success may read a clock once more. A sweep's checkpoints are dropped there, but a timed stop cannot
    // be made again in a run that has not waited.
    let needs_no_readings = !is_sweep && spawner.setup.settings.success.is_set();
    // A leader waits nowhere before a sweep's first hit, or the first window.
    let starts_late = is_sweep || (plan.baseline.seconds_in_window.is_some() && !needs_no_readings);
    let may_jump_once = at_window.is_some();
    let mut run = |clocks| {
        let (result, readings) = match &mut at_window {
            Some(checkpoint) => golden::finish_with_trapped_clocks(spawner, checkpoint()?, clocks),
            None if starts_late => {
                golden::finish_with_trapped_clocks(spawner, golden::at_first_stop(spawner, plan)?, clocks)
            }
            None => golden::with_trapped_clocks(spawner, plan, clocks),
        }?;
        anyhow::Ok((plan.judge.verdict(&result)?, readings))
    };
    if spawner.setup.survey().clock_readings.is_some_and(|readings| readings <= u64::from(!needs_no_readings)) {
        return Ok(Ok(Waits::Anywhere));
    }
    let usual = match run(FastClocks::gaining(0))? {
        (verdict, _) if !verdict.is_as_baseline() => return Ok(Err(Refusal::UntestableClock(verdict.name()))),
        (_, 1..) if needs_no_readings => return Ok(Err(Refusal::Hazard(Hazard::Clock))),
        (_, readings) if readings <= u64::from(!starts_late) => return Ok(Ok(Waits::Anywhere)),
        (_, readings) => readings,
    };
    let longest_wait = match is_sweep {
        true => LONGEST_JUMP,
        false => plan.injections.min(MOST_CHECKPOINTS) as f64 * plan.baseline.seconds,
    };
    let jump = longest_wait.min(LONGEST_JUMP) as u64 + 2;
    let refusal = match run(FastClocks::gaining(jump))? {
        (verdict, _) if !verdict.is_as_baseline() => Refusal::DependsOnClock(verdict.name()),
        (_, readings) if readings == usual => return Ok(Ok(Waits::Anywhere)),
        (_, readings) => Refusal::PacedByClock { usual, with_jumps: readings },
    };
    if may_jump_once {
        // A runtime may note the time once more, for a log that it keeps at intervals.
        let (verdict, readings) = run(FastClocks::gaining_once(jump))?;
        if verdict.is_as_baseline() && (usual..=usual + 1).contains(&readings) {
            return Ok(Ok(Waits::AtWindow));
        }
    }
    Ok(Err(refusal))
}
