//! Tries a checkpoint before the first trial: whether it ends as it should, and what it costs.

use std::time::Duration;

use anyhow::{Error, Result};
use nix::time::ClockId;

use super::{
    clock_test,
    policy::Refusal,
    process::{self, Hazard, Run},
    runner::Runner,
};
use crate::{engine::OutsideTrouble, sys::interrupt};

/// A busy machine makes a checkpoint seem costly, so a campaign that can afford it measures again.
const MOST_TESTS: u64 = 3;
const INJECTIONS_PER_TEST: u64 = 10;
/// One hiccup is enough for that in a short program, which gets up to so many tests while their runs fit so many seconds.
const SHORT_TESTS: (u64, f64) = (6, 0.5);
/// In seconds. Two runs also differ by chance, which is no cost of a checkpoint.
const SLOWEST_PAGE_FAULT: f64 = 20e-6;
/// Of the time that a checkpoint saves.
pub(super) const MOST_COST: f64 = 0.75;
/// Where in the window the checkpoint is made. The later ones are for runs that are much shorter than their baseline.
const STOPS: [f64; 3] = [0.5, 0.25, 0.05];
/// Where it is made if a hazard is in the way of that.
const EARLY_STOP: f64 = 0.25;
const LATE_STOP: f64 = 0.75;
/// Of a run. A checkpoint that has less to go says nothing of the others.
const LEAST_REST: f64 = 0.1;

/// The seconds that one checkpoint costs.
pub struct Costs {
    pub copy: f64,
    pub all: f64,
    saved: f64,
    /// What keeps some stops from having one.
    pub hazard: Option<Hazard>,
    /// The time before which none should be made.
    pub first_stop: f64,
    /// The times of the test's stop, and of its leader's end.
    stop: f64,
    end: f64,
}

enum Failure {
    Refused(Refusal),
    /// The checkpoint met it on its way, as all those of earlier stops would.
    Dropped(Hazard),
}

/// The inner error says why checkpoints will not do. `probed` is an undisturbed run that may serve as a leader.
pub fn costs_that_pay(runner: Runner, mut probed: Option<Run>) -> Result<Result<Costs, Refusal>> {
    let mut least = f64::INFINITY;
    let short_tests = ((SHORT_TESTS.1 / runner.plan.baseline.seconds) as u64).min(SHORT_TESTS.0);
    for _ in 0..(runner.plan.injections / INJECTIONS_PER_TEST).clamp(1, MOST_TESTS).max(short_tests) {
        match test(runner, probed.take())? {
            // The way to a sweep's hit is made of steps, which are off the clock.
            Ok(costs) if costs.all >= MOST_COST * costs.saved && !runner.spawner.setup.settings.is_sweep => {
                least = least.min(costs.all)
            }
            Ok(costs) => return Ok(clock_test::try_jumps(runner.spawner, runner.plan, None)?.map(|_| costs)),
            refused => return Ok(refused),
        }
    }
    Ok(Err(Refusal::TooCostly(least)))
}

fn test(runner: Runner, mut probed: Option<Run>) -> Result<Result<Costs, Refusal>> {
    for fraction in STOPS {
        return match try_once(runner, probed.take(), fraction)? {
            Ok(costs) => Ok(Ok(costs)),
            Err(Failure::Refused(Refusal::UnsteadyLeader)) => continue,
            Err(Failure::Refused(Refusal::Hazard(hazard))) => test_around(runner, hazard, false),
            Err(Failure::Dropped(hazard)) => test_around(runner, hazard, true),
            Err(Failure::Refused(why)) => Ok(Err(why)),
        };
    }
    Ok(Err(Refusal::UnsteadyLeader))
}

/// A stop that can have no checkpoint costs what it would without any, and one whose checkpoint is dropped costs more.
fn test_around(runner: Runner, hazard: Hazard, was_dropped: bool) -> Result<Result<Costs, Refusal>> {
    let late = try_once(runner, None, LATE_STOP)?;
    let early = if was_dropped || matches!(late, Err(Failure::Dropped(_))) {
        Err(Failure::Dropped(hazard.clone()))
    } else {
        try_once(runner, None, EARLY_STOP)?
    };
    let is_telling = |costs: &Costs| (LEAST_REST..1.0 - LEAST_REST).contains(&(costs.stop / costs.end));
    let costs = match (early, late) {
        (Err(Failure::Refused(why @ Refusal::DiffersFromGold)), _)
        | (_, Err(Failure::Refused(why @ Refusal::DiffersFromGold))) => return Ok(Err(why)),
        (Err(Failure::Dropped(_)), Ok(late)) if is_telling(&late) => Costs { first_stop: late.stop, ..late },
        (_, Ok(late)) if is_telling(&late) => late,
        (Ok(early), _) if is_telling(&early) => Costs { saved: early.saved - early.stop, ..early },
        _ => return Ok(Err(Refusal::Hazard(hazard))),
    };
    Ok(Ok(Costs { hazard: Some(hazard), ..costs }))
}

