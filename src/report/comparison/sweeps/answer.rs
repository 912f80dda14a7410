//! The verdict on pairs of sweeps. Counts decide it, not rates: more code offers more faults.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::matching::{self, Basis, Change, Sought, Status};
use crate::{
    config::{self, Role},
    outcome::Outcome,
    report::comparison::{
        golds,
        pair::Pair,
        question::{Comparison, in_words},
        side::Side,
    },
    report::kind::Kind,
    store::record::Section,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Better,
    Same,
    Worse,
    Inconclusive,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["better", "same", "worse", "inconclusive"][self as usize]
    }
}

pub struct Sweeps<'c> {
    pub(super) comparison: &'c Comparison<'c>,
    pub(super) pairs: Vec<SweptPair<'c>>,
}

pub(super) struct SweptPair<'c> {
    pub pair: &'c Pair<'c>,
    pub sought: Sought<'c>,
    /// Only if both sides are exhaustive.
    pub matched: Option<(Vec<Change<'c>>, Basis)>,
}

impl<'c> Sweeps<'c> {
    /// `None` for random campaigns. Successes are compared where they are defined, unless outcomes are asked for.
    pub fn new(comparison: &'c Comparison<'c>, are_outcomes_asked: bool) -> Result<Option<Self>> {
        let (swept, random): (Vec<&Pair>, Vec<&Pair>) = comparison.pairs.iter().partition(|pair| pair.a.is_sweep);
        match (swept.first(), random.first()) {
            (None, _) => return Ok(None),
            (Some(one), Some(other)) => bail!(
                "{} is a sweep and {} a random campaign, which share no verdict; name one kind on each side, as \
                 LOGS/SECTION or LOGS@ID",
                one.a.name,
                other.a.name
            ),
            _ => {}
        }
        let pairs = swept.into_iter().map(|pair| SweptPair::new(pair, &comparison.covers, are_outcomes_asked));
        Ok(Some(Self { comparison, pairs: pairs.collect::<Result<_>>()? }))
    }

    /// Worse if any pair is, and better if any is and the others are the same.
    pub(super) fn verdict(&self) -> Verdict {
        let any = |verdict: &Verdict| self.pairs.iter().any(|pair| pair.verdict() == *verdict);
        [Verdict::Worse, Verdict::Inconclusive, Verdict::Better].into_iter().find(any).unwrap_or(Verdict::Same)
    }

    pub(super) fn obstacle(&self) -> Option<&'static str> {
        self.pairs.iter().find_map(SweptPair::obstacle)
    }

    pub(super) fn exceeds_threshold(&self) -> bool {
        self.pairs.iter().any(|pair| pair.is_worse_by(self.comparison.threshold.unwrap_or(0.0)))
    }

    pub fn fails_the_guard(&self) -> bool {
        self.comparison.threshold.is_some() && self.exceeds_threshold()
    }

    /// Why a guard that has not failed cannot pass either.
    pub fn guards_obstacle(&self) -> Option<&'static str> {
        let same_runs = || self.pairs.iter().find_map(|swept| swept.pair.same_runs());
        self.comparison.threshold.and_then(|_| self.obstacle().or_else(same_runs))
    }
}

fn input_of(section: &Section) -> (Option<&Vec<String>>, &Option<String>, BTreeSet<&String>) {
    let arguments = section.settings.launch.as_ref().map(|launch| &launch.arguments);
    (arguments, &section.stdin_sha256, section.inputs.values().collect())
}

impl<'c> SweptPair<'c> {
    fn new(pair: &'c Pair<'c>, covers: &'c [Kind], are_outcomes_asked: bool) -> Result<Self> {
        let Pair { a, b, .. } = pair;
        let Some((of_a, of_b)) = a.setup().zip(b.setup()).map(|(a, b)| (&a.settings, &b.settings)) else {
            bail!("sweeps are compared by their records; name the logs folders that hold _records");
        };
        ensure!(
            are_outcomes_asked || of_a.success == of_b.success,
            "{} and {} cannot be compared: they define a success differently; sweep both with the same successPattern \
             and successExitCode, or compare their failures with --outcome",
            a.name,
            b.name
        );
        let sought =
            if of_a.success.is_set() && !are_outcomes_asked { Sought::Successes } else { Sought::Failures(covers) };
        let are_filters_alike = config::keys_that_differ(of_a, of_b).into_iter().all(|key| key.role != Role::Scope);
        let mut swept = Self { pair, sought, matched: None };
        swept.matched = swept.gap().is_none().then(|| matching::changes(a, b, sought, are_filters_alike));
        Ok(swept)
    }

    /// Such as `successes` or `sdc + crash`.
    pub fn what(&self) -> String {
        match self.sought {
            Sought::Successes => "successes".into(),
            Sought::Failures(outcomes) => in_words(outcomes).trim_start_matches("all ").into(),
        }
    }

