//! Runs file-system test suites on a folder and on a baseline, and reports the difference.
//!
//! A call on a dead mount may never return, so this process makes none: children with time limits do.

mod causes;
mod check;
mod difference;
mod place;
mod probe;
mod results;
mod side;
pub mod suites;
mod summary;

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};
use serde::Serialize;

use self::{check::Status, difference::Pair, place::Place, side::Side, suites::Step};
pub use self::{
    suites::{Suite, pjdfstest::GROUPS as PJDFSTEST_GROUPS},
    summary::Summary,
};
use crate::notice::{self, Progress};

/// How often a difference that may be chance must show again.
const CONFIRMATIONS: u32 = 2;

pub struct Options {
    pub dir: PathBuf,
    pub baseline: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub profile: Profile,
    /// Empty means every suite.
    pub only: Vec<Suite>,
    pub seed: u64,
    pub fsx_ops: u64,
    pub stress_ops: u64,
    /// Empty means every group.
    pub pjdfstest_groups: Vec<String>,
    /// For each step on each side.
    pub limit: Duration,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// Every suite, briefly
    Smoke,
    /// More configurations, workers and operations
    Full,
}

impl Profile {
    pub fn pick<T>(self, smoke: T, full: T) -> T {
        if self == Self::Smoke { smoke } else { full }
    }
}

/// Our own code that touches a mount, and so runs in a copy of this program.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Task {
    Locate,
    Probe,
}

impl Task {
    pub fn perform(self, folder: &Path) -> Result<()> {
        match self {
            Self::Locate => place::describe(folder),
            Self::Probe => probe::run(folder),
        }
    }

    fn command(self, folder: &Path) -> Result<Command> {
        let mut command = Command::new(env::current_exe().context("cannot find the carolfi program itself")?);
        let name = match self {
            Self::Locate => "locate",
            Self::Probe => "probe",
        };
        command.args(["fscheck", "--internal-task", name, "--"]).arg(folder);
        Ok(command)
    }
}

/// Runs every step and writes the results folder. After an interruption, the remaining steps count as skipped.
pub fn run(options: &Options) -> Result<Summary> {
    let dir = Place::writable(&options.dir, options.limit).context("cannot check that folder")?;
    let reference = options.baseline.as_ref().map(|folder| Place::writable(folder, options.limit)).transpose();
    let reference = reference.context("cannot use the baseline; choose another with --baseline")?;
    let out = results::prepare(options, &dir, reference.as_ref())?;
    notice::info(format_args!("Checking {dir} with seed {}", options.seed));
    if reference.as_ref().is_some_and(|reference| reference.mount == dir.mount) {
        notice::info("The baseline is on the same mount, so expect no difference; --baseline chooses another.");
    }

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

    let summary = Summary::new(options, dir, reference, &out, pairs, left_behind);
    results::write(&out, &summary)?;
    Ok(summary)
}

fn run_on_both(step: &Step, here: &mut Side, mut baseline: Option<&mut Side>) -> Result<Pair> {
    let reference = baseline.as_mut().map(|side| side.run(step)).transpose()?;
    let mut pair = Pair { name: step.name.clone(), suite: step.suite, here: here.run(step)?, baseline: reference };
    for round in 1..=CONFIRMATIONS {
        let Some(again) = step.again(round, pair.failed_only_here()) else { break };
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
