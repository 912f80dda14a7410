//! One experiment of each side, and the verdict on the two.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::{
    golds,
    side::{Runs, Side},
};
use crate::{
    config::{self, Filter, Key, Population, RankFilter, Role},
    fault::{Lifetime, Site},
    outcome::Outcome,
    report::{
        kind::Kind,
        tally::{BLIND, INJECTED, Tally},
    },
    stats::{self, Estimate},
    store::{read::Source, record::Section},
};

/// Windows that cover more different shares of their runs than this compare unlike parts.
const COVERAGE_SLACK: f64 = 1.15;
/// A few damaged records do not make a campaign unfinished.
const FINISHED: f64 = 0.99;
/// Where a fault can fall for less of the time than this, the rest matters.
const MOSTLY_IN_REACH: f64 = 0.9;
/// A smaller difference in the machine's speed widens an interval too, but is not worth a note.
const NOTABLY_SLOWER: f64 = 1.15;
const CRITICAL_LINES: &str = "criticalLines";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Better,
    Worse,
    Inconclusive,
}

impl Verdict {
    pub(super) fn name(self) -> &'static str {
        ["better", "worse", "inconclusive"][self as usize]
    }
}

pub struct Pair<'a> {
    pub a: Side<'a>,
    pub b: Side<'a>,
    pub z: f64,
    /// The verdict was asked to cover an outcome that these runs cannot have.
    pub is_blind_to_question: bool,
}

fn is_filtered(setup: &Section) -> bool {
    let population = &setup.settings.population;
    let filters = [&population.variables, &population.members, &population.functions, &population.files];
    filters.iter().any(|filter| **filter != Filter::default())
}

fn spares_processes(setup: &Section) -> bool {
    let population = &setup.settings.population;
    population.programs != Filter::default() || population.ranks != RankFilter::default()
}

fn processors(Source { header, .. }: &Source) -> BTreeSet<&String> {
    header.resumed.iter().chain([&header.started]).map(|start| &start.host.cpu).collect()
}

fn spares_system_libraries(side: &Side) -> bool {
    let leaves_them_out = |setup: &Section| !setup.settings.population.system_libraries && !is_filtered(setup);
    side.setup().is_some_and(leaves_them_out) && side.reach().value < MOSTLY_IN_REACH
}

impl<'a> Pair<'a> {
    pub fn new(a: Side<'a>, b: Side<'a>, asked: &[Kind]) -> Result<Self> {
        let is_blind_to_question = !asked.iter().all(|&outcome| a.tally().has_rate_of(outcome));
        let pair = Self { a, b, z: stats::joint_z(1), is_blind_to_question };
        pair.check()?;
        ensure!(
            !asked.contains(&Kind::Critical) || pair.has_rate_of(Kind::Critical),
            "--outcome critical cannot apply to {} and {}; run both with the same criticalLines",
            pair.a.name,
            pair.b.name
        );
        Ok(pair)
    }

    /// Whether both sides could see this kind of run, and mean the same by it.
    pub fn has_rate_of(&self, kind: Kind) -> bool {
        let [a, b] = [&self.a, &self.b].map(|side| side.setup()?.settings.comparison.critical_pattern());
        if kind == Kind::Critical { a.is_some() && a == b } else { self.a.tally().has_rate_of(kind) }
    }

    /// The kinds of run that get a row.
    pub fn occurring(&self) -> Vec<Kind> {
        let all = self.a.tally().plus(self.b.tally()).kinds();
        all.into_iter().filter(|&kind| self.has_rate_of(kind)).collect()
    }

    /// The words that the two names share, such as `qsort-single` of `qsort-O0-single` and `qsort-O2-single`.
    pub fn label(&self) -> String {
        let (a, b) = (&self.a.name, &self.b.name);
        let of_b = BTreeSet::from_iter(b.split('-'));
        let shared = Vec::from_iter(a.split('-').filter(|word| of_b.contains(word)));
        let is_one_word_apart = !shared.is_empty() && shared.len() + 1 >= a.split('-').count();
        if is_one_word_apart { shared.join("-") } else { format!("{a} / {b}") }
    }

