//! Tries a checkpoint before the first trial: whether it ends as it should, and what it costs.

use std::time::Duration;

use anyhow::{Error, Result};
use nix::time::ClockId;

use super::{
    policy::Refusal,
    process::{self, Hazard, Run},
    runner::Runner,
};
use crate::{engine::OutsideTrouble, sys::interrupt};

/// Where the clocks of a tested leader jump. Its checkpoint is made at the last of these.
const STOPS: [f64; 4] = [0.05, 0.2, 0.35, 0.5];
/// A leader waits for at most so many runs.
const MOST_CHECKPOINTS: u64 = 500;
/// A busy machine makes a checkpoint seem costly, so a campaign that can afford it measures again.
const MOST_TESTS: u64 = 3;
const INJECTIONS_PER_TEST: u64 = 10;
/// Of the window, for a program whose runs may be much shorter than its baseline.
const SPANS: [f64; 3] = [1.0, 0.5, 0.1];

/// The seconds that one checkpoint costs.
pub struct Costs {
    pub copy: f64,
    pub all: f64,
    saved: f64,
}

/// The inner error says why checkpoints will not do. `probed` is an undisturbed run that may serve as a leader.
pub fn costs_that_pay(runner: Runner, mut probed: Option<Run>) -> Result<Result<Costs, Refusal>> {
    let mut least = f64::INFINITY;
    for _ in 0..(runner.plan.injections / INJECTIONS_PER_TEST).clamp(1, MOST_TESTS) {
        match test(runner, probed.take())? {
            Ok(costs) if costs.all >= 0.75 * costs.saved => least = least.min(costs.all),
            settled => return Ok(settled),
        }
    }
    Ok(Err(Refusal::TooCostly(least)))
}

/// The clock is blamed only where the same test passes without its jumps, and fails twice with them.
fn test(runner: Runner, probed: Option<Run>) -> Result<Result<Costs, Refusal>> {
    let jumps = !runner.spawner.setup.survey().reads_no_clock;
    let mut result = try_once(runner, probed, 1.0, jumps)?;
    if !matches!(result, Err(Refusal::UnsteadyLeader)) {
        return Ok(result);
    }
    for span in SPANS {
        result = try_once(runner, None, span, false)?;
        match result {
            Err(Refusal::UnsteadyLeader) => {}
            Ok(_) if jumps => {
                let blamed = |why| if why == Refusal::UnsteadyLeader { Refusal::DependsOnWallClock } else { why };
                return Ok(try_once(runner, None, span, true)?.map_err(blamed));
            }
            _ => break,
        }
    }
    Ok(result)
}

/// Runs one unfaulted checkpoint, and then its leader, to the end. The stops lie in the first `span` of the window.
fn try_once(runner: Runner, probed: Option<Run>, span: f64, jumps: bool) -> Result<Result<Costs, Refusal>> {
    let plan = runner.plan;
    let moment = |fraction: f64| plan.schedule.moment(span * fraction, plan.schedule.end);
    let longest_wait = (plan.injections.min(MOST_CHECKPOINTS) as f64 * plan.baseline.seconds).min(1e8) as u32 + 2;
    let mut leader =
        probed.filter(|run| !runner.has_passed(run, moment(STOPS[1]))).map_or_else(|| runner.start(), Ok)?;
    for (count, fraction) in (1..).zip(STOPS) {
        if !runner.reach(&mut leader, moment(fraction)).or_else(|error| own_trouble(error).map(|_| false))? {
            return Ok(Err(Refusal::UnsteadyLeader));
        }
        if jumps && let Err(why) = process::set_clocks_ahead(&mut leader.tasks, count * longest_wait) {
            return Ok(Err(Refusal::UntestableClock(format!("{:#}", own_trouble(why)?))));
        }
    }
    let stop = leader.clock.seconds;
    let before = busy_seconds(&leader);
    let copy = match runner.checkpoint(&mut leader) {
        Ok(copy) => copy,
        Err(why) => return refusal(why),
    };
    let forking = busy_seconds(&leader) - before;
    let copy_length = match runner.control(copy) {
        Ok(length) => length,
        Err(why) => return refusal(why),
    };
    let before = busy_seconds(&leader);
    if let Err(why) = process::reclaim_pages(&mut leader) {
        return refusal(why);
    }
    let reclaiming = busy_seconds(&leader) - before;
    // A program that works until a certain time may give the right output, only sooner.
    let least_rest =
        if jumps && !plan.schedule.counts_hits() { 0.2 * (span * plan.baseline.seconds - stop) } else { 0.0 };
    let Some(length) = runner.control(leader)?.ok().filter(|length| length - stop >= least_rest) else {
        return Ok(Err(Refusal::UnsteadyLeader));
    };
    let Ok(copy_length) = copy_length else { return Ok(Err(Refusal::DiffersFromGold)) };
    let copy = (copy_length - length).max(0.0);
    Ok(Ok(Costs { copy, all: forking + reclaiming + copy, saved: stop / span }))
}

/// Gives the error back if it tells something of the program, and otherwise fails with it.
fn own_trouble(error: Error) -> Result<Error> {
    interrupt::check()?;
    if error.is::<OutsideTrouble>() { Err(error) } else { Ok(error) }
}

fn refusal(error: Error) -> Result<Result<Costs, Refusal>> {
    Ok(Err(own_trouble(error)?
        .downcast::<Hazard>()
        .map_or_else(|why| Refusal::CannotFork(format!("{why:#}")), Refusal::Hazard)))
}

/// The CPU time of this thread and of the run, which the machine's load does not change.
fn busy_seconds(run: &Run) -> f64 {
    let process = run.tasks.living().next().and_then(|(_, thread)| ClockId::pid_cpu_clock_id(thread.process).ok());
    let clocks = process.into_iter().chain([ClockId::CLOCK_THREAD_CPUTIME_ID]);
    clocks.filter_map(|clock| clock.now().ok()).map(|time| Duration::from(time).as_secs_f64()).sum()
}
