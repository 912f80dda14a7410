//! Counts of outcomes, and the rates that follow from them.

use serde_json::{Map, Value, json};

use super::kind::Kind;
use crate::{
    outcome::Outcome,
    stats::{self, Count, Estimate},
    store::{
        read::{Design, Run},
        record::Record,
    },
};

/// The outcomes of a run that was given a fault.
pub const INJECTED: [Outcome; 6] =
    [Outcome::Masked, Outcome::Sdc, Outcome::Detected, Outcome::Crash, Outcome::Hang, Outcome::NoOutput];

pub const BLIND: &str = "With compare = none no output is judged: a masked run ended as usual, whatever it wrote.";

const NO_SUCCESS_DEFINED: &str =
    "No success was looked for; successPattern or successExitCode says what a fault must never bring about.";

#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// In the order of [`Outcome::ALL`].
    counts: [Count; 7],
    /// Faults that left their value as it was.
    unchanged: u64,
    false_alarms: u64,
    /// These two are weighted.
    variables_met: f64,
    optimised_out: f64,
    /// With `compare = none` no SDC can be seen.
    is_blind: bool,
    /// `None` if no run says whether it is one.
    successes: Option<Count>,
    /// The same for critical SDCs.
    critical: Option<Count>,
    with_several_faults: u64,
    /// Its runs are a sweep's, and so no sample.
    is_exact: bool,
}

/// All that the rates of outcomes take from a run. A count for each class that occurs is far smaller than a tally.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunClass {
    outcome: Outcome,
    critical: Option<bool>,
    is_blind: bool,
    is_exact: bool,
}

impl RunClass {
    pub fn of(run: &Run) -> Self {
        let Record { outcome, critical, .. } = run.record;
        Self { outcome, critical, is_blind: !run.had_output_judged(), is_exact: run.is_swept }
    }
}

/// A stuck bit that had its value already may still hold against a later write.
pub fn changed_nothing(record: &Record) -> bool {
    let is_same = match &record.several_injections {
        Some(all) => all.iter().all(|injection| injection.fault.before == injection.fault.after),
        None => record.before.is_some() && record.before == record.after,
    };
    record.outcome != Outcome::Failed && record.stuck_bit.is_none() && is_same
}

impl Tally {
    pub fn new(judges_output: bool) -> Self {
        Self { is_blind: !judges_output, ..Self::default() }
    }

    /// With what its experiment cannot see, or could have seen though no run got a fault.
    pub fn within(&self, design: &Design) -> Self {
        let critical = (design.has_critical_lines() && self.injected() == 0).then(Count::default);
        self.plus(&Self { critical, ..Self::new(design.judges_output()) })
    }

    pub fn exact_if(self, is_exact: bool) -> Self {
        Self { is_exact, ..self }
    }

    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    pub fn add(&mut self, run: &Run) {
        self.is_exact |= run.is_swept;
        self.is_blind |= !run.had_output_judged();
        self.add_record(&run.record);
    }

    pub fn add_class(&mut self, class: RunClass, runs: Count) {
        self.is_exact |= class.is_exact;
        self.is_blind |= class.is_blind;
        self.add_outcome(class.outcome, class.critical, runs);
    }

    fn add_outcome(&mut self, outcome: Outcome, critical: Option<bool>, runs: Count) {
        self.counts[outcome as usize] += runs;
        if let Some(is_critical) = critical {
            *self.critical.get_or_insert_default() +=
                if Kind::Critical.covers(outcome, is_critical) { runs } else { Count::default() };
        }
    }

    pub fn add_record(&mut self, record: &Record) {
        self.add_outcome(record.outcome, record.critical, Count::weighing(record.weight));
        if let Some(is_success) = record.success {
            *self.successes.get_or_insert_default() +=
                if is_success { Count::weighing(record.weight) } else { Count::default() };
        }
        self.with_several_faults += u64::from(record.several_injections.is_some());
        self.unchanged += u64::from(changed_nothing(record));
        self.false_alarms += u64::from(record.outcome == Outcome::Detected && record.false_alarm == Some(true));
        self.variables_met += record.weight * f64::from(record.variables_met.unwrap_or(0));
        self.optimised_out += record.weight * f64::from(record.optimised_out.unwrap_or(0));
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self {
            counts: Outcome::ALL.map(|outcome| self.of(&[outcome]) + other.of(&[outcome])),
            unchanged: self.unchanged + other.unchanged,
            false_alarms: self.false_alarms + other.false_alarms,
            variables_met: self.variables_met + other.variables_met,
            optimised_out: self.optimised_out + other.optimised_out,
            is_blind: self.is_blind || other.is_blind,
            successes: self.successes.into_iter().chain(other.successes).reduce(|a, b| a + b),
            critical: self.critical.into_iter().chain(other.critical).reduce(|a, b| a + b),
            with_several_faults: self.with_several_faults + other.with_several_faults,
            is_exact: self.is_exact || other.is_exact,
        }
    }

