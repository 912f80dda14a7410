//! Sorts the checks of both sides into what fails only here, what fails on both, and what was not covered.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde::Serialize;

use super::{
    causes::{self, Failure, Finding},
    check::{Attempt, Check, FINISHES, Status},
    options::Suite,
};

/// Failures that no baseline excuses: lost data, and what kept a check from getting to its subject.
static INEXCUSABLE: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"\bE(NOSPC|DQUOT|IO|ROFS|NOTCONN|CONNABORTED|STALE|NOMEM|[MN]FILE)\b";
    let texts = "No space left|[Qq]uota exceeded|(I/O|Input/output) error|Read-only file|not connected|connection abort\
                 |Stale file|allocate memory|many open files|wrong data: ";
    Regex::new(&format!("{names}|{texts}")).expect("a valid pattern")
});
static PATHS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\S*/\S*").expect("a valid pattern"));
/// Paths and numbers, which differ between two runs of a suite that fail alike.
static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\S*/\S*|\d+").expect("a valid pattern"));

/// One step on both sides.
#[derive(Debug, Serialize)]
pub struct Pair {
    pub name: String,
    pub suite: Suite,
    pub here: Attempt,
    pub baseline: Option<Attempt>,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    HereOnly,
    Both,
    BaselineOnly,
    /// It fails here, and the baseline neither passes it nor excuses it.
    Uncompared,
}

impl Pair {
    /// Each check of either side, with what each side made of it.
    pub fn checks(&self) -> impl Iterator<Item = (&str, Option<&Check>, Option<&Check>)> {
        let there = |name| self.baseline.as_ref().and_then(|baseline| baseline.get(name));
        let here = self.here.checks.iter().map(move |check| (check.name.as_str(), Some(check), there(&check.name)));
        let rest = self.baseline.iter().flat_map(|baseline| &baseline.checks);
        here.chain(rest.filter(|c| self.here.get(&c.name).is_none()).map(|c| (c.name.as_str(), None, Some(c))))
    }

    fn failures(&self, class: Class, same_file_system: bool) -> impl Iterator<Item = Failure> {
        self.checks().filter_map(move |(_, here, baseline)| {
            let (found, check) = self.classify(here, baseline, same_file_system)?;
            let step = self.name.clone();
            let Check { name, detail, .. } = check.clone();
            (found == class).then_some(Failure { suite: self.suite, step, check: name, detail })
        })
    }

    fn classify<'a>(
        &self,
        here: Option<&'a Check>,
        baseline: Option<&'a Check>,
        same_file_system: bool,
    ) -> Option<(Class, &'a Check)> {
        let baseline = baseline.filter(|check| check.status != Status::Skipped);
        match (here.filter(|check| check.status == Status::Failed), baseline) {
            (Some(here), Some(baseline)) if here.errors <= baseline.errors => {
                let is_excused = !same_file_system && self.fails_alike(here, baseline);
                Some((if is_excused { Class::Both } else { Class::Uncompared }, here))
            }
            (Some(here), None) if self.baseline.is_some() => Some((Class::Uncompared, here)),
            (Some(here), _) => Some((Class::HereOnly, here)),
            (None, Some(baseline)) if baseline.status == Status::Failed => Some((Class::BaselineOnly, baseline)),
            (None, _) => None,
        }
    }

    /// Whether both sides got to the check's subject and gave the same wrong answer.
    fn fails_alike(&self, here: &Check, baseline: &Check) -> bool {
        // The other suites pass on any sound file system, and stop at their first error.
        let goes_on = matches!(self.suite, Suite::Probe | Suite::Pjdfstest | Suite::Fsstress) && here.name != FINISHES;
        // The probe's numbers are its answers.
        let ignored = if self.suite == Suite::Probe { &PATHS } else { &PARTICULARS };
        let [ours, theirs] = [here, baseline].map(|check| ignored.replace_all(&check.detail, ""));
        goes_on && ours == theirs && !INEXCUSABLE.is_match(&here.detail)
    }

    /// The names of the suite's own checks that fail here.
    pub fn failed_here(&self) -> Vec<String> {
        let failed = self.here.checks.iter().filter(|check| check.status == Status::Failed && check.name != FINISHES);
        failed.map(|check| check.name.clone()).collect()
    }

    /// Checks without a verdict on one side or on both, by reason.
    fn gaps(&self) -> impl Iterator<Item = Gap> {
        let mut gaps = BTreeMap::<String, Vec<String>>::new();
        let is_skipped = |check: &&Check| check.status == Status::Skipped;
        for (name, here, baseline) in self.checks() {
            let reason = match (here.filter(is_skipped), baseline.filter(is_skipped)) {
                (Some(here), _) => here.detail.clone(),
                (_, Some(baseline)) => format!("on the baseline: {}", baseline.detail),
                _ if here.is_none() => "not reached".to_owned(),
                _ if baseline.is_none() && self.baseline.is_some() => "on the baseline: not reached".to_owned(),
                _ => continue,
            };
            gaps.entry(reason).or_default().extend((name != FINISHES).then(|| name.to_owned()));
        }
        gaps.into_iter().map(|(reason, checks)| Gap { suite: self.suite, step: self.name.clone(), reason, checks })
    }
}

#[derive(Debug, Serialize)]
pub struct Gap {
    pub suite: Suite,
    pub step: String,
    pub reason: String,
    /// Empty means the whole step.
    pub checks: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub fail_here_only: Vec<Finding>,
    pub fail_both: Vec<Finding>,
    pub fail_uncompared: Vec<Finding>,
    pub fail_baseline_only: Vec<Finding>,
    pub skipped: Vec<Gap>,
}

impl Difference {
    /// A baseline on the same file system has the same faults, and so excuses none.
    pub fn of(pairs: &[Pair], same_file_system: bool) -> Self {
        let probe = pairs.iter().find(|pair| pair.suite == Suite::Probe);
        let here = lacking(probe.map(|pair| &pair.here));
        let baseline = lacking(probe.and_then(|pair| pair.baseline.as_ref()));
        let findings = |class: Class, lacking: &[&str]| {
            causes::group(pairs.iter().flat_map(|pair| pair.failures(class, same_file_system)).collect(), lacking)
        };
        // A feature that the baseline lacks too cannot explain a difference.
        let only_here: Vec<_> = here.iter().copied().filter(|name| !baseline.contains(name)).collect();
        Self {
            fail_here_only: findings(Class::HereOnly, &only_here),
            fail_both: findings(Class::Both, &here),
            fail_uncompared: findings(Class::Uncompared, &here),
            fail_baseline_only: findings(Class::BaselineOnly, &baseline),
            skipped: pairs.iter().flat_map(Pair::gaps).collect(),
        }
    }
}

fn lacking(probe: Option<&Attempt>) -> Vec<&str> {
    let checks = probe.into_iter().flat_map(|probe| &probe.checks);
    checks.filter(|check| check.status == Status::Failed).map(|check| check.name.as_str()).collect()
}

#[cfg(test)]
mod tests;