    fn setups(&self) -> Option<(&Section, &Section)> {
        self.a.setup().zip(self.b.setup())
    }

    fn check(&self) -> Result<()> {
        let Self { a, b, .. } = self;
        if let Some(empty) = [a, b].into_iter().find(|side| side.tally().injected() == 0 && side.tally().runs() > 0) {
            bail!("no run of {} got a fault; `carolfi runs` gives the reasons", empty.name);
        }
        if a.is_sweep != b.is_sweep {
            let (sweep, random) = if a.is_sweep { ("A", "B") } else { ("B", "A") };
            bail!(
                "{} and {} cannot be compared: {sweep} is a sweep, which tries each fault once, and {random} draws them \
                 at random; make both with carolfi sweep, or both with carolfi run",
                a.name,
                b.name
            );
        }
        let differ = |x: &str, y: &str| x != y && x != "unknown" && y != "unknown";
        // Logs in CAROL-FI's format have no settings, but their runs may show these.
        let (what, key) = if differ(a.site(), b.site()) {
            (format!("their faults hit different sites ({} and {})", a.site(), b.site()), "faultSite")
        } else if differ(a.model(), b.model()) {
            (format!("their faults follow different models ({} and {})", a.model(), b.model()), "faultModel")
        } else if a.tally().has_rate_of(Outcome::Sdc) != b.tally().has_rate_of(Outcome::Sdc) {
            ("only one of them judges its output".into(), "compare")
        } else if let Some((how, key)) = self.differing_keys().find_map(|key| match key.role {
            Role::Measure(how) => Some((how, key.name)),
            _ => None,
        }) {
            (how.into(), key)
        } else {
            return Ok(());
        };
        bail!("{} and {} cannot be compared: {what}; run both with the same {key}", a.name, b.name)
    }