    /// Whether its runs could have been of this kind.
    pub fn has_rate_of(&self, kind: impl Into<Kind>) -> bool {
        match kind.into() {
            Kind::Of(outcome) => !(self.is_blind && matches!(outcome, Outcome::Sdc | Outcome::NoOutput)),
            Kind::Critical => self.critical.is_some(),
        }
    }

    pub fn count(&self, outcome: Outcome) -> u64 {
        self.counts[outcome as usize].runs()
    }

    /// The runs that ended in one of these ways.
    pub fn of(&self, kinds: &[impl Copy + Into<Kind>]) -> Count {
        let runs = |kind| match kind {
            Kind::Of(outcome) => self.counts[outcome as usize],
            Kind::Critical => self.critical.unwrap_or_default(),
        };
        kinds.iter().map(|&kind| runs(kind.into())).sum::<Count>().exact_if(self.is_exact)
    }

    /// `None` where no success is defined.
    pub fn successes(&self) -> Option<Count> {
        self.successes
    }

    pub fn success_rate(&self) -> Option<Estimate> {
        Some(stats::rate(self.successes?, self.of(&INJECTED)))
    }

    /// What a reader must know wherever its runs are grouped by where their faults fell.
    pub fn remark_on_blame(&self) -> Option<String> {
        let several = self.with_several_faults;
        (several > 0).then(|| {
            format!(
                "{several} runs had several faults and are grouped by their first, though a later one may be the \
                 cause; `carolfi runs` lists all faults"
            )
        })
    }

    pub fn runs(&self) -> u64 {
        self.of(&Outcome::ALL).runs()
    }

    pub fn injected(&self) -> u64 {
        self.of(&INJECTED).runs()
    }

    pub fn failures(&self) -> u64 {
        self.of(&Kind::FAILURES).runs()
    }

    /// The share of the injected runs that ended in one of these ways.
    pub fn rate(&self, kinds: &[impl Copy + Into<Kind>]) -> Estimate {
        stats::rate(self.of(kinds), self.of(&INJECTED))
    }

    /// Its runs with these outcomes among those of its whole experiment.
    pub fn share_of(&self, outcomes: &[Kind], total: &Self) -> Estimate {
        stats::rate(self.of(outcomes), total.of(outcomes))
    }

    pub fn optimised_out_share(&self) -> Option<f64> {
        (self.variables_met > 0.0).then(|| self.optimised_out / self.variables_met)
    }

    /// The outcomes that occurred, and always the two that every study asks for.
    pub fn outcomes(&self) -> Vec<Outcome> {
        let shown = |&outcome: &Outcome| self.count(outcome) > 0 || matches!(outcome, Outcome::Masked | Outcome::Sdc);
        INJECTED.into_iter().filter(|&outcome| self.has_rate_of(outcome)).filter(shown).collect()
    }

    /// The same, with critical SDCs after all SDCs where they are told apart.
    pub fn kinds(&self) -> Vec<Kind> {
        let with_critical = |outcome| {
            [Some(Kind::Of(outcome)), (outcome == Outcome::Sdc && self.critical.is_some()).then_some(Kind::Critical)]
        };
        self.outcomes().into_iter().flat_map(with_critical).flatten().collect()
    }

    /// `total` is the tally of its whole experiment.
    pub fn to_json(&self, name: &str, total: &Self) -> Value {
        if self.is_exact && self.runs() == 0 {
            // A sweep that is not whole.
            return self.clone().exact_if(false).to_json_of_counts(name);
        }
        let outcome = |outcome: Outcome| {
            // Failed runs are not among the injected ones, and a rate of 0 would hide them.
            let whole = self.of(if outcome == Outcome::Failed { &Outcome::ALL } else { &INJECTED });
            let share = share_json(self.of(&[outcome]), whole);
            (outcome.name().to_owned(), if self.has_rate_of(outcome) { share } else { without_rate(share) })
        };
        json!({
            "name": name,
            "runs": self.runs(),
            "injected": self.injected(),
            "outcomes": Map::from_iter(Outcome::ALL.map(outcome)),
            "failures": share_json(self.of(&Kind::FAILURES), self.of(&INJECTED)),
            "share_of_failures": share_json(self.of(&Kind::FAILURES), total.of(&Kind::FAILURES)),
            "successes": self.successes.map(|successes| share_json(successes, self.of(&INJECTED))),
            "critical": self.critical.map(|critical| share_json(critical, self.of(&INJECTED))),
            "exact": self.is_exact,
            "unchanged": self.unchanged,
            "false_alarms": self.false_alarms,
            "optimised_out_share": self.optimised_out_share(),
        })
    }

