//! Is B more reliable than A? Rates alone cannot say, so this compares the failures to expect of a run.

mod show;
mod side;

use anyhow::{Result, bail, ensure};

use crate::{
    config::Filter,
    fault::Site,
    outcome::Outcome,
    stats::{self, Estimate},
    store::{read::Results, record::Section},
};
use side::Side;

/// Windows that cover more different shares of their runs than this compare unlike parts.
const COVERAGE_SLACK: f64 = 1.15;
/// A few damaged records do not make a campaign unfinished.
const FINISHED: f64 = 0.99;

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
    /// What reading the results brought up.
    caveats: Vec<String>,
}

struct Pair<'a> {
    a: Side<'a>,
    b: Side<'a>,
    z: f64,
}

impl<'a> Comparison<'a> {
    pub fn new(a: &'a Results, b: &'a Results, covers: Vec<Outcome>) -> Result<Self> {
        let ((a, mut caveats), (b, more)) = (Side::all(a)?, Side::all(b)?);
        caveats.extend(more);
        let z = stats::joint_z(a.len());
        let pairs: Vec<Pair> = partners(a, b)?.map(|(a, b)| Pair { a, b, z }).collect();
        pairs.iter().try_for_each(Pair::check)?;
        Ok(Self { pairs, covers, caveats })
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

impl Pair<'_> {
    fn setups(&self) -> Option<(&Section, &Section)> {
        self.a.setup().zip(self.b.setup())
    }

    fn check(&self) -> Result<()> {
        let Self { a, b, .. } = self;
        if let Some(empty) = [a, b].into_iter().find(|side| side.tally.injected() == 0) {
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

    fn obstacle(&self) -> Option<&'static str> {
        Some(if self.either(|side| side.sites.contains(&Site::Variable)) {
            "Variable faults cannot show which program fails less. They pick each variable equally often, whatever \
             its size, so adding harmless variables lowers every rate; and a longer run is hit more often. Use them \
             to find weak variables, and run both programs with faultSite = memory or register for a verdict."
        } else if self.setups().is_some_and(|(a, b)| a.settings.inject_at.is_some() || b.settings.inject_at.is_some()) {
            "Faults placed with injectAt say nothing of the rest of the run. Run both programs without it for a \
             verdict."
        } else if self.either(|side| side.mean_bits().is_none() || side.exposure().is_none()) {
            "These logs lack the run times or the bits exposed, and rates alone cannot show which program fails \
             less. Compare the logs folders of campaigns with faultSite = memory or register for a verdict."
        } else if self.either(|side| side.is_in_doubt()) {
            "At a campaign's end a run went wrong without a fault, so its failures may have another cause. Run it anew \
             for a verdict."
        } else if self.either(|side| side.progress() < FINISHED) {
            "A campaign is unfinished, and may so far hold only early faults. Finish it with --resume for a verdict."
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
        let filtered = |setup: &Section| {
            let population = &setup.settings.population;
            [&population.variables, &population.functions, &population.files].iter().any(|f| **f != Filter::default())
        };
        let same_output = a.gold_sha256 == b.gold_sha256 || a.settings.comparison.ignore_lines.is_some();
        let detects =
            |setup: &Section| !setup.settings.detect_exit_codes.is_empty() || setup.settings.detect_file.is_some();
        [
            (filtered(a) || filtered(b), "Filters are in use: the verdict holds only for what they keep."),
            (
                self.coverage().is_some_and(|(a, b)| a.min(b) < 0.95),
                "The verdict holds only for the windows, not for whole runs.",
            ),
            (
                self.either(|side| side.reach().value < 0.9),
                "For part of the time nothing could be hit, as in a system library or outside a filter. That time \
                 counts as safe, which favours a program that moves its work there.",
            ),
            (
                self.either(|side| side.tally.many_failed()),
                "Over 2% of a side's runs are `failed` and left out. If their faults caused that, the ratio is biased; \
                 `carolfi runs --outcome failed` gives the reasons.",
            ),
            (!same_output, "The two right outputs differ: make sure that both programs do the same job."),
            (a.settings.comparison != b.settings.comparison, "The outputs were compared by different rules."),
            (a.engine != b.engine, "The engines differ, and may time a run differently."),
            (a.jobs != b.jobs, "The run times were measured with different --jobs, which can skew the ratio."),
            (self.a.cpus != self.b.cpus, "The run times were measured on different processors, which skews the ratio."),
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
