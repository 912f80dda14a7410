//! Is B more reliable than A? Rates alone cannot say, so this compares the failures to expect of a run.

mod show;
mod side;

use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::{
    config::Filter,
    fault::Site,
    outcome::Outcome,
    report::tally::{BLIND, FAILURES},
    stats::{self, Estimate},
    store::{
        read::{Results, Source},
        record::Section,
    },
};
use side::Side;

/// Windows that cover more different shares of their runs than this compare unlike parts.
const COVERAGE_SLACK: f64 = 1.15;
/// A few damaged records do not make a campaign unfinished.
const FINISHED: f64 = 0.99;
/// Where a fault can strike for less of the time than this, the rest matters.
const MOSTLY_IN_REACH: f64 = 0.9;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Better,
    Worse,
    Inconclusive,
}

impl Verdict {
    fn name(self) -> &'static str {
        ["better", "worse", "inconclusive"][self as usize]
    }
}

pub struct Comparison<'a> {
    pairs: Vec<Pair<'a>>,
    /// The outcomes that the overall verdict is about.
    covers: Vec<Outcome>,
    /// What a reader must know of the two sides.
    notes: Vec<String>,
}

struct Pair<'a> {
    a: Side<'a>,
    b: Side<'a>,
    z: f64,
    /// The verdict was asked to cover an outcome that these runs cannot have.
    is_blind_to_question: bool,
}

impl<'a> Comparison<'a> {
    /// Each side comes with the path that the user gave for it. With no outcomes `asked`, it covers all failures.
    pub fn new(a: (&'a Results, &Path), b: (&'a Results, &Path), asked: &[Outcome]) -> Result<Self> {
        let (a, of_a) = Side::all(a.0, a.1)?;
        let (b, of_b) = Side::all(b.0, b.1)?;
        let notes = of_a.iter().map(|note| format!("A: {note}")).chain(of_b.iter().map(|note| format!("B: {note}")));
        let z = stats::joint_z(a.len());
        let pair = |(a, b): (Side<'a>, Side<'a>)| {
            let is_blind_to_question = !asked.iter().all(|&outcome| a.tally.has_rate_of(outcome));
            Pair { a, b, z, is_blind_to_question }
        };
        let pairs: Vec<Pair> = partners(a, b)?.map(pair).collect();
        pairs.iter().try_for_each(Pair::check)?;
        let is_seen = |outcome: Outcome| pairs.iter().any(|pair| pair.a.tally.has_rate_of(outcome));
        let is_covered = |outcome: &Outcome| if asked.is_empty() { is_seen(*outcome) } else { asked.contains(outcome) };
        let covers = FAILURES.into_iter().filter(is_covered).collect();
        Ok(Self { pairs, covers, notes: notes.collect() })
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Worse if any pair of sections is, and better if all are.
    pub fn verdict(&self) -> Verdict {
        let verdicts = || self.pairs.iter().map(|pair| pair.verdict(&self.covers));
        if verdicts().any(|verdict| verdict == Verdict::Worse) {
            Verdict::Worse
        } else if verdicts().all(|verdict| verdict == Verdict::Better) {
            Verdict::Better
        } else {
            Verdict::Inconclusive
        }
    }

    /// Why some pair can get no verdict, whatever its runs show.
    pub fn obstacle(&self) -> Option<&'static str> {
        self.pairs.iter().find_map(Pair::obstacle)
    }
}

/// Pairs sections by their names, or else by their sites and models.
fn partners<'a>(mut a: Vec<Side<'a>>, mut b: Vec<Side<'a>>) -> Result<impl Iterator<Item = (Side<'a>, Side<'a>)>> {
    ensure!(!a.is_empty() && !b.is_empty(), "{} holds no finished runs", if a.is_empty() { "A" } else { "B" });
    let names = |sides: &[Side]| sides.iter().map(|side| side.name.clone()).collect::<Vec<_>>();
    if names(&a) != names(&b) && (a.len(), b.len()) != (1, 1) {
        let faults = |side: &Side| (side.site(), side.model());
        a.sort_by_key(faults);
        b.sort_by_key(faults);
        let distinct = a.windows(2).all(|pair| faults(&pair[0]) != faults(&pair[1]));
        ensure!(
            distinct && a.iter().map(faults).eq(b.iter().map(faults)),
            "the sections of A ({}) and of B ({}) pair up neither by name nor by site and model; name one on each \
             side, as LOGS/SECTION",
            names(&a).join(", "),
            names(&b).join(", ")
        );
    }
    Ok(a.into_iter().zip(b))
}

