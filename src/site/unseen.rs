//! What an engine cannot show of a stopped program, and the error where that matters.

use std::fmt;

use crate::dwarf::PossibleCall;

/// Frames of a thread that the engine cannot show.
#[derive(Debug, Clone)]
pub struct Unseen {
    /// A clause, such as "the stack cannot be unwound past `f`".
    pub cause: String,
    /// What would bring them into sight, if anything would, such as "use engine = ptrace".
    pub remedy: Option<String>,
    /// Every one of them is among these. `None` if they may be any.
    pub possible_calls: Option<Vec<PossibleCall>>,
}

impl Unseen {
    pub(super) fn may_have(&self, test: impl Fn(&PossibleCall) -> bool) -> bool {
        self.possible_calls.as_ref().is_none_or(|possible_calls| possible_calls.iter().any(test))
    }

    pub(super) fn refusal(&self, remedy: &str) -> OutOfSight {
        let own = self.remedy.as_ref().map(|own| format!("{own}, or ")).unwrap_or_default();
        OutOfSight(format!("{}; {own}{remedy}", self.cause))
    }
}

/// The error of `Selector::choose` where part of the population was out of sight. Drawing another moment would bias
/// the rates, so the run fails with this reason, and a campaign with more than a few such runs stops.
#[derive(Debug)]
pub struct OutOfSight(pub String);

impl OutOfSight {
    /// How a failed run's reason then starts.
    pub const REASON: &str = "could not look";
}

impl fmt::Display for OutOfSight {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", Self::REASON, self.0)
    }
}

impl std::error::Error for OutOfSight {}
