//! Counts of outcomes, and the rates that follow from them.

use serde_json::{Map, Value, json};

use crate::{
    outcome::Outcome,
    stats::{self, Estimate},
    store::record::Record,
};

/// The outcomes of a run that was given a fault.
pub const INJECTED: [Outcome; 6] =
    [Outcome::Masked, Outcome::Sdc, Outcome::Detected, Outcome::Crash, Outcome::Hang, Outcome::NoOutput];

/// An error that the program detects is no failure.
pub const FAILURES: [Outcome; 4] = [Outcome::Sdc, Outcome::Crash, Outcome::Hang, Outcome::NoOutput];

#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// In the order of [`Outcome::ALL`].
    counts: [u64; 7],
    /// Faults that left their value as it was.
    unchanged: u64,
    false_alarms: u64,
    variables_met: u64,
    optimised_out: u64,
}

impl From<[u64; 7]> for Tally {
    fn from(counts: [u64; 7]) -> Self {
        Self { counts, ..Self::default() }
    }
}

pub fn changed_nothing(record: &Record) -> bool {
    record.outcome != Outcome::Failed && record.before.is_some() && record.before == record.after
}

impl Tally {
    pub fn add(&mut self, record: &Record) {
        self.counts[record.outcome as usize] += 1;
        self.unchanged += u64::from(changed_nothing(record));
        self.false_alarms += u64::from(record.outcome == Outcome::Detected && record.false_alarm == Some(true));
        self.variables_met += u64::from(record.variables_met.unwrap_or(0));
        self.optimised_out += u64::from(record.optimised_out.unwrap_or(0));
    }

    /// Of the outcomes alone.
    pub fn plus(&self, other: &Self) -> Self {
        Outcome::ALL.map(|outcome| self.count(outcome) + other.count(outcome)).into()
    }

    pub fn count(&self, outcome: Outcome) -> u64 {
        self.counts[outcome as usize]
    }

    pub fn sum(&self, outcomes: &[Outcome]) -> u64 {
        outcomes.iter().map(|&outcome| self.count(outcome)).sum()
    }

    pub fn runs(&self) -> u64 {
        self.sum(&Outcome::ALL)
    }

    pub fn injected(&self) -> u64 {
        self.sum(&INJECTED)
    }

    pub fn failures(&self) -> u64 {
        self.sum(&FAILURES)
    }

    /// Over 2% of the runs, which is enough to bias the rates of the others.
    pub fn many_failed(&self) -> bool {
        self.count(Outcome::Failed) * 50 > self.runs()
    }

    /// The share of the injected runs that ended in one of these ways.
    pub fn rate(&self, outcomes: &[Outcome]) -> Estimate {
        stats::wilson(self.sum(outcomes), self.injected())
    }

    pub fn optimised_out_share(&self) -> Option<f64> {
        (self.variables_met > 0).then(|| self.optimised_out as f64 / self.variables_met as f64)
    }

    /// The outcomes that occurred, and always the two that every study asks for.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let shown = |&outcome: &Outcome| self.count(outcome) > 0 || matches!(outcome, Outcome::Masked | Outcome::Sdc);
        INJECTED.into_iter().filter(shown).collect()
    }

    /// `total` is the tally of all groups.
    pub fn to_json(&self, name: &str, total: &Self) -> Value {
        let outcome = |outcome: Outcome| {
            // Failed runs are not among the injected ones, and a rate of 0 would hide them.
            let trials = if outcome == Outcome::Failed { self.runs() } else { self.injected() };
            (outcome.name().to_owned(), share_json(self.count(outcome), trials))
        };
        json!({
            "name": name,
            "runs": self.runs(),
            "injected": self.injected(),
            "outcomes": Map::from_iter(Outcome::ALL.map(outcome)),
            "failures": share_json(self.failures(), self.injected()),
            "share_of_failures": share_json(self.failures(), total.failures()),
            "unchanged": self.unchanged,
            "false_alarms": self.false_alarms,
            "optimised_out_share": self.optimised_out_share(),
        })
    }

    /// What the rates do not show, a sentence each.
    pub fn remarks(&self) -> Vec<String> {
        let (failed, detected) = (self.count(Outcome::Failed), self.count(Outcome::Detected));
        let optimised_out = percent(self.optimised_out_share().unwrap_or(0.0));
        [
            (failed, format!("Runs that got no fault or broke the harness, and are left out of every rate: {failed}.")),
            (self.unchanged, format!("Faults that changed nothing, such as zero on zero: {}.", self.unchanged)),
            (
                self.false_alarms,
                format!(
                    "False alarms, where the output was right anyway: {} of {detected} detected.",
                    self.false_alarms
                ),
            ),
            (
                self.optimised_out,
                format!("Of the variables met, {optimised_out} were optimised out and could not be hit."),
            ),
        ]
        .into_iter()
        .filter_map(|(count, remark)| (count > 0).then_some(remark))
        .collect()
    }
}

pub fn share_json(count: u64, trials: u64) -> Value {
    let Estimate { value, low, high } = stats::wilson(count, trials);
    json!({"count": count, "rate": value, "low": low, "high": high})
}

/// With one decimal, or as many more as keep a rare outcome from looking like none or all.
pub fn percent(fraction: f64) -> String {
    let gap = 100.0 * fraction.min(1.0 - fraction);
    let decimals = if gap > 0.0 { (-gap.log10()).ceil().clamp(1.0, 5.0) as usize } else { 1 };
    format!("{:.decimals$}%", 100.0 * fraction)
}

/// Such as `9.8–38.4%`.
pub fn interval(rate: Estimate) -> String {
    format!("{}–{}", percent(rate.low).trim_end_matches('%'), percent(rate.high))
}

/// To three significant digits.
pub fn figure(number: f64) -> String {
    match number {
        0.0 => "0".into(),
        f64::INFINITY => "∞".into(),
        0.001..1000.0 => format!("{number:.*}", (2.0 - number.log10().floor()) as usize),
        _ => format!("{number:.2e}"),
    }
}
