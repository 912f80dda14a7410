//! `--fail-above`: whether a rate's whole interval lies above a limit.

use std::str::FromStr;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::{
    kind::{Kind, failures_named},
    tally::{INJECTED, Tally, with_interval},
};
use crate::{
    outcome::Outcome,
    stats::{self, Estimate},
    store::read::Experiment,
    text,
};

#[derive(Debug, Clone)]
pub struct Limit {
    /// Empty for successes.
    outcomes: Vec<Kind>,
    percent: f64,
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, number) = text.split_once('=').ok_or("write OUTCOME=PERCENT with a decimal point, like sdc=0.5")?;
        let name = name.trim().to_lowercase();
        let outcomes = match Outcome::ALL.into_iter().find(|outcome| outcome.name() == name) {
            Some(outcome) => vec![outcome.into()],
            None if name == Kind::Critical.name() => vec![Kind::Critical],
            None if name == "failures" => Kind::FAILURES.into(),
            None if name == "success" || name == "successes" => vec![],
            None => {
                return Err(format!(
                    "write one of {}, critical, success, or failures",
                    Outcome::ALL.map(Outcome::name).join(", ")
                ));
            }
        };
        let number = number.trim();
        let percent = number.strip_suffix('%').unwrap_or(number).trim_end().parse().ok();
        let percent = percent.filter(|percent| (0.0..100.0).contains(percent)).map(f64::abs);
        Ok(Self { outcomes, percent: percent.ok_or("a limit is a percentage from 0 to below 100, such as 5 or 0.5%")? })
    }
}

impl Limit {
    fn name(&self) -> String {
        if self.outcomes.is_empty() { "success".into() } else { failures_named(&self.outcomes) }
    }

    /// What a verdict is about.
    fn text(&self) -> String {
        format!("{}={}%", self.name(), self.percent)
    }

    pub fn refuse_repeats(limits: &[Self]) -> Result<()> {
        match limits
            .iter()
            .enumerate()
            .find(|(at, one)| limits[..*at].iter().any(|other| other.outcomes == one.outcomes))
        {
            Some((_, repeated)) => bail!("--fail-above has two limits for {}; keep one", repeated.name()),
            None => Ok(()),
        }
    }
}

#[derive(PartialEq)]
enum Verdict {
    Above,
    /// The interval holds the limit.
    Undecided,
    Below,
    /// With the cause and its remedy.
    None(String),
}

/// One limit, applied to one experiment.
pub struct Check {
    experiment: String,
    limit: Limit,
    rate: Estimate,
    verdict: Verdict,
}

impl Check {
    pub fn new(limit: &Limit, experiment: &Experiment, total: &Tally) -> Self {
        let whole = total.of(if limit.outcomes == [Outcome::Failed.into()] { &Outcome::ALL } else { &INJECTED });
        let is_of_success = limit.outcomes.is_empty();
        let part = if is_of_success { total.successes().unwrap_or_default() } else { total.of(&limit.outcomes) };
        let rate = stats::rate(part, whole);
        let fraction = limit.percent / 100.0;
        // In percent, so that 7 of 100 do not exceed a limit of 7 by rounding.
        let exceeds = |runs: u64| 100.0 * runs as f64 > limit.percent * total.runs() as f64;
        let is_above = if total.is_exact() { exceeds(part.runs()) } else { part.runs() > 0 && rate.low > fraction };
        let unsteady = if is_of_success { experiment.unsteady_successes() } else { 0 };
        let unknown = total.runs() - whole.runs() + unsteady;
        let is_in_doubt = total.is_exact() && !is_above && exceeds(part.runs() + unknown);
        let none = |why: &str| Verdict::None(why.into());
        let verdict = if experiment.setups.iter().any(|(_, section)| section.failed_control.is_some()) {
            none("a run went wrong without a fault; remove the cause, and finish the campaign with --resume")
        } else if let Some((sound, planned)) = experiment.shortfall() {
            none(&format!(
                "the campaign is unfinished, with {sound} of {planned} runs that count; --resume finishes it"
            ))
        } else if whole.runs() == 0 {
            none("no run got a fault; `carolfi runs` gives the reasons")
        } else if is_of_success && total.successes().is_none() {
            none("no success is defined; run it with successPattern or successExitCode")
        } else if limit.outcomes == [Kind::Critical] && !total.has_rate_of(Kind::Critical) {
            none(Kind::Critical.why_unseen())
        } else if is_in_doubt {
            none(
                "the sweep has `failed` runs, or successes that came only in a repeat, which could decide it; `carolfi runs` lists them",
            )
        } else if is_above && !is_inflated(limit, total) {
            Verdict::Above
        } else if !limit.outcomes.iter().all(|&outcome| total.has_rate_of(outcome)) || is_inflated(limit, total) {
            none("with compare = none no output is judged; run it without that, or set limits for crash and hang")
        } else if experiment.read_no_fault() {
            none("the program read none of the faults; expose the buffers that it computes with")
        } else if total.is_exact() {
            Verdict::Below
        } else if stats::rate(whole, whole).low <= fraction {
            none(&format!("so few runs ({}) cannot exceed the limit, whatever their outcomes; run more", whole.runs()))
        } else if rate.high > fraction {
            Verdict::Undecided
        } else {
            Verdict::Below
        };
        Self { experiment: experiment.id(), limit: limit.clone(), rate, verdict }
    }

