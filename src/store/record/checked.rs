//! How much a campaign has checked itself.

use std::fmt;

use serde::Serialize;

use super::{header::Checks, run::Record};
use crate::{outcome::Outcome, trial::Origin};

/// The sum over some shards and their runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Checked {
    untraced_runs: u64,
    why_not_untraced: Option<String>,
    early_verdicts: u64,
    audited: u64,
    checkpointed_failures: u64,
    paired: u64,
    controls: u64,
    pub disturbed_runs: u64,
    distrusted_runs: u64,
}

impl Checked {
    pub fn add_run(&mut self, record: &Record) {
        let is_audited = record.audit_shortcut.is_some();
        self.early_verdicts += u64::from(is_audited || record.shortcut.is_some());
        self.audited += u64::from(is_audited);
        let is_failure = !matches!(record.outcome, Outcome::Masked | Outcome::Failed) || record.success == Some(true);
        if record.origin == Some(Origin::Checkpoint) && is_failure {
            self.checkpointed_failures += 1;
            self.paired += u64::from(record.paired);
        }
    }

    pub fn plus(mut self, checks: &Checks) -> Self {
        let Checks { untraced_runs, why_not_untraced, controls, disturbed_runs, distrusted_runs } = checks;
        self.untraced_runs = self.untraced_runs.saturating_add(*untraced_runs);
        self.why_not_untraced = self.why_not_untraced.or(why_not_untraced.clone());
        self.controls = self.controls.saturating_add(*controls);
        self.disturbed_runs = self.disturbed_runs.saturating_add(*disturbed_runs);
        self.distrusted_runs = self.distrusted_runs.saturating_add(*distrusted_runs);
        self
    }

    /// False for the campaigns of versions that did not count their checks.
    pub fn is_known(&self) -> bool {
        self.untraced_runs > 0 || self.why_not_untraced.is_some()
    }

    /// The checks of some experiments, if all are known. They may share their untraced runs, so those are not added up.
    pub fn in_words(all: &[&Self]) -> Option<String> {
        let sum = |count: fn(&Self) -> u64| all.iter().map(|one| count(one)).fold(0, u64::saturating_add);
        let total = Self {
            early_verdicts: sum(|one| one.early_verdicts),
            audited: sum(|one| one.audited),
            checkpointed_failures: sum(|one| one.checkpointed_failures),
            paired: sum(|one| one.paired),
            controls: sum(|one| one.controls),
            disturbed_runs: sum(|one| one.disturbed_runs),
            distrusted_runs: sum(|one| one.distrusted_runs),
            ..Self::default()
        };
        let untraced = sum(|one| u64::from(one.untraced_runs > 0));
        all.iter().all(|one| one.is_known()).then(|| match all {
            [only] => only.to_string(),
            _ => format!("untraced runs for {untraced} of {} experiments, {}", all.len(), total.other_checks()),
        })
    }

    fn other_checks(&self) -> String {
        let share = |part, all, noun, verb| (all > 0).then(|| format!("{part} of {} {verb}", counted(all, noun)));
        let redone = |count, why| (count > 0).then(|| format!("{} redone {why}", counted(count, "run")));
        let parts = [
            share(self.audited, self.early_verdicts, "early verdict", "audited"),
            share(self.paired, self.checkpointed_failures, "checkpointed failure", "paired"),
            Some(counted(self.controls, "control")),
            redone(self.disturbed_runs, "after trouble from outside"),
            redone(self.distrusted_runs, "without a distrusted shortcut"),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `1 untraced run, 3 of 80 early verdicts audited, 2 controls`.
impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let untraced = match (self.untraced_runs, &self.why_not_untraced) {
            (0, Some(why)) => format!("no untraced run ({why})"),
            (runs, _) => counted(runs, "untraced run"),
        };
        write!(f, "{untraced}, {}", self.other_checks())
    }
}