    pub fn differing_keys(&self) -> impl Iterator<Item = &'static Key> {
        self.setups().into_iter().flat_map(|(a, b)| config::keys_that_differ(&a.settings, &b.settings))
    }

    /// The share of each side's run, or of the windows that it marks, between `initSignal` and `endSignal`.
    fn coverage(&self) -> Option<(f64, f64)> {
        let coverage = |side: &Side| Some(side.window()?.value / side.time.marked()?.value);
        coverage(&self.a).zip(coverage(&self.b))
    }

    fn either(&self, test: fn(&Side) -> bool) -> bool {
        test(&self.a) || test(&self.b)
    }

    fn either_has(&self, test: fn(&Population) -> bool) -> bool {
        self.setups().is_some_and(|(a, b)| test(&a.settings.population) || test(&b.settings.population))
    }

    fn differ_in<T: Ord>(&self, value: fn(&'a Source, &'a Section) -> T) -> bool {
        self.a.all_of(value) != self.b.all_of(value)
    }

    /// Such faults find weak variables. Beside other sites they are shown, and leave the verdict to those.
    pub fn has_variable_faults(&self) -> bool {
        self.either(|side| side.sites.contains(&Site::Variable))
    }

    pub fn obstacle(&self) -> Option<&'static str> {
        Some(if self.either(|side| side.failed_a_control()) {
            "In a campaign a run went wrong without a fault, so its failures may have another cause. Remove that \
             cause, and finish it with --resume for a verdict."
        } else if self.either(|side| side.progress() < FINISHED) {
            "A campaign is unfinished. Finish it with --resume for a verdict."
        } else if self.is_blind_to_question {
            "With compare = none no output is judged. Run both programs without it for a verdict on these outcomes."
        } else if self.either_has(|population| population.site == Site::Instruction) {
            "Faults in instructions strike by the instruction, not by the bit and the second, so run times cannot weigh \
             them. For a verdict, make both with carolfi sweep and compare those."
        } else if self.either_has(|population| population.count > 1) {
            "How often one run meets several faults does not grow in step with its length and size, so run times cannot \
             weigh them. For a verdict, run both with faultCount = 1, or compare sweeps of pairs."
        } else if self.either_has(|population| population.lifetime != Lifetime::Once) {
            "A fault that lasts may be there before a run begins, however short that is, so run times cannot weigh it. \
             For a verdict, run both with a model that flips bits, or compare sweeps."
        } else if self.has_variable_faults() {
            "Variable faults cannot show which program fails less. They pick each variable equally often, whatever \
             its size, so adding harmless variables lowers every rate; and a longer run is hit more often. For a \
             verdict, run both programs again with --set faultSite=memory,register."
        } else if self.setups().is_some_and(|(a, b)| a.settings.inject_at.is_some() || b.settings.inject_at.is_some()) {
            "Faults placed with injectAt say nothing of the rest of the run. Run both programs without it for a \
             verdict."
        } else if self.either(|side| side.mean_bits().is_none() || side.exposure().is_none()) {
            "These logs lack the run times or the bits exposed, and rates alone cannot show which program fails \
             less. Compare the logs folders of campaigns with faultSite = memory or register for a verdict."
        } else if self.differ_in(|_, setup| setup.began_in_format_1()) {
            "The campaigns are in different formats, from versions of carolfi that judge and count differently. Run \
             the older one again for a verdict."
        } else if self.differ_in(|_, setup| &setup.engine) {
            "The engines differ, and time a run differently. Run both programs with the same --engine for a verdict."
        } else if self.differ_in(|source, _| processors(source)) {
            "The run times were measured on different processors. Run both programs on one kind for a verdict."
        } else if self.differ_in(|_, setup| setup.jobs) {
            "The run times were measured with different numbers of runs side by side. Run both programs with the same \
             --jobs for a verdict."
        } else if self.a.time.has_marked_windows() != self.b.time.has_marked_windows() {
            "Only one program marks windows, so its time outside them counted as safe and the other's did not. Mark the \
             same work in both, or in neither, for a verdict."
        } else if self.either(|side| side.read_no_fault) {
            "A program read none of the faults in its exposed buffers, so it may compute with a copy of them. Expose the \
             memory that it reads for a verdict."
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
    pub fn expected(&self, outcomes: &[Kind]) -> Option<(Estimate, Estimate)> {
        self.expected_of((&self.a.all, &self.b.all), outcomes, 1)
    }

    pub fn expected_of(&self, runs: (&Runs, &Runs), outcomes: &[Kind], repeats: u64) -> Option<(Estimate, Estimate)> {
        let of = |side: &Side, runs| side.expected(runs, outcomes, self.z, repeats);
        of(&self.a, runs.0).zip(of(&self.b, runs.1)).filter(|_| self.obstacle().is_none())
    }

    /// B's expected failures over A's.
    pub fn ratio(&self, outcomes: &[Kind]) -> Option<Estimate> {
        self.expected(outcomes).map(|expected| self.ratio_of(expected))
    }

    /// Of two figures that hold their sides' run times. A slower machine may have slowed its program by as much as
    /// its speed test, or not at all.
    pub fn ratio_of(&self, (a, b): (Estimate, Estimate)) -> Estimate {
        let ratio = stats::ratio(b, a);
        let slowness = self.slowness_of_b();
        Estimate { low: ratio.low / slowness.max(1.0), high: ratio.high / slowness.min(1.0), ..ratio }
    }

    fn slowness_of_b(&self) -> f64 {
        self.b.time.slowness_against(&self.a.time).unwrap_or(1.0)
    }

    /// B's run time over A's.
    pub fn overhead(&self) -> Option<Estimate> {
        Some(self.ratio_of((self.a.time.whole()?.interval(), self.b.time.whole()?.interval())))
    }

    pub fn verdict(&self, outcomes: &[Kind]) -> Verdict {
        match self.ratio(outcomes) {
            Some(ratio) if ratio.high < 1.0 => Verdict::Better,
            Some(ratio) if ratio.low > 1.0 => Verdict::Worse,
            _ => Verdict::Inconclusive,
        }
    }

    pub fn same_runs(&self) -> Option<&'static str> {
        let [a, b] = [&self.a, &self.b].map(Side::tally);
        let is_same = !self.differ_in(|source, setup| (&source.header.campaign, &setup.settings.section))
            && Outcome::ALL.iter().all(|&outcome| a.count(outcome) == b.count(outcome));
        is_same.then_some("Both sides are the very same runs. Give each program a logs folder of its own.")
    }

    /// Why a guard that allows the ratio `mark` would pass without having looked.
    pub fn blind_spot(&self, outcomes: &[Kind], mark: f64) -> Option<&'static str> {
        if let Some(reason) = self.same_runs() {
            return Some(reason);
        }
        let [a, b] = [&self.a, &self.b].map(Side::tally);
        let is_open = self.ratio(outcomes)?.high > mark;
        let worth = |tally: &Tally| tally.of(&INJECTED).effective_runs().round() as u64;
        (is_open && stats::largest_provable_ratio(worth(b), worth(a), self.z) <= mark)
            .then_some("With so few runs, B would pass even if all of its runs failed and none of A's. Raise -i.")
    }

    /// What limits a verdict that can be given.
    pub fn notes(&self) -> Vec<String> {
        let Some((a, b)) = self.setups().filter(|_| self.obstacle().is_none()) else { return vec![] };
        let of_golds = self.a.first_setup().zip(self.b.first_setup()).and_then(|(a, b)| golds::note(a, b));
        let detects = |Section { settings, .. }: &Section| {
            !settings.detect_exit_codes.is_empty()
                || !settings.detect_functions.is_empty()
                || settings.detect_file.is_some()
        };
        let differing = |role| Vec::from_iter(self.differing_keys().filter(|key| key.role == role).map(|key| key.name));
        let methods = differing(Role::Method);
        let unlike_methods = format!("The two sides differ in {}, which can change outcomes.", methods.join(" and "));
        let slowness = self.slowness_of_b();
        let (slower, factor) = if slowness > 1.0 { ("B", slowness) } else { ("A", 1.0 / slowness) };
        let unlike_speeds =
            format!("The machine was slower all through {slower}'s campaign, and the intervals are wider for it.");
        [
            (factor > NOTABLY_SLOWER, unlike_speeds.as_str()),
            (!self.a.tally().has_rate_of(Outcome::Sdc), BLIND),
            (
                [a, b].into_iter().any(|setup| is_filtered(setup) || spares_processes(setup))
                    || self.either_has(|population| population.instructions != Filter::default()),
                "Filters are in use: the verdict holds only for what they keep.",
            ),
            (
                self.coverage().is_some_and(|(a, b)| a.min(b) < 0.95),
                "The verdict holds only for the windows, not for whole runs.",
            ),
            (
                self.a.time.has_marked_windows(),
                "The verdict holds only for the windows that the programs mark: work that one moves out of them counts as safe.",
            ),
            (
                self.a.sites.contains(&Site::Exposed),
                "The verdict holds only for the exposed buffers: copies and checksums that are not exposed count as safe.",
            ),
            (
                self.either(|side| side.reach().value < MOSTLY_IN_REACH),
                "For part of the time nothing could be hit, as outside a filter. The verdict holds only for the rest.",
            ),
            (
                self.either(|side| side.tally().count(Outcome::Failed) > 0),
                "Some runs are `failed`. The intervals allow for any way in which those could have ended.",
            ),
            (of_golds.is_some(), of_golds.unwrap_or_default()),
            (
                differing(Role::Rule).iter().any(|&key| key != CRITICAL_LINES),
                "The outputs were compared by different rules.",
            ),
            (
                differing(Role::Rule).contains(&CRITICAL_LINES),
                "The sides differ in criticalLines, so critical SDCs are not compared.",
            ),
            (
                a.settings.success.is_set() || b.settings.success.is_set(),
                "The verdict is about failures. Comparing sweeps shows which successes were removed.",
            ),
            (!methods.is_empty(), &unlike_methods),
            (
                detects(a) || detects(b),
                "A detected error is no failure here; the cost of running again is not counted.",
            ),
        ]
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, note)| note.to_owned())
        .collect()
    }
}