    fn to_json(&self) -> Value {
        let (verdict, reason) = match &self.verdict {
            Verdict::Above => ("above", None),
            Verdict::Undecided => ("undecided", None),
            Verdict::Below => ("below", None),
            Verdict::None(why) => ("none", Some(why)),
        };
        let [rate, low, high] =
            [self.rate.value, self.rate.low, self.rate.high].map(|it| reason.is_none().then_some(it));
        json!({
            "experiment": self.experiment, "outcome": self.limit.name(), "limit": self.limit.percent / 100.0,
            "rate": rate, "low": low, "high": high, "verdict": verdict, "reason": reason,
        })
    }

    fn rate_in_words(&self) -> String {
        with_interval(self.rate)
    }
}

/// Where no output is judged, SDCs pass for masked.
fn is_inflated(limit: &Limit, total: &Tally) -> bool {
    limit.outcomes == [Outcome::Masked.into()] && !total.has_rate_of(Outcome::Sdc)
}

/// Every limit, applied to every experiment.
pub struct Guard {
    pub limits: Vec<Limit>,
    pub checks: Vec<Check>,
}

impl Guard {
    /// Fails if none is, but one had no verdict: that is no pass.
    pub fn is_exceeded(&self) -> Result<bool> {
        if self.checks.iter().any(|check| check.verdict == Verdict::Above) {
            return Ok(true);
        } else if self.checks.is_empty() && !self.limits.is_empty() {
            bail!("--fail-above has no verdict: these results hold no experiment");
        }
        match &self.obstacles()[..] {
            [] => Ok(false),
            obstacles => bail!("{}", obstacles.join("\n")),
        }
    }

    fn obstacles(&self) -> Vec<String> {
        let said = self.checks.iter().filter_map(|check| match &check.verdict {
            Verdict::None(why) => Some((check.experiment.clone(), format!("{}: {why}", check.limit.text()))),
            _ => None,
        });
        let line = |(ids, why): (Vec<_>, _)| format!("--fail-above has no verdict for {}, {why}", text::sections(&ids));
        text::by_text(said).into_iter().map(|said| text::printable(&line(said))).collect()
    }

    /// What the error of [`Self::is_exceeded`] does not say.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![];
        for limit in &self.limits {
            let own = Vec::from_iter(self.checks.iter().filter(|check| check.limit.outcomes == limit.outcomes));
            let with = |verdict: Verdict| Vec::from_iter(own.iter().filter(|check| check.verdict == verdict));
            let (name, most) = (limit.name(), limit.percent);
            for check in with(Verdict::Above) {
                lines.push(format!("FAIL {}: {name} {} is above {most}%", check.experiment, check.rate_in_words()));
            }
            let undecided = with(Verdict::Undecided);
            if !undecided.is_empty() {
                let each = undecided.iter().map(|check| format!("{} {}", check.experiment, check.rate_in_words()));
                lines.push(format!(
                    "pass, but {name} is not shown to be below {most}% either: the interval holds the limit for {}; \
                     more runs narrow it",
                    text::first_few(&Vec::from_iter(each), 5)
                ));
            }
            let [below, swept] = [false, true].map(|is_exact| {
                let alike = with(Verdict::Below).into_iter().filter(|check| check.rate.is_exact() == is_exact);
                Vec::from_iter(alike.map(|check| check.experiment.clone()))
            });
            if !swept.is_empty() {
                lines.push(format!(
                    "pass: the exact rate of {name} is at most {most}% for {}",
                    text::first_few(&swept, 5)
                ));
            }
            if !below.is_empty() {
                lines.push(format!(
                    "pass: the whole interval of {name} is below {most}% for {}",
                    text::first_few(&below, 5)
                ));
            }
        }
        if self.is_exceeded().is_ok() {
            lines.extend(self.obstacles());
        }
        lines.iter().map(|line| text::printable(line)).collect()
    }

    pub fn to_json(&self) -> Value {
        json!({"exceeded": self.is_exceeded().ok(), "checks": Vec::from_iter(self.checks.iter().map(Check::to_json))})
    }
}