/// Behind a wrapper, no checkpoint is made before a leader has shown what follows its process.
fn try_once(runner: Runner, probed: Option<Run>, fraction: f64) -> Result<Result<Costs, Failure>> {
    match measure(runner, probed, fraction)? {
        Err(Failure::Refused(Refusal::Hazard(Hazard::UnseenEpilogue))) => measure(runner, None, fraction),
        tried => Ok(tried),
    }
}

/// Runs one unfaulted checkpoint, and then its leader, to the end.
fn measure(runner: Runner, probed: Option<Run>, fraction: f64) -> Result<Result<Costs, Failure>> {
    let moment = runner.plan.schedule.moment(fraction, runner.plan.schedule.end);
    let mut leader = probed.filter(|run| !runner.has_passed(run, moment)).map_or_else(|| runner.start(), Ok)?;
    if !runner.reach(&mut leader, moment).or_else(|error| own_trouble(error).map(|_| false))? {
        return refuse(Refusal::UnsteadyLeader);
    }
    let stop = leader.time();
    let outside_windows = leader.clock.seconds - stop;
    let before = busy_seconds(&leader);
    let copy = match runner.checkpoint(&mut leader) {
        Ok(copy) => copy,
        Err(why) if why.downcast_ref() == Some(&Hazard::UnseenEpilogue) => {
            return runner.control(leader).and_then(|_| refusal(why));
        }
        Err(why) => return refusal(why),
    };
    let forking = busy_seconds(&leader) - before;
    let copied = match runner.control(copy) {
        Ok(copied) => copied,
        Err(why) => return why.downcast().map_or_else(refusal, |hazard| Ok(Err(Failure::Dropped(hazard)))),
    };
    let before = busy_seconds(&leader);
    if let Err(why) = process::reclaim_pages(&mut leader) {
        return refusal(why);
    }
    let reclaiming = busy_seconds(&leader) - before;
    let Ok(original) = runner.control(leader)? else { return refuse(Refusal::UnsteadyLeader) };
    let Ok(copied) = copied else { return refuse(Refusal::DiffersFromGold) };
    let most = copied.page_faults.map_or(f64::INFINITY, |faults| faults as f64 * SLOWEST_PAGE_FAULT);
    let copy = (copied.seconds - original.seconds).clamp(0.0, most);
    let (all, saved) = (forking + reclaiming + copy, outside_windows + stop * STOPS[0] / fraction);
    Ok(Ok(Costs { copy, all, saved, hazard: None, first_stop: 0.0, stop, end: original.time }))
}

/// Gives the error back if it tells something of the program, and otherwise fails with it.
pub(super) fn own_trouble(error: Error) -> Result<Error> {
    interrupt::check()?;
    if error.is::<OutsideTrouble>() { Err(error) } else { Ok(error) }
}

fn refusal(error: Error) -> Result<Result<Costs, Failure>> {
    let hazard = own_trouble(error)?.downcast::<Hazard>();
    refuse(hazard.map_or_else(|why| Refusal::CannotFork(format!("{why:#}")), Refusal::Hazard))
}

fn refuse(why: Refusal) -> Result<Result<Costs, Failure>> {
    Ok(Err(Failure::Refused(why)))
}

/// The CPU time of this thread and of the run, which the machine's load does not change.
pub(super) fn busy_seconds(run: &Run) -> f64 {
    let process = run.tasks.living().next().and_then(|(_, thread)| ClockId::pid_cpu_clock_id(thread.process).ok());
    let clocks = process.into_iter().chain([ClockId::CLOCK_THREAD_CPUTIME_ID]);
    clocks.filter_map(|clock| clock.now().ok()).map(|time| Duration::from(time).as_secs_f64()).sum()
}
