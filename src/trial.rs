//! What one trial found: its faults, its verdict, and how that came about.

use serde::{Deserialize, Serialize};

use crate::{
    doubt::Doubt,
    fault::Fault,
    outcome::{Outcome, Shortcut, Verdict},
};

#[derive(Debug, Clone)]
pub struct Trial {
    pub iteration: u64,
    /// How many runs of a plain random sample it stands for.
    pub weight: f64,
    /// How many moments were drawn until one qualified, that one included.
    pub draws: u32,
    /// How many of those fell after the program's end. The others measure the share of its time that qualifies.
    pub late_draws: u32,
    pub finding: Finding,
}

/// What an engine makes of one specification.
#[derive(Debug, Clone)]
pub struct Finding {
    pub verdict: Verdict,
    /// In the order of their delivery. A trial that failed may have none.
    pub injections: Vec<Injection>,
    pub origin: Origin,
    /// The id of the leader that took it to its moment.
    pub leader: Option<u64>,
    /// The proof that the verdict rests on.
    pub shortcut: Option<Shortcut>,
    /// For a proof that was checked: what it said. The verdict is that of the whole run.
    pub audited: Option<(Shortcut, Outcome)>,
    /// It is a checkpoint's failure, and an unfaulted checkpoint of the same stop ended as the baseline did.
    pub is_paired: bool,
    /// The processor time that the run used after its first fault, if the engine can tell.
    pub cpu_seconds: Option<f64>,
    /// What weakens this verdict alone.
    pub doubts: Vec<Doubt>,
    pub stderr: String,
    /// With `debug`: the MI transcript or the tracer's events.
    pub transcript: String,
}

/// A fault, and the moment at which it was delivered.
#[derive(Debug, Clone, PartialEq)]
pub struct Injection {
    pub fault: Fault,
    /// Seconds into the run, as measured at the stop.
    pub time: f64,
    /// The hit of `injectAt` that took the fault.
    pub hit: Option<u64>,
    /// What the engine needs to find the same instruction again.
    pub point: Option<String>,
    /// The number of its [`Selection`](crate::fault::Selection), if it had one.
    pub selection: Option<u64>,
}

/// How a run got to its moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// From the program's start, with no other stop on the way than its own draws.
    Start,
    /// It is a leader, which has stopped for other trials too.
    Leader,
    /// It is a fork of a leader.
    Checkpoint,
}

/// How long a leader turned out to be. The times of its stops are shares of that.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LeaderLength {
    pub leader: u64,
    pub seconds: f64,
}

/// The shortcuts that a section's own checks have shown to be wrong.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Distrusted {
    pub checkpoints: bool,
    pub early_verdicts: bool,
}

impl Distrusted {
    pub fn and(self, other: Self) -> Self {
        let checkpoints = self.checkpoints || other.checkpoints;
        let early_verdicts = self.early_verdicts || other.early_verdicts;
        Self { checkpoints, early_verdicts }
    }

    pub fn covers(self, other: Self) -> bool {
        self.and(other) == self
    }

    /// Such as `checkpoints and early verdicts`.
    pub fn names(self) -> String {
        let names = [self.checkpoints.then_some("checkpoints"), self.early_verdicts.then_some("early verdicts")];
        names.into_iter().flatten().collect::<Vec<_>>().join(" and ")
    }
}

impl Finding {
    /// Of a run that went from the program's start to its end.
    pub fn new(verdict: Verdict, injections: Vec<Injection>) -> Self {
        Self {
            verdict,
            injections,
            origin: Origin::Start,
            leader: None,
            shortcut: None,
            audited: None,
            is_paired: false,
            cpu_seconds: None,
            doubts: vec![],
            stderr: String::new(),
            transcript: String::new(),
        }
    }
}
