//! What one step found on one side.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

/// The check that every step has: it ran to its end, and its scratch folder came and went.
pub const FINISHES: &str = "finishes";
/// How the detail of that check begins at the time limit.
pub const TIMED_OUT: &str = "timed out";
/// The reason for a step that Ctrl-C left out.
pub const INTERRUPTED: &str = "interrupted";
/// How the reason begins for a check that both passed and failed. The failure follows.
pub const UNSTEADY: &str = "unsteady: both passed and failed when repeated.";
const LONGEST_DETAIL: usize = 400;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    Failed,
    Skipped,
    /// Of steps only.
    TimedOut,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    /// One line: why it failed or was skipped, or what it measured.
    pub detail: String,
    /// How often it failed. More errors than on the baseline are a difference too.
    pub errors: u64,
}

impl Check {
    pub fn new(name: &str, status: Status, detail: impl AsRef<str>) -> Self {
        let words: Vec<_> = detail.as_ref().split_whitespace().take(LONGEST_DETAIL).collect();
        let detail = words.join(" ").chars().take(LONGEST_DETAIL).collect();
        Self { name: name.to_owned(), status, detail, errors: (status == Status::Failed).into() }
    }

    pub fn passed(name: &str) -> Self {
        Self::new(name, Status::Passed, "")
    }

    pub fn failed(name: &str, detail: impl AsRef<str>) -> Self {
        Self::new(name, Status::Failed, detail)
    }

    pub fn skipped(name: &str, reason: impl AsRef<str>) -> Self {
        Self::new(name, Status::Skipped, reason)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Attempt {
    pub status: Status,
    pub seconds: f64,
    /// Relative to the results folder.
    pub log: Option<String>,
    #[serde(rename = "counts", serialize_with = "as_counts")]
    pub checks: Vec<Check>,
}

impl Attempt {
    pub fn skipped(reason: &str) -> Self {
        Self { status: Status::Skipped, seconds: 0.0, log: None, checks: vec![Check::skipped(FINISHES, reason)] }
    }

    pub fn of(checks: Vec<Check>) -> Self {
        let mut attempt = Self { status: Status::Skipped, seconds: 0.0, log: None, checks };
        attempt.settle();
        attempt
    }

    fn settle(&mut self) {
        self.status = if self.get(FINISHES).is_some_and(|check| check.detail.starts_with(TIMED_OUT)) {
            Status::TimedOut
        } else if self.checks.iter().any(|check| check.status == Status::Failed) {
            Status::Failed
        } else if self.count(Status::Passed) > 0 {
            Status::Passed
        } else {
            Status::Skipped
        };
    }

    pub fn get(&self, name: &str) -> Option<&Check> {
        self.checks.iter().find(|check| check.name == name)
    }

    pub fn count(&self, status: Status) -> usize {
        count(&self.checks, status)
    }

    /// A check that failed once and passed once says nothing either way.
    pub fn set_aside_what_changed_in(&mut self, again: &Self) {
        for check in self.checks.iter_mut().filter(|check| check.name != FINISHES) {
            let Some(repeated) = again.get(&check.name) else { continue };
            let failure = match (check.status, repeated.status) {
                (Status::Failed, Status::Passed) => &check.detail,
                (Status::Passed, Status::Failed) => &repeated.detail,
                _ => continue,
            };
            *check = Check::skipped(&check.name, format!("{UNSTEADY} {failure}"));
        }
        self.seconds += again.seconds;
        self.settle();
    }
}

/// Counts the suite's own checks: merely finishing is no pass.
fn count(checks: &[Check], status: Status) -> usize {
    checks.iter().filter(|check| check.status == status && check.name != FINISHES).count()
}

fn as_counts<S: Serializer>(checks: &[Check], serializer: S) -> Result<S::Ok, S::Error> {
    let statuses = [Status::Passed, Status::Failed, Status::Skipped];
    serializer.collect_map(statuses.map(|status| (status, count(checks, status))))
}
