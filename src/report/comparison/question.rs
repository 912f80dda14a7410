//! What was asked of two sides, and the answer over all their pairs.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;

use super::{
    pair::{Pair, Verdict},
    partners::partners,
    side::Side,
};
use crate::{report::kind::Kind, stats, store::read::Results};

pub struct Comparison<'a> {
    pub(super) pairs: Vec<Pair<'a>>,
    /// The outcomes that the overall verdict is about.
    pub(super) covers: Vec<Kind>,
    /// For a guard: by how many percent B may be worse.
    pub(super) threshold: Option<f64>,
    /// What a reader must know of the two sides.
    pub notes: Vec<String>,
}

impl<'a> Comparison<'a> {
    /// Each side comes with the path that the user gave for it. With no outcomes `asked`, it covers all failures.
    pub fn new(
        a: (&'a Results, &Path),
        b: (&'a Results, &Path),
        asked: &[Kind],
        threshold: Option<f64>,
    ) -> Result<Self> {
        let (a, of_a) = Side::all(a.0, a.1)?;
        let (b, of_b) = Side::all(b.0, b.1)?;
        let notes = of_a.iter().map(|note| format!("A: {note}")).chain(of_b.iter().map(|note| format!("B: {note}")));
        let pairs: Vec<Pair> =
            partners(a, b)?.into_iter().map(|(a, b)| Pair::new(a, b, asked)).collect::<Result<_>>()?;
        let is_seen = |&kind: &Kind| pairs.iter().any(|pair| pair.has_rate_of(kind));
        let covers = if asked.is_empty() { Kind::FAILURES.into_iter().filter(is_seen).collect() } else { asked.into() };
        let mut comparison = Self { pairs, covers, threshold, notes: notes.collect() };
        let z = stats::joint_z(comparison.judged().count());
        comparison.pairs.iter_mut().for_each(|pair| pair.z = z);
        Ok(comparison)
    }

    /// The pairs that the overall verdict rests on. Variable faults are left out only where the same sections have others.
    pub(super) fn judged(&self) -> impl Iterator<Item = &Pair<'a>> {
        let section = |pair: &Pair<'a>| pair.a.setup().map(|setup| &setup.settings.written_section);
        let others = self.pairs.iter().filter(|pair| !pair.has_variable_faults());
        let covered = BTreeSet::from_iter(others.filter_map(section));
        let is_spare = move |pair: &Pair<'a>| section(pair).is_some_and(|section| covered.contains(section));
        self.pairs.iter().filter(move |pair| !(pair.has_variable_faults() && is_spare(pair)))
    }

    /// Worse if any pair of sections is, and better if all are.
    pub(super) fn verdict(&self) -> Verdict {
        let verdicts = || self.judged().map(|pair| pair.verdict(&self.covers));
        if verdicts().any(|verdict| verdict == Verdict::Worse) {
            Verdict::Worse
        } else if verdicts().all(|verdict| verdict == Verdict::Better) {
            Verdict::Better
        } else {
            Verdict::Inconclusive
        }
    }

    /// Why some pair can get no verdict, whatever its runs show.
    pub(super) fn obstacle(&self) -> Option<&'static str> {
        self.judged().find_map(Pair::obstacle)
    }

    /// Why a guard that has not failed cannot pass either.
    pub fn guards_obstacle(&self) -> Option<&'static str> {
        let blind_spot = || self.judged().find_map(|pair| pair.blind_spot(&self.covers, self.mark()));
        self.threshold.and_then(|_| self.obstacle().or_else(blind_spot))
    }

    /// The ratio that a decision is about.
    pub(super) fn mark(&self) -> f64 {
        1.0 + self.threshold.unwrap_or(0.0) / 100.0
    }

    /// The pairs whose whole interval lies above the threshold.
    pub(super) fn too_much_worse(&self) -> impl Iterator<Item = &Pair<'a>> {
        self.judged().filter(|pair| pair.ratio(&self.covers).is_some_and(|ratio| ratio.low > self.mark()))
    }

    pub fn fails_the_guard(&self) -> bool {
        self.threshold.is_some() && self.too_much_worse().next().is_some()
    }
}

/// Each kind of failure that its runs can have, and all together.
pub(super) fn kinds(pair: &Pair) -> impl Iterator<Item = (&'static str, &'static [Kind])> {
    let each = const { &Kind::CHOICES }.iter().filter(|&&kind| pair.has_rate_of(kind));
    each.map(|outcome| (outcome.name(), std::slice::from_ref(outcome))).chain([("failures", &Kind::FAILURES[..])])
}

pub(super) fn names(outcomes: &[Kind]) -> Vec<&'static str> {
    outcomes.iter().map(|outcome| outcome.name()).collect()
}

/// Such as `sdc + crash`.
pub(super) fn in_words(outcomes: &[Kind]) -> String {
    if outcomes == Kind::FAILURES { "all failures".into() } else { names(outcomes).join(" + ") }
}