    /// For the sum of unlike experiments, whose rates would depend on how many runs each got.
    pub fn to_json_of_counts(&self, name: &str) -> Value {
        let mut row = self.to_json(name, self);
        let outcomes = Outcome::ALL.map(|outcome| format!("/outcomes/{}", outcome.name()));
        for path in outcomes.iter().map(String::as_str).chain(["/failures", "/share_of_failures"]) {
            row.pointer_mut(path).into_iter().for_each(|share| *share = without_rate(share.take()));
        }
        row["successes"] = json!(self.successes.map(|_| without_rate(row["successes"].take())));
        row["critical"] = json!(self.critical.map(|_| without_rate(row["critical"].take())));
        row["exact"] = Value::Null;
        row["optimised_out_share"] = Value::Null;
        row
    }

    /// What the rates do not show, a sentence each.
    pub fn remarks(&self) -> Vec<String> {
        let failed = self.count(Outcome::Failed);
        let detected = self.count(Outcome::Detected);
        let optimised_out = percent(self.optimised_out_share().unwrap_or(0.0));
        let injected = self.of(&INJECTED);
        let hung = self.count(Outcome::Hang);
        let swept = |count| if self.is_exact { count } else { 0 };
        let worth = injected.effective_runs();
        [
            (u64::from(self.is_blind), BLIND.to_owned()),
            (
                u64::from(injected.is_weighted()),
                format!("Rates are weighted, and the runs say about as much as {worth:.0} of equal weight."),
            ),
            (failed, format!("Runs that got no fault or broke the harness, and are left out of every rate: {failed}.")),
            (swept(failed), "So the sweep is not exhaustive.".into()),
            (
                swept(hung),
                format!(
                    "Runs that hung, and were cut off before they could end: {hung}. maxWaitTime gives them longer, and \
                     `stdbuf -oL` before the program shows text that it still had in its buffer."
                ),
            ),
            (swept(u64::from(self.successes.is_none() && injected.runs() > 0)), NO_SUCCESS_DEFINED.into()),
            (self.unchanged, format!("Faults that changed nothing, such as zero on zero: {}.", self.unchanged)),
            (
                self.false_alarms,
                format!(
                    "False alarms, where the output was right anyway: {} of {detected} detected.",
                    self.false_alarms
                ),
            ),
            (
                u64::from(self.optimised_out > 0.0),
                format!("Of the variables met, {optimised_out} were optimised out and could not be hit."),
            ),
        ]
        .into_iter()
        .filter_map(|(count, remark)| (count > 0).then_some(remark))
        .collect()
    }
}

pub fn share_json(part: Count, whole: Count) -> Value {
    let Estimate { value, low, high } = stats::rate(part, whole);
    json!({"count": part.runs(), "rate": value, "low": low, "high": high})
}

/// Such as `12 of 20`, or `60.0%` where counts would mislead.
pub fn portion(part: Count, whole: Count, number: impl Fn(u64) -> String) -> String {
    match whole.is_weighted() {
        true => percent(stats::rate(part, whole).value),
        false => format!("{} of {}", number(part.runs()), number(whole.runs())),
    }
}

fn without_rate(share: Value) -> Value {
    json!({"count": share["count"], "rate": null, "low": null, "high": null})
}

/// With one decimal, or as many more as keep a rare outcome from looking like none or all.
pub fn percent(fraction: f64) -> String {
    let gap = 100.0 * fraction.min(1.0 - fraction);
    let decimals = if gap > 0.0 { (-gap.log10()).ceil().clamp(1.0, 5.0) as usize } else { 1 };
    format!("{:.decimals$}%", 100.0 * fraction)
}

/// Such as `20.7% (9.8–38.4%)`, or `20.7%` for an exact rate.
pub fn with_interval(rate: Estimate) -> String {
    if rate.is_exact() { percent(rate.value) } else { format!("{} ({})", percent(rate.value), interval(rate)) }
}

/// Such as `9.8–38.4%`, and empty for an exact rate.
pub fn interval(rate: Estimate) -> String {
    if rate.is_exact() {
        return String::new();
    }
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
