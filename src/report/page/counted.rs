//! The failures that rankings, headlines, the source's margin and the examples count.

use crate::{
    outcome::Outcome,
    report::{kind::Kind, tally::Tally},
};

pub struct Counted {
    /// Empty for all.
    asked: Vec<Kind>,
}

pub fn plural(kind: Kind) -> &'static str {
    match kind.outcome() {
        _ if kind == Kind::Critical => "critical SDCs",
        Outcome::Sdc => "SDCs",
        Outcome::Crash => "crashes",
        Outcome::Hang => "hangs",
        _ => "missing outputs",
    }
}

fn singular(kind: Kind) -> &'static str {
    match kind.outcome() {
        _ if kind == Kind::Critical => "critical SDC",
        Outcome::Sdc => "SDC",
        Outcome::Crash => "crash",
        Outcome::Hang => "hang",
        _ => "missing output",
    }
}

impl Counted {
    /// None stands for all.
    pub fn new(asked: &[Kind]) -> Self {
        Self { asked: if asked == Kind::FAILURES { vec![] } else { asked.into() } }
    }

    pub fn is_all(&self) -> bool {
        self.asked.is_empty()
    }

    pub fn outcomes(&self) -> &[Kind] {
        if self.is_all() { &Kind::FAILURES } else { &self.asked }
    }

    /// The outcomes of which the page gives examples.
    pub fn examples(&self) -> &[Kind] {
        if self.is_all() { &[Kind::SDC, Kind::Of(Outcome::Crash)] } else { &self.asked }
    }

    pub fn runs(&self, tally: &Tally) -> u64 {
        tally.of(self.outcomes()).runs()
    }

    /// Whether any of them could have been seen.
    pub fn is_measured(&self, tally: &Tally) -> bool {
        self.outcomes().iter().any(|&outcome| tally.has_rate_of(outcome))
    }

    /// Such as `failures`, or `SDCs and hangs`.
    pub fn plural(&self) -> String {
        self.phrase(plural, " and ").unwrap_or("failures".into())
    }

    /// Such as `failure`, or `SDC or hang`.
    pub fn singular(&self) -> String {
        self.phrase(singular, " or ").unwrap_or("failure".into())
    }

    /// Such as `a failure`, or `an SDC or hang`.
    pub fn one(&self) -> String {
        format!("{} {}", if self.asked.first() == Some(&Kind::SDC) { "an" } else { "a" }, self.singular())
    }

    /// Such as `SDC rate`, or `rate of SDCs and hangs`.
    pub fn rate(&self) -> String {
        if self.asked.len() > 1 { format!("rate of {}", self.plural()) } else { format!("{} rate", self.singular()) }
    }

    /// A title that says what it counts, unless that is all.
    pub fn title(&self, title: &str) -> String {
        if self.is_all() { title.into() } else { format!("{title} ({} only)", self.plural()) }
    }

    fn phrase(&self, word: fn(Kind) -> &'static str, before_last: &str) -> Option<String> {
        let (&last, others) = self.asked.split_last()?;
        let others: Vec<&str> = others.iter().map(|&outcome| word(outcome)).collect();
        Some([&*others.join(", "), if others.is_empty() { "" } else { before_last }, word(last)].concat())
    }
}
