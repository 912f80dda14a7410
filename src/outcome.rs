//! How a run ended, and what that means.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Masked,
    Sdc,
    Detected,
    Crash,
    Hang,
    NoOutput,
    Failed,
}

impl Outcome {
    pub const ALL: [Self; 7] =
        [Self::Masked, Self::Sdc, Self::Detected, Self::Crash, Self::Hang, Self::NoOutput, Self::Failed];

    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    /// The folder below `logs/<section>/`.
    pub fn folder(self) -> &'static str {
        self.names()[1]
    }

    /// The words in `summary-carolfi.log`.
    pub fn summary_label(self) -> &'static str {
        self.names()[2]
    }

    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Masked => ["masked", "masked", "Masked"],
            Self::Sdc => ["sdc", "sdcs", "SDC"],
            Self::Detected => ["detected", "sdcs-detected", "SDC Detected"],
            Self::Crash => ["crash", "crashes", "Crash"],
            Self::Hang => ["hang", "hangs", "Hang"],
            Self::NoOutput => ["no-output", "noOutputGenerated", "NoOutputGenerated"],
            Self::Failed => ["failed", "failed-injection", "Fault Injection Failed"],
        }
    }
}

/// What an engine saw of a run's end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    /// Killed by the signal of this name, such as `SIGSEGV`.
    Signalled(String),
    /// Stopped as it entered the function of this name, which `detectFunction` matches.
    Detected(String),
    /// Past the deadline, provably stuck, or writing without end. The text says which.
    Hung(String),
    /// Killed for taking too much memory or too many processes. The text says which.
    OverLimit(String),
    /// The harness broke, so nothing is known of the program. The text says how.
    Broken(String),
}

/// A process of a run that a signal killed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Death {
    /// The file name of its executable.
    pub program: String,
    pub signal: String,
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} died of {}", self.program, self.signal)
    }
}

/// A process other than a run's first that exited with a status other than 0.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FailedExit {
    /// The file name of its executable.
    pub program: String,
    pub status: i32,
}

/// What became of a run's processes.
#[derive(Debug, Clone, Default)]
pub struct Processes {
    /// Each that died of a signal which carolfi did not send, in order, and the first process among them.
    pub deaths: Vec<(Death, Option<Crash>)>,
    pub failed_exits: Vec<FailedExit>,
    /// The file name of the executable that took the fault.
    pub injected_program: Option<String>,
    /// The exit statuses of the processes that took faults, but for one that such a process has undisturbed too.
    pub unusual_statuses: Vec<i32>,
    /// Only where undisturbed runs have none.
    pub job_failure: Option<JobFailure>,
}

/// What went wrong first in an MPI job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum JobFailure {
    /// Of this rank.
    Death(u32, Death),
    /// Of this rank, or else of the launcher, which passes on the code of `MPI_Abort`.
    Exit(Option<u32>, FailedExit),
    /// The launcher has killed ranks, though nothing failed. MPICH's may then exit with 0.
    Killed,
}

/// Where a fatal signal arrived.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Crash {
    pub backtrace: Vec<String>,
    pub seconds_after_fault: f64,
}

/// The proof that settled a run before its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shortcut {
    Unchanged,
    Overwritten,
    NeverRead,
    /// It was read, and the run's state still became that of an undisturbed run again.
    Converged,
    /// At a landmark, the run had the traced run's value in all that this went on to read.
    Rejoined,
    /// The same, while the wrong value was still in its place.
    Pruned,
    Deadlock,
    /// It came back to the same state with no input between.
    Repeating,
}

/// How far an output is from the gold.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Severity {
    /// What `differences` counts: `bytes` or `numbers`.
    pub unit: String,
    pub differences: u64,
    /// The first place that differs, in words, with both values.
    pub first: String,
    /// The largest relative error among the numbers that differ. `None` where no tolerance could forgive the output:
    /// other text, another length, NaN or infinity, or a comparison that knows no numbers.
    pub max_relative_error: Option<f64>,
}

impl Severity {
    /// One difference that has no size.
    pub fn unforgivable(first: String) -> Self {
        Self { unit: "bytes".into(), differences: 1, first, max_relative_error: None }
    }

    /// With that of a further output.
    pub fn and(self, other: &Self) -> Self {
        let max_relative_error = self.max_relative_error.zip(other.max_relative_error).map(|(a, b)| a.max(b));
        let more = if other.unit == self.unit { other.differences } else { 0 };
        Self { differences: self.differences + more, max_relative_error, ..self }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub signal: Option<String>,
    pub crash: Option<Crash>,
    pub severity: Option<Severity>,
    /// Each output that differs from its gold: a name for a saved copy, and where it is until the worker's next run.
    pub wrong_outputs: Vec<(String, PathBuf)>,
    /// For a detected error: the output was right anyway.
    pub false_alarm: Option<bool>,
    /// It showed `successPattern` or `successExitCode`.
    pub is_success: bool,
    /// It is an SDC in which a line that `criticalLines` matches differs.
    pub is_critical: bool,
}

impl Verdict {
    pub fn new(outcome: Outcome) -> Self {
        Self {
            outcome,
            reason: None,
            exit_code: None,
            signal: None,
            crash: None,
            severity: None,
            wrong_outputs: vec![],
            false_alarm: None,
            is_success: false,
            is_critical: false,
        }
    }

    /// What a run without a fault must be. A success is masked if what shows it is not compared.
    pub fn is_as_baseline(&self) -> bool {
        self.outcome == Outcome::Masked && !self.is_success
    }

    /// For "it ended as".
    pub fn name(&self) -> &'static str {
        if self.outcome == Outcome::Masked && self.is_success { "a success" } else { self.outcome.name() }
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::new(Outcome::Failed) }
    }
}
