//! What a campaign asks of either engine.

use std::{
    any::Any,
    collections::BTreeSet,
    fmt,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::{
    doubt::Doubt,
    fault::Executed,
    judge::{Judge, RunResult},
    measurement::Measurement,
    outcome::Verdict,
    sampling::{self, OpenTrial, PlannedFault, Schedule, Sight, Specification},
    site::Listing,
    trial::{Distrusted, Trial},
};

/// One section's way of running its program, shared by all workers.
pub trait Engine: Any + Sync {
    /// `ptrace` or `gdb`.
    fn name(&self) -> &'static str;

    /// The file to hash, where it is on this machine.
    fn program(&self) -> Option<PathBuf>;

    /// How runs' files are kept apart, in words, and whether that allows more than one job.
    fn isolation(&self) -> Isolation;

    /// What the undisturbed runs so far were made from.
    fn sources(&self) -> Sources;

    /// The processes of those runs and which of them take faults, a line each. Empty for a lone program.
    fn process_tree(&self) -> Vec<String> {
        vec![]
    }

    /// Where further jobs would wait for cores.
    fn most_runs_at_once(&self) -> Option<usize> {
        None
    }

    /// What has weakened the results so far.
    fn doubts(&self) -> Vec<Doubt>;

    /// Takes over all that the golden runs of `other` have shown, in place of making its own. The two must have one
    /// name, and settings that make their undisturbed runs the same.
    fn learn_from(&self, other: &dyn Engine) -> Result<()>;

    /// Frees what [`Worker::prepare`] and [`Worker::trace`] have made, once the section's runs are all on record.
    fn finish(&self) {}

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
    /// The other paths that they looked for or at, followed or wrote in, each with whether they listed it.
    pub looked_at: BTreeSet<(PathBuf, bool)>,
}

/// The error of [`Worker::inject`] when a run or a checkpoint without a fault did not end as the baseline did.
#[derive(Debug)]
pub struct FailedControl(pub Box<Verdict>);

impl fmt::Display for FailedControl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a run without a fault ended as {}", self.0.name())?;
        let detail = self.0.severity.as_ref().map(|severity| &severity.first);
        detail.or(self.0.reason.as_ref()).or(self.0.signal.as_ref()).map_or(Ok(()), |detail| write!(f, " ({detail})"))
    }
}

impl std::error::Error for FailedControl {}

/// The error of a run that something outside it has touched, such as a suspension or a stranger's signal. It shows
/// nothing, and is made again.
#[derive(Debug)]
pub struct OutsideTrouble(pub String);

impl fmt::Display for OutsideTrouble {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for OutsideTrouble {}

pub struct Isolation {
    pub description: String,
    pub parallel: bool,
}

/// What came of making a golden trace.
pub enum Traced {
    On { states: usize },
    Off { why: String },
}

pub type Sink<'a> = &'a mut dyn FnMut(Trial) -> Result<()>;

/// Errors stop the campaign: an interrupt, a full disk, a broken environment. One run's trouble is a failed trial.
pub trait Worker {
    fn undisturbed(&mut self) -> Result<(Measurement, RunResult)>;

    /// One more undisturbed run, in which each interval that the program measures seems at least a second longer. It
    /// shows the timings in an output that are too coarse to differ between a few runs. `None` if that cannot be done.
    fn with_fast_clocks(&mut self, plan: &Plan) -> Result<Option<RunResult>>;

    /// One more undisturbed run, with no tracer and with the kernel's namespaces in place of private files. Its result
    /// must be the gold. The inner error says why this host or section cannot have one, or why it would prove nothing.
    fn untraced(&mut self, plan: &Plan) -> Result<Result<RunResult, String>>;

    /// Called on one of the workers that ran the baseline, and again once a shortcut is distrusted. Refuses a
    /// population that can hold nothing, and decides how faults will be delivered.
    fn prepare(&mut self, plan: &Plan) -> Result<Strategy>;

    /// Makes the golden trace, which other workers use once it is there. It is dropped unless `had_same_inputs` afterwards.
    /// `None` if this engine and policy could use none.
    fn trace(&mut self, _plan: &Plan, _had_same_inputs: &dyn Fn() -> bool) -> Result<Option<Traced>> {
        Ok(None)
    }

    /// Takes one undisturbed run through these moments, which ascend, and tells for each whether a fault could land there.
    /// One that is out of sight qualifies, so that its trial meets that too.
    fn look(&mut self, plan: &Plan, faults: &[PlannedFault]) -> Result<Vec<Sight>>;

    /// For a sweep: each hit of an undisturbed run.
    fn list(&mut self, plan: &Plan) -> Result<Listing>;

    /// For a sweep of pairs: the hits that follow each of these faults, which ascend, in a run that has taken it. Each
    /// list ends with its run, or at `most`.
    fn list_after(&mut self, plan: &Plan, firsts: &[PlannedFault], most: usize) -> Result<Vec<Vec<Executed>>>;

    /// Takes trials out of `open`, and gives each to `done` once it is closed, in any order. `done` must take what it wants
    /// of the trial's outputs before it returns. Unless the batch `is_last`, some may be left to join the next.
    fn inject(&mut self, plan: &Plan, open: &mut Vec<OpenTrial>, is_last: bool, done: Sink) -> Result<()>;
}

/// What the baseline established.
pub struct Plan<'a> {
    pub seed: u64,
    pub section: &'a str,
    pub baseline: &'a Measurement,
    pub schedule: &'a Schedule,
    pub judge: &'a Judge,
    /// How many injections the section still needs from this process.
    pub injections: u64,
    pub jobs: usize,
    pub distrusted: Distrusted,
}

impl<'a> Plan<'a> {
    /// These iterations of the section's plain random sample.
    pub fn random(&self, iterations: impl IntoIterator<Item = u64>) -> Vec<Box<dyn Specification + 'a>> {
        iterations
            .into_iter()
            .map(|iteration| sampling::random(self.seed, self.section, self.schedule, iteration))
            .collect()
    }
}

pub struct Strategy {
    /// How many new trials one call of [`Worker::inject`] should get. Fewer cost more each.
    pub batch: RangeInclusive<usize>,
    /// A whole run costs as much as many injections, so no batch is made smaller for the sake of more timings.
    pub are_whole_runs_costly: bool,
    /// The expected cost of one injection to one job.
    pub seconds_each: f64,
    /// What is in use and why, a line each, for `check` and the campaign's header.
    pub notes: Vec<String>,
}
