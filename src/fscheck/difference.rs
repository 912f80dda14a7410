//! Sorts the checks of both sides into what fails only here, what fails on both, and what was not covered.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    causes::{self, Failure, Finding},
    check::{Attempt, Check, FINISHES, Status},
    options::Suite,
};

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
    /// It fails here, and the baseline has no verdict on it.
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

    fn failures(&self, class: Class) -> impl Iterator<Item = Failure> {
        self.checks().filter_map(move |(_, here, baseline)| {
            let (found, check) = self.classify(here, baseline)?;
            let step = self.name.clone();
            let Check { name, detail, .. } = check.clone();
            (found == class).then_some(Failure { suite: self.suite, step, check: name, detail })
        })
    }

    fn classify<'a>(&self, here: Option<&'a Check>, baseline: Option<&'a Check>) -> Option<(Class, &'a Check)> {
        let baseline = baseline.filter(|check| check.status != Status::Skipped);
        match (here.filter(|check| check.status == Status::Failed), baseline) {
            (Some(here), Some(baseline)) if here.errors <= baseline.errors => Some((Class::Both, here)),
            (Some(here), None) if self.baseline.is_some() => Some((Class::Uncompared, here)),
            (Some(here), _) => Some((Class::HereOnly, here)),
            (None, Some(baseline)) if baseline.status == Status::Failed => Some((Class::BaselineOnly, baseline)),
            (None, _) => None,
        }
    }

    /// The names of the suite's own checks that would count as differences.
    pub fn failed_only_here(&self) -> Vec<String> {
        self.failures(Class::HereOnly).map(|failure| failure.check).filter(|check| check != FINISHES).collect()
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
    pub fn of(pairs: &[Pair]) -> Self {
        let probe = pairs.iter().find(|pair| pair.suite == Suite::Probe);
        let here = lacking(probe.map(|pair| &pair.here));
        let baseline = lacking(probe.and_then(|pair| pair.baseline.as_ref()));
        let findings = |class: Class, lacking: &[&str]| {
            causes::group(pairs.iter().flat_map(|pair| pair.failures(class)).collect(), lacking)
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
