//! Runs file-system test suites on a folder and on a baseline, and reports the difference.
//!
//! A call on a dead mount may never return, so this process makes none: children with time limits do.

mod baseline;
mod causes;
mod check;
mod difference;
mod options;
mod place;
mod probe;
mod results;
mod side;
pub mod suites;
mod summary;
mod task;
mod verdict;

use std::{io::Write, path::Path};

use anyhow::{Context, Result};

use self::{check::Status, difference::Pair, place::Place, side::Side, suites::Step};
pub use self::{
    options::{Baseline, Options, Profile, Suite},
    suites::pjdfstest::GROUPS as PJDFSTEST_GROUPS,
    summary::Summary,
    task::Task,
    verdict::Verdict,
};
use crate::notice::{self, Progress};

/// How often a failure that may be chance must show again.
const CONFIRMATIONS: u32 = 2;

/// The child's half of a [`Task`]. Its parent reads `out`.
pub fn perform(task: Task, folder: &Path, out: &mut dyn Write) -> Result<()> {
    match task {
        Task::Locate => place::describe(folder, out),
        Task::Probe => probe::run(folder, out),
    }
}

/// Runs every step and writes the results folder. After an interruption, the remaining steps count as skipped.
pub fn run(options: &Options) -> Result<Summary> {
    let dir = Place::writable(&options.dir, options.limit).context("cannot check that folder")?;
    let reference = baseline::choose(options, &dir)?;
    let out = results::prepare(options, &dir, reference.as_ref())?;
    notice::info(format_args!("Checking {dir} with seed {}", options.seed));

    let mut here = Side::new("here", &dir.path, &out, options)?;
    let mut baseline = reference.as_ref().map(|place| Side::new("baseline", &place.path, &out, options)).transpose()?;
    let steps = suites::plan(options);
    let progress = Progress::new("fscheck", steps.len() as u64);
    let mut pairs = Vec::new();
    for step in &steps {
        pairs.push(run_on_both(step, &mut here, baseline.as_mut())?);
        progress.advance(&step.name);
    }
    let left_behind = [Some(here), baseline].into_iter().flatten().flat_map(Side::finish).collect();

    let mut summary = Summary::new(options, &dir, reference.as_ref(), &out, pairs, left_behind);
    // A mount that goes away between two steps leaves the later ones to the folder beneath it.
    if summary.verdict() == Verdict::Passed
        && let Err(error) = dir.is_still_mounted(options.limit)
    {
        summary.doubt(format!("{error:#}"));
    }
    results::write(&out, &summary)?;
    Ok(summary)
}

fn run_on_both(step: &Step, here: &mut Side, mut baseline: Option<&mut Side>) -> Result<Pair> {
    let reference = baseline.as_mut().map(|side| side.run(step)).transpose()?;
    let mut pair = Pair { name: step.name.clone(), suite: step.suite, here: here.run(step)?, baseline: reference };
    for round in 1..=CONFIRMATIONS {
        let Some(again) = step.again(round, pair.failed_here()) else { break };
        if pair.here.status == Status::TimedOut {
            break;
        }
        pair.here.set_aside_what_changed_in(&here.run(&again)?);
        if let (Some(side), Some(attempt)) = (&mut baseline, &mut pair.baseline) {
            attempt.set_aside_what_changed_in(&side.run(&again)?);
        }
    }
    Ok(pair)
}
