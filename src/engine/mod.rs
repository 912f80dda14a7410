//! Engines run a program, undisturbed or with planned faults.

pub mod clock;
mod detection;
pub mod gdb;
pub mod limits;
#[cfg(target_arch = "x86_64")]
pub mod native;
mod sanitizers;
pub mod schedule;

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    doubt::Doubt,
    fault::Fault,
    judge::{Judge, Remains},
    outcome::{Outcome, Shortcut, Verdict},
    trial::{Finding, Injection, Trial},
};

/// The doubt of a program whose clocks [`Worker::with_fast_clocks`] could not speed up.
fn untested_clocks() -> Doubt {
    let text = "the program could not be tried with faster clocks, so a coarse timing in its output may \
                               count as an SDC; if it prints one, leave that out with ignoreText";
    Doubt::new("untested-clocks", text)
}

/// Whether a run's calls wait for us for over a tenth of its time. Those of a usual start do not count.
fn is_dense_in_calls(trapped_calls: u64, seconds: f64) -> bool {
    const MOST_CALLS_A_SECOND: f64 = 2500.0;
    const START_UP_CALLS: u64 = 100;
    trapped_calls.saturating_sub(START_UP_CALLS) as f64 > MOST_CALLS_A_SECOND * seconds
}

/// One section's way of running its program, shared by all workers.
pub trait Engine: Sync {
    /// `ptrace` or `gdb`.
    fn name(&self) -> &'static str;

    /// The file to hash, where it is on this machine.
    fn program(&self) -> Option<PathBuf>;

    /// How runs' files are kept apart, in words, and whether that allows more than one job.
    fn isolation(&self) -> Isolation;

    /// What the undisturbed runs so far were made from.
    fn sources(&self) -> Sources;

    /// What has weakened the results so far.
    fn doubts(&self) -> Vec<Doubt>;

    /// Call it on the thread that will use the worker. `scratch` is an empty folder for it alone.
    fn worker<'a>(&'a self, scratch: &Path) -> Result<Box<dyn Worker + 'a>>;
}

/// Real files by their canonical paths. None is a run's private file, or in `sharedFiles`.
#[derive(Debug, Clone, Default)]
pub struct Sources {
    /// The executables and libraries of all of a run's processes, but for system libraries.
    pub programs: BTreeSet<PathBuf>,
    pub system_libraries: BTreeSet<PathBuf>,
    /// Every regular file that a run or its scripts read, copied or executed.
    pub read: BTreeSet<PathBuf>,
    /// The other paths that they looked for or at, each with whether they listed it.
    pub looked_at: BTreeSet<(PathBuf, bool)>,
}

/// The error of [`Worker::inject`] when a run or a checkpoint without a fault did not end as the baseline did.
#[derive(Debug)]
pub struct FailedControl(pub Box<Verdict>);

impl fmt::Display for FailedControl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a run without a fault ended as {}", self.0.outcome.name())?;
        let detail = self.0.severity.as_ref().map(|severity| &severity.first);
        detail.or(self.0.reason.as_ref()).or(self.0.signal.as_ref()).map_or(Ok(()), |detail| write!(f, " ({detail})"))
    }
}

impl std::error::Error for FailedControl {}

pub struct Isolation {
    pub description: String,
    pub parallel: bool,
}

/// Errors stop the campaign: an interrupt, a full disk, a broken environment. One run's trouble is a failed trial.
pub trait Worker {
    fn undisturbed(&mut self) -> Result<(Measurement, Remains)>;

    /// One more undisturbed run, in which each interval that the program measures seems at least a second longer. It
    /// shows the timings in an output that are too coarse to differ between a few runs. `None` if that cannot be done.
    fn with_fast_clocks(&mut self, plan: &Plan) -> Result<Option<Remains>>;

    /// Called once, on one of the workers that ran the baseline. Refuses a population that can hold nothing, and
    /// decides how faults will be delivered.
    fn prepare(&mut self, plan: &Plan) -> Result<Strategy>;

    /// Gives `done` exactly one trial for each iteration, in any order. `done` must take what it wants of the
    /// trial's outputs before it returns.
    fn inject(&mut self, plan: &Plan, iterations: &[u64], done: &mut dyn FnMut(Trial) -> Result<()>) -> Result<()>;
}

/// The figures of an undisturbed run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measurement {
    /// Its length with the machine's load taken out, as far as the engine can tell.
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// With scripts and the engine's overhead.
    pub wall_seconds: f64,
    pub peak_memory_bytes: u64,
    pub written_bytes: u64,
    /// The most threads alive at once, over all its processes.
    pub threads: u32,
    /// How often it passed `injectAt`.
    pub hits: Option<u64>,
}

/// What the baseline established.
pub struct Plan<'a> {
    pub seed: u64,
    pub section: &'a str,
    pub baseline: &'a Measurement,
    pub schedule: &'a schedule::Schedule,
    pub judge: &'a Judge,
    /// How many injections the section still needs from this process.
    pub injections: u64,
    /// A checkpoint of this section has failed its control before.
    pub checkpoints_failed: bool,
}

pub struct Strategy {
    /// The most iterations that one call of [`Worker::inject`] should get. Fewer cost more each.
    pub batch: usize,
    /// The expected cost of one injection to one job.
    pub seconds_each: f64,
    /// What is in use and why, a line each, for `check` and the campaign's header.
    pub notes: Vec<String>,
}

/// One run with a fault.
#[derive(Debug, Clone)]
pub struct Draft {
    pub iteration: u64,
    pub verdict: Verdict,
    pub fault: Option<Fault>,
    /// Seconds into the run, as measured at the stop.
    pub time: Option<f64>,
    /// The hit of `injectAt` that took the fault.
    pub hit: Option<u64>,
    /// How many moments were drawn until one qualified, that one included.
    pub draws: u32,
    /// How many of those fell after the program's end. The others measure the share of its time that qualifies.
    pub late_draws: u32,
    pub shortcut: Option<Shortcut>,
    /// With `shortcuts = audit`: what the shortcut would have said. The verdict is that of the whole run.
    pub audited: Option<(Shortcut, Outcome)>,
    /// What the engine needs to find the same instruction again.
    pub point: Option<String>,
    pub stderr: String,
    /// With `debug`: the MI transcript or the tracer's events.
    pub transcript: String,
}

impl Draft {
    pub fn new(iteration: u64, verdict: Verdict) -> Self {
        Self {
            iteration,
            verdict,
            fault: None,
            time: None,
            hit: None,
            draws: 1,
            late_draws: 0,
            shortcut: None,
            audited: None,
            point: None,
            stderr: String::new(),
            transcript: String::new(),
        }
    }
}

impl From<Draft> for Trial {
    fn from(draft: Draft) -> Self {
        let Draft {
            iteration,
            verdict,
            fault,
            time,
            hit,
            draws,
            late_draws,
            shortcut,
            audited,
            point,
            stderr,
            transcript,
        } = draft;
        let injection = fault.zip(time).map(|(fault, time)| Injection { fault, time, hit, point });
        let finding =
            Finding { shortcut, audited, stderr, transcript, ..Finding::new(verdict, Vec::from_iter(injection)) };
        Self { iteration, weight: 1.0, draws, late_draws, finding }
    }
}
