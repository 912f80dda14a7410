//! Makes the golden trace, from two runs on translated code and one as usual.

mod budget;
mod inputs;
mod landmarks;
mod liveness;
mod memory_image;
mod profile;
mod recording;
mod shadow;
mod translated_run;

use anyhow::{Result, bail, ensure};

use self::budget::Budget;
use super::{
    checkpoint_test::own_trouble,
    golden_trace::{Comparison, GoldenTrace},
    process::{Run, Stop},
    runner::Runner,
    watchpoints::Watchpoints,
};
use crate::{config::Shortcuts, workspace::with_restarts};

/// It takes one job about ten runs' time, and saves about a seventh of a run on each injection that is left by then.
const FEWEST_INJECTIONS: u64 = 100;
const INJECTIONS_A_JOB: u64 = 50;
/// In seconds. Starting the translation takes longer than a hundred such runs would save.
const LEAST_WORK: f64 = 10.0;

/// The inner error completes the sentence "there is none, because…".
pub fn make(runner: Runner) -> Result<Result<GoldenTrace, String>> {
    if let Err(why) = ensure_wanted(runner) {
        return Ok(Err(why.to_string()));
    }
    let budget = Budget::start(runner);
    let made = with_restarts(|| {
        let profile = profile::record(runner, budget)?;
        let landmarks = landmarks::choose(&profile, runner.plan.baseline)?;
        let trace = recording::record(runner, budget, &landmarks, profile.idle_labels)?;
        ensure_repeatable(&trace, runner, budget).map(|()| trace)
    });
    made.map(Ok).or_else(|error| own_trouble(error).map(|why| Err(format!("the program {why:#}"))))
}

/// Only a matter of cost: where another undisturbed run matches no state, no faulty one will.
fn ensure_repeatable(trace: &GoldenTrace, runner: Runner, budget: Budget) -> Result<()> {
    let mut run = translated_run::at_last_image(runner)?;
    let mut watchpoints = Watchpoints::default();
    watchpoints.break_at(&mut run, &trace.landmarks)?;
    while let Some(run) = next_landmark(&mut run)? {
        budget.ensure_left()?;
        let tid = run.tasks.root();
        if Comparison::begin(trace, run, tid)?.matches(run, tid, 0.0) {
            return Ok(());
        }
    }
    bail!("holds other values in each run, such as a time or a random seed")
}

fn next_landmark(run: &mut Run) -> Result<Option<&Run>> {
    loop {
        match run.advance()? {
            Stop::Watchpoint(_) => return Ok(Some(run)),
            Stop::Ended(_) => return Ok(None),
            _ => {}
        }
    }
}

fn ensure_wanted(runner: Runner) -> Result<()> {
    let (setup, plan) = (runner.spawner.setup, runner.plan);
    ensure!(plan.baseline.threads == 1, "the program has several threads or processes");
    ensure!(plan.baseline.seconds_in_window.is_none() && setup.buffer_watch.is_none(), "the program makes marks");
    let is_worth_it = plan.injections >= FEWEST_INJECTIONS.max(INJECTIONS_A_JOB * plan.jobs as u64)
        && plan.injections as f64 * plan.baseline.seconds >= LEAST_WORK;
    ensure!(is_worth_it || setup.settings.shortcuts == Shortcuts::Audit, "the campaign is too short to gain from one");
    Ok(())
}