fn is_filtered(setup: &Section) -> bool {
    let population = &setup.settings.population;
    [&population.variables, &population.functions, &population.files].iter().any(|f| **f != Filter::default())
}

fn spares_system_libraries(side: &Side) -> bool {
    let leaves_them_out = |setup: &Section| !setup.settings.population.system_libraries && !is_filtered(setup);
    side.setup().is_some_and(leaves_them_out) && side.reach().value < MOSTLY_IN_REACH
}

impl<'a> Pair<'a> {
    fn setups(&self) -> Option<(&Section, &Section)> {
        self.a.setup().zip(self.b.setup())
    }

    fn check(&self) -> Result<()> {
        let Self { a, b, .. } = self;
        if let Some(empty) = [a, b].into_iter().find(|side| side.tally.injected() == 0 && side.tally.runs() > 0) {
            bail!("no run of {} got a fault; `carolfi runs` gives the reasons", empty.name);
        }
        let differ = |x: &str, y: &str| x != y && x != "unknown" && y != "unknown";
        let settings = self.setups().map(|(a, b)| (&a.settings, &b.settings));
        let (what, key) = if differ(a.site(), b.site()) {
            (format!("their faults hit different sites ({} and {})", a.site(), b.site()), "faultSite")
        } else if differ(a.model(), b.model()) {
            (format!("their faults follow different models ({} and {})", a.model(), b.model()), "faultModel")
        } else if settings.is_some_and(|(a, b)| a.population.bits != b.population.bits) {
            ("their faults touch different bits".into(), "bits")
        } else if settings.is_some_and(|(a, b)| a.population.registers != b.population.registers) {
            ("their faults hit different registers".into(), "onlyRegisters and skipRegisters")
        } else if settings.is_some_and(|(a, b)| a.population.system_libraries != b.population.system_libraries) {
            ("only one of them includes system libraries".into(), "systemLibraries")
        } else if a.tally.has_rate_of(Outcome::Sdc) != b.tally.has_rate_of(Outcome::Sdc) {
            ("only one of them judges its output".into(), "compare")
        } else if settings.is_some_and(|(a, b)| {
            (a.comparison.tolerance, a.comparison.abs_tolerance) != (b.comparison.tolerance, b.comparison.abs_tolerance)
        }) {
            ("they forgive different errors in the output".into(), "tolerance and absTolerance")
        } else {
            return Ok(());
        };
        bail!("{} and {} cannot be compared: {what}; run both with the same {key}", a.name, b.name)
    }

    /// The share of each side's run that its window covers.
    fn coverage(&self) -> Option<(f64, f64)> {
        let coverage = |side: &Side| Some(side.window()?.value / side.run_time()?);
        coverage(&self.a).zip(coverage(&self.b))
    }

    fn either(&self, test: fn(&Side) -> bool) -> bool {
        test(&self.a) || test(&self.b)
    }

    fn differ_in<T: Ord>(&self, value: fn(&'a Source, &'a Section) -> T) -> bool {
        self.a.all_of(value) != self.b.all_of(value)
    }