    pub fn count(&self, side: &Side) -> u64 {
        match self.sought {
            Sought::Successes => side.tally().successes().unwrap_or_default().runs(),
            Sought::Failures(outcomes) => side.tally().of(outcomes).runs(),
        }
    }

    pub fn changes(&self) -> &[Change<'c>] {
        self.matched.as_ref().map_or(&[], |(changes, _)| changes)
    }

    /// A's and B's runs with this status.
    pub fn runs(&self, status: Status) -> [u64; 2] {
        self.changes().iter().filter(|change| change.status == status).fold([0, 0], |[of_a, of_b], change| {
            let [a, b] = [&change.a, &change.b].map(|spot| spot.as_ref().map_or(0, |spot| spot.alike.runs));
            [of_a + a, of_b + b]
        })
    }

    /// Why a side may have more than its runs show.
    fn gap(&self) -> Option<&'static str> {
        let either = |test: &dyn Fn(&Side) -> bool| test(&self.pair.a) || test(&self.pair.b);
        let is_unseen = |side: &Side| match self.sought {
            Sought::Successes => false,
            Sought::Failures(_) => self.pair.is_blind_to_question && !side.tally().has_rate_of(Outcome::Sdc),
        };
        Some(if either(&|side| side.tally().runs() == 0) {
            "A sweep is unfinished or lacks a shard, so nothing shows what it does not have. Finish it with --resume."
        } else if either(&|side| side.tally().count(Outcome::Failed) > 0) {
            "A sweep has `failed` runs, so it is not exhaustive. `carolfi runs --outcome failed` gives the reasons; \
             remove those, and sweep again."
        } else if either(&|side| side.is_unsteady) && matches!(self.sought, Sought::Successes) {
            "A sweep that was repeated had other successes the second time. Make the program act the same in every run."
        } else if either(&is_unseen) {
            "With compare = none no output is judged. Sweep both programs without it for a verdict on these outcomes."
        } else {
            return None;
        })
    }

    pub fn obstacle(&self) -> Option<&'static str> {
        self.gap().or((self.runs(Status::NotSwept)[0] > 0).then_some(
            "B's filters leave out code in which A is weak. Sweep both with the same filters, which may name the \
             functions of both, and those that they call.",
        ))
    }

    /// A success that is new is a hole, however many others are closed. Any new code brings new failures.
    fn is_worse_by(&self, percent: f64) -> bool {
        let [a, b] = [&self.pair.a, &self.pair.b].map(|side| self.count(side) as f64);
        let has_new_success = matches!(self.sought, Sought::Successes) && self.runs(Status::New)[1] > 0;
        self.matched.is_some() && (100.0 * b > (100.0 + percent) * a || has_new_success)
    }

    pub fn verdict(&self) -> Verdict {
        let has_moved = matches!(self.sought, Sought::Successes) && self.runs(Status::Unclear)[1] > 0;
        match self.obstacle() {
            _ if self.is_worse_by(0.0) => Verdict::Worse,
            None if self.count(&self.pair.b) < self.count(&self.pair.a) => Verdict::Better,
            None if !has_moved => Verdict::Same,
            _ => Verdict::Inconclusive,
        }
    }

    /// What limits a verdict that can be given.
    pub fn notes(&self) -> Vec<String> {
        let Pair { a, b, .. } = self.pair;
        let Some((changes, basis)) = &self.matched else { return vec![] };
        let of_matching = match basis {
            Basis::Address => "Both sides ran one build, so faults are matched by their instruction's place.",
            Basis::SourceText => "Faults are matched by their function, the text of their line and their instruction.",
            Basis::Instruction => {
                "A source file is missing or has changed since its sweep, so faults are matched only by their function \
                 and instruction, which several lines may share."
            }
        };
        let differing =
            self.pair.differing_keys().filter(|key| matches!(key.role, Role::Scope | Role::Rule | Role::Method));
        let differing = Vec::from_iter(differing.map(|key| key.name));
        let hung = b.tally().count(Outcome::Hang);
        let is_of_success = matches!(self.sought, Sought::Successes);
        let notes = [
            (!changes.is_empty()).then(|| of_matching.into()),
            (self.runs(Status::Unclear) != [0, 0]).then(|| {
                "Those that are unclear have no sure partner on the other side: B's may be A's in a new form, or new.".into()
            }),
            (!differing.is_empty()).then(|| format!("The two sides differ in {}.", differing.join(" and "))),
            a.setup().zip(b.setup()).filter(|(a, b)| input_of(a) != input_of(b)).map(|_| {
                "The two sides have different arguments or inputs, and a sweep covers only the path that its input takes.".into()
            }),
            a.first_setup().zip(b.first_setup()).and_then(|(a, b)| golds::note(a, b)).map(String::from),
            (hung > 0 && is_of_success)
                .then(|| format!("{hung} runs of B hung and were cut off; maxWaitTime gives them longer to succeed.")),
            (b.tally().successes().is_none()).then(|| "No success is defined, so failures are compared.".into()),
        ];
        notes.into_iter().flatten().collect()
    }
}
