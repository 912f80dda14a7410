//! What a rate, a ranking or a verdict can count: an outcome, or the critical ones among the SDCs.

use crate::{outcome::Outcome, store::record::Record};

/// A list never has both SDCs and critical SDCs, which would count a run twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Of(Outcome),
    Critical,
}

impl Kind {
    pub const SDC: Self = Self::Of(Outcome::Sdc);

    /// An error that the program detects is no failure.
    pub const FAILURES: [Self; 4] =
        [Self::SDC, Self::Of(Outcome::Crash), Self::Of(Outcome::Hang), Self::Of(Outcome::NoOutput)];

    /// Each kind of failure that can be asked for.
    pub const CHOICES: [Self; 5] = {
        let [sdc, crash, hang, no_output] = Self::FAILURES;
        [sdc, Self::Critical, crash, hang, no_output]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Of(outcome) => outcome.name(),
            Self::Critical => "critical",
        }
    }

    /// That of its runs.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Of(outcome) => outcome,
            Self::Critical => Outcome::Sdc,
        }
    }

    pub fn holds(self, record: &Record) -> bool {
        self.covers(record.outcome, record.critical == Some(true))
    }

    pub fn covers(self, outcome: Outcome, is_critical: bool) -> bool {
        outcome == self.outcome() && (is_critical || self != Self::Critical)
    }

    /// Why an experiment has no rate of it, and the remedy.
    pub fn why_unseen(self) -> &'static str {
        match self {
            Self::Of(_) => "with compare = none no output is judged; run it without that",
            Self::Critical => "no critical lines are judged; run it with criticalLines",
        }
    }
}

impl From<Outcome> for Kind {
    fn from(outcome: Outcome) -> Self {
        Self::Of(outcome)
    }
}

/// `failures` for all of them, else such as `sdc+crash`.
pub fn failures_named(kinds: &[Kind]) -> String {
    let names = Vec::from_iter(kinds.iter().map(|kind| kind.name()));
    if kinds == Kind::FAILURES { "failures".into() } else { names.join("+") }
}