    fn obstacle(&self) -> Option<&'static str> {
        Some(if self.either(|side| side.is_in_doubt()) {
            "In a campaign a run went wrong without a fault, so its failures may have another cause. Remove that \
             cause, and finish it with --resume for a verdict."
        } else if self.either(|side| side.progress() < FINISHED) {
            "A campaign is unfinished. Finish it with --resume for a verdict."
        } else if self.is_blind_to_question {
            "With compare = none no output is judged. Run both programs without it for a verdict on these outcomes."
        } else if self.either(|side| side.sites.contains(&Site::Variable)) {
            "Variable faults cannot show which program fails less. They pick each variable equally often, whatever \
             its size, so adding harmless variables lowers every rate; and a longer run is hit more often. Use them \
             to find weak variables, and run both programs with faultSite = memory or register for a verdict."
        } else if self.setups().is_some_and(|(a, b)| a.settings.inject_at.is_some() || b.settings.inject_at.is_some()) {
            "Faults placed with injectAt say nothing of the rest of the run. Run both programs without it for a \
             verdict."
        } else if self.either(|side| side.mean_bits().is_none() || side.exposure().is_none()) {
            "These logs lack the run times or the bits exposed, and rates alone cannot show which program fails \
             less. Compare the logs folders of campaigns with faultSite = memory or register for a verdict."
        } else if self.differ_in(|source, _| source.header.format) {
            "The campaigns are in different formats, from versions of carolfi that judge and count differently. Run \
             the older one again for a verdict."
        } else if self.differ_in(|_, setup| &setup.engine) {
            "The engines differ, and time a run differently. Run both programs with the same --engine for a verdict."
        } else if self.differ_in(|source, _| &source.header.started.host.cpu) {
            "The run times were measured on different processors. Run both programs on one kind for a verdict."
        } else if self.differ_in(|_, setup| setup.jobs) {
            "The run times were measured with different numbers of runs side by side. Run both programs with the same \
             --jobs for a verdict."
        } else if self.either(spares_system_libraries) {
            "Time in system libraries counted as safe, which favours a program that moves its work there. Run both \
             programs with systemLibraries = true for a verdict."
        } else if self.coverage().is_some_and(|(a, b)| a.max(b) > a.min(b) * COVERAGE_SLACK) {
            "The windows cover different shares of the two runs, which favours the program with more left out. Drop \
             initSignal and endSignal for a verdict; onlyFunctions can keep the faults to a part."
        } else {
            return None;
        })
    }

    /// A's and B's expected failures, where they can be compared.
    fn expected(&self, outcomes: &[Outcome]) -> Option<(Estimate, Estimate)> {
        let both = self.a.expected(outcomes, self.z).zip(self.b.expected(outcomes, self.z));
        both.filter(|_| self.obstacle().is_none())
    }

    /// B's expected failures over A's.
    fn ratio(&self, outcomes: &[Outcome]) -> Option<Estimate> {
        self.expected(outcomes).map(|(a, b)| stats::ratio(b, a))
    }

    fn verdict(&self, outcomes: &[Outcome]) -> Verdict {
        match self.ratio(outcomes) {
            Some(ratio) if ratio.high < 1.0 => Verdict::Better,
            Some(ratio) if ratio.low > 1.0 => Verdict::Worse,
            _ => Verdict::Inconclusive,
        }
    }

    /// What limits a verdict that can be given.
    fn notes(&self) -> Vec<&'static str> {
        let Some((a, b)) = self.setups().filter(|_| self.obstacle().is_none()) else { return vec![] };
        let hashes = |setup: &Section| Vec::from_iter(setup.golds.iter().map(|gold| gold.sha256.clone()));
        let ignores = a.settings.comparison.ignore_lines.is_some() || a.settings.comparison.ignore_text.is_some();
        let same_output = hashes(a) == hashes(b) || ignores;
        let detects = |Section { settings, .. }: &Section| {
            !settings.detect_exit_codes.is_empty()
                || !settings.detect_functions.is_empty()
                || settings.detect_file.is_some()
        };
        [
            (!self.a.tally.has_rate_of(Outcome::Sdc), BLIND),
            (is_filtered(a) || is_filtered(b), "Filters are in use: the verdict holds only for what they keep."),
            (
                self.coverage().is_some_and(|(a, b)| a.min(b) < 0.95),
                "The verdict holds only for the windows, not for whole runs.",
            ),
            (
                self.either(|side| side.reach().value < MOSTLY_IN_REACH),
                "For part of the time nothing could be hit, as outside a filter. The verdict holds only for the rest.",
            ),
            (
                self.either(|side| side.tally.count(Outcome::Failed) > 0),
                "Some runs are `failed`. The intervals allow for any way in which those could have ended.",
            ),
            (!same_output, "The two right outputs differ: make sure that both programs do the same job."),
            (a.settings.comparison != b.settings.comparison, "The outputs were compared by different rules."),
            (
                detects(a) || detects(b),
                "A detected error is no failure here; the cost of running again is not counted.",
            ),
        ]
        .into_iter()
        .filter_map(|(applies, note)| applies.then_some(note))
        .collect()
    }
}
