//! What was found, as text and as JSON.

use std::{collections::BTreeSet, fmt, path::PathBuf};

use serde::Serialize;

use super::{fault::Error, injector::Delivered};
use crate::{
    storage::{
        layout::{self, field, with_source},
        recorder::CallKind,
    },
    text::counted,
};

#[derive(Serialize)]
pub struct Report {
    pub format_version: u32,
    /// File calls under the root, in the undisturbed run.
    pub calls: usize,
    /// How many faults they allow.
    pub faults: usize,
    /// Those that were delivered, each in a run.
    pub runs: usize,
    pub broken: usize,
    /// Runs that never came to their call.
    pub missed: usize,
    pub capped: bool,
    pub errors: Vec<Error>,
    pub max_runs: usize,
    pub seed: u64,
    /// One for each cause.
    pub failures: Vec<Failure>,
    pub warnings: Vec<String>,
    pub io_uring_refused: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Symptom {
    Check,
    Signal,
    Hang,
}

#[derive(Serialize)]
pub struct Failure {
    pub runs: usize,
    /// All that lead to it. The other fields are those of one run.
    pub errors: BTreeSet<Error>,
    pub symptom: Symptom,
    pub call: &'static str,
    pub path: String,
    pub fault: String,
    pub source: Vec<String>,
    pub ending: String,
    pub promise: Option<String>,
    /// The check's output, or else the workload's standard error.
    pub message: String,
    pub remedy: &'static str,
    pub warning: Option<String>,
    pub folder: PathBuf,
}

pub fn remedy(symptom: Symptom, error: Error, delivered: &Delivered, drops_data: bool, printed: &[u8]) -> &'static str {
    match (symptom, &delivered.seen.call.kind) {
        (Symptom::Signal, _) => "test the call's result, report the error, and exit",
        (Symptom::Hang, _) => "limit the retries, and let those who wait know of the error",
        _ if printed.len() == delivered.printed && drops_data && !printed.is_empty() => {
            "it promised nothing further, but the data that was dropped is needed. Promise only what a sync has saved, \
             and let the reader pass over the rest"
        }
        _ if printed.len() == delivered.printed => {
            "it promised nothing further, but left files that the check rejects. Build them under another name, or \
             undo the step after an error"
        }
        _ if error == Error::Short => "go on writing until all bytes are out, or treat a short count as an error",
        (_, CallKind::Sync(_)) => {
            "promise nothing after a failed sync. Another sync saves nothing: stop, or write the data again"
        }
        (_, CallKind::Close(_)) => "test the result of close, or sync the file before it, and test that",
        _ => "test the call's result. After an error promise nothing, and keep what was promised before",
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { runs, broken, faults, missed, .. } = self;
        layout::causes(f, &self.failures, |failure| counted(failure.runs, "run"))?;
        let calls = counted(self.calls, "file call");
        match (broken, self.capped) {
            (0, false) => writeln!(f, "SAFE: none of {} with a fault is broken ({calls}).", counted(*runs, "run"))?,
            (0, true) => writeln!(f, "NONE FOUND: none of the {} made is broken ({calls}).", counted(*runs, "run"))?,
            _ => writeln!(f, "BROKEN: {broken} of {} with a fault ({calls}).", counted(*runs, "run"))?,
        }
        if *faults > self.max_runs {
            writeln!(
                f,
                "The search was capped, so others of the {faults} faults may break it. Raise --max-runs ({}), or \
                 change --seed ({}).",
                self.max_runs, self.seed
            )?;
        }
        if *missed > 0 {
            let faults = counted(*missed, "fault");
            writeln!(f, "{faults} could not be tried, since the workload's calls differ from run to run.")?;
        }
        layout::remarks(f, &self.warnings, self.io_uring_refused)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        field(f, "fault", with_source(format!("{} on {} {}", self.call, self.path, self.fault), &self.source))?;
        field(f, "workload", [&self.ending])?;
        field(f, "last promise", [self.promise.as_deref().unwrap_or("(none)")])?;
        field(
            f,
            if self.symptom == Symptom::Check { "check says" } else { "it said" },
            layout::message(&self.message),
        )?;
        field(f, "warning", &self.warning)?;
        field(f, "remedy", [self.remedy])?;
        field(f, "kept in", [self.folder.display().to_string()])
    }
}
