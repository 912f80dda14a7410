//! One experiment's runs, and the failures that they predict.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Result, bail, ensure};

use super::{run_time::RunTime, swept::Swept};
use crate::{
    fault::{Model, Site},
    outcome::Outcome,
    report::{
        kind::Kind,
        tally::{INJECTED, Tally},
    },
    stats::{Count, Estimate, Measured, Sums},
    store::{
        read::{self, Experiment, Results, Run, Source},
        record::Section,
    },
    text::printable,
};

/// Some of an experiment's runs.
#[derive(Default)]
pub struct Runs {
    pub tally: Tally,
    /// The bits exposed at the faults that had each outcome, times their runs' weights.
    bits: [Sums; 7],
    critical_bits: Sums,
}

impl Runs {
    fn add(&mut self, run: &Run) {
        self.tally.add(run);
        let bits = run.record.population_bits.unwrap_or(0);
        self.bits[run.record.outcome as usize].add(run.record.weight * bits as f64);
        if Kind::Critical.holds(&run.record) {
            self.critical_bits.add(run.record.weight * bits as f64);
        }
    }

    fn bits_of(&self, kinds: &[Kind]) -> Sums {
        let bits = |&kind: &Kind| match kind {
            Kind::Of(outcome) => self.bits[outcome as usize],
            Kind::Critical => self.critical_bits,
        };
        kinds.iter().map(bits).fold(Sums::default(), Sums::plus)
    }
}

#[derive(Default)]
pub struct Side<'a> {
    pub name: String,
    pub all: Runs,
    /// By the variable that was hit, or for the sites that have none the function. Lines move as a program is changed.
    pub places: BTreeMap<Option<String>, Runs>,
    /// The same by the member that was hit.
    pub members: BTreeMap<Option<String>, Runs>,
    /// Older records name a variable and no member.
    pub lacks_members: bool,
    pub time: RunTime,
    pub models: BTreeSet<Model>,
    pub sites: BTreeSet<Site>,
    pub is_sweep: bool,
    pub swept: Swept,
    /// It is a sweep, and a repeat had successes that it lacks.
    pub is_unsteady: bool,
    /// It read none of the faults in its exposed buffers.
    pub read_no_fault: bool,
    /// One for each campaign and shard, since each has its own baseline.
    pub setups: Vec<(&'a Source, &'a Section)>,
    most_bits: f64,
    most_weighted_bits: f64,
    all_bits: f64,
    /// Injected runs that do not say how many bits were exposed.
    without_bits: u64,
    /// Moments within the run at which something qualified, and at which nothing did.
    hits: Count,
    misses: f64,
}

impl<'a> Side<'a> {
    /// Each section of the results at `path`, and what a reader must know of them.
    pub fn all(results: &'a Results, path: &Path) -> Result<(Vec<Self>, Vec<String>)> {
        let (mut gathered, survey) = results
            .gather(|sides: &mut BTreeMap<usize, Self>, run| sides.entry(run.experiment).or_default().add(&run))?;
        survey.namesakes().try_for_each(|namesakes| refuse_mixture(&namesakes, path))?;
        let notes = [survey.notes.clone(), survey.warnings()].concat();
        let mut sides = Vec::new();
        for (index, experiment) in survey.experiments.into_iter().enumerate() {
            let is_unsteady = experiment.unsteady_successes() > 0;
            let read_no_fault = experiment.read_no_fault();
            let Experiment { section, design, setups, .. } = experiment;
            let mut side = gathered.remove(&index).unwrap_or_default();
            ensure!(side.models.len() <= 1, "the logs of section {section} mix fault models; name a folder with one");
            side.all.tally = side.tally().within(&design);
            let time = RunTime::of(setups.iter().map(|&(_, setup)| setup));
            sides.push(Self {
                name: section,
                setups,
                time,
                is_sweep: design.sweep.is_some(),
                is_unsteady,
                read_no_fault,
                ..side
            });
        }
        sides.sort_by(|a, b| a.name.cmp(&b.name));
        Ok((sides, notes))
    }

    fn add(&mut self, run: &Run<'a>) {
        let record = &run.record;
        self.models.extend(run.model);
        self.sites.extend(run.site);
        if !run.counts() {
            return;
        }
        self.all.add(run);
        if run.is_swept {
            return self.swept.add(record);
        }
        let injected = record.outcome != Outcome::Failed;
        if injected {
            let place = if self.hits_variables() { &record.variable } else { &record.function };
            self.places.entry(place.clone()).or_default().add(run);
            self.members.entry(record.member.clone()).or_default().add(run);
            self.lacks_members |= record.variable.is_some() && record.member.is_none();
        }
        if injected || record.before.is_some() {
            self.hits += Count::weighing(record.weight);
        }
        self.misses += record.weight * f64::from(record.draws.saturating_sub(record.late_draws).saturating_sub(1));
        match record.population_bits.map(|bits| bits as f64) {
            _ if !injected => {}
            None => self.without_bits += 1,
            Some(bits) => {
                self.most_bits = self.most_bits.max(bits);
                self.most_weighted_bits = self.most_weighted_bits.max(record.weight * bits);
                self.all_bits += record.weight * bits;
            }
        }
    }

    pub fn tally(&self) -> &Tally {
        &self.all.tally
    }

    pub fn hits_variables(&self) -> bool {
        self.sites.iter().all(|site| matches!(site, Site::Variable | Site::Memory | Site::Exposed))
    }

    /// `None` for logs in CAROL-FI's format.
    pub fn setup(&self) -> Option<&'a Section> {
        self.sections().next()
    }

    pub fn first_setup(&self) -> Option<(&'a Source, &'a Section)> {
        self.setups.first().copied()
    }

    pub fn sections(&self) -> impl Iterator<Item = &'a Section> {
        self.setups.iter().map(|&(_, section)| section)
    }

    /// The values that its shards have.
    pub fn all_of<T: Ord>(&self, value: fn(&'a Source, &'a Section) -> T) -> BTreeSet<T> {
        self.setups.iter().map(|(source, section)| value(source, section)).collect()
    }

    /// The runs that count, over those that its largest campaign planned. A shard that is missing whole is no loss.
    pub fn progress(&self) -> f64 {
        let mut planned = BTreeMap::<_, f64>::new();
        for (Source { header, .. }, section) in &self.setups {
            *planned.entry(&header.campaign).or_default() += header.planned(section) as f64;
        }
        self.tally().runs() as f64 / planned.into_values().fold(1.0, f64::max)
    }

    pub fn failed_a_control(&self) -> bool {
        self.sections().any(|setup| setup.failed_control.is_some())
    }

    /// The share of the window in which a fault could fall.
    pub fn reach(&self) -> Measured {
        Measured::share(self.hits, self.misses)
    }

    /// The seconds of an undisturbed run.
    pub fn run_time(&self) -> Option<f64> {
        Some(self.time.whole()?.value)
    }

    pub fn peak_memory_bytes(&self) -> Option<f64> {
        self.sections().map(|setup| setup.baseline.peak_memory_bytes).min().filter(|&bytes| bytes > 0).map(|b| b as f64)
    }

    pub fn window(&self) -> Option<Measured> {
        self.time.window(&self.setup()?.settings)
    }

    /// The seconds of the window in which a fault could fall.
    pub fn exposure(&self) -> Option<Measured> {
        let timed = self.setup()?.settings.inject_at.is_none();
        self.window().filter(|_| timed).map(|window| window.times(self.reach()))
    }

    pub fn mean_bits(&self) -> Option<f64> {
        (self.without_bits == 0 && self.all_bits > 0.0).then(|| self.all_bits / self.tally().of(&INJECTED).weight())
    }

    /// In bit-seconds: times the rate of upsets for each bit and second, it is the failures to expect of a run. It is
    /// that of a campaign in which each run was made `repeats` times.
    pub fn expected(&self, runs: &Runs, outcomes: &[Kind], z: f64, repeats: u64) -> Option<Estimate> {
        let failing = runs.bits_of(outcomes).repeated(repeats);
        let count = |outcomes: &[Outcome]| self.tally().of(outcomes).repeated(repeats);
        let exposure = self.mean_bits().and(self.exposure())?;
        let over = |sums: Sums, runs| sums.scaled_mean(runs, self.most_weighted_bits, exposure, z);
        // A fault may be why a run is `failed`, so the limits hold however those runs would have ended.
        let at_worst = failing.plus(Sums::of_equal(count(&[Outcome::Failed]), self.most_bits));
        let value = over(failing, count(&INJECTED)).value;
        let all = count(&Outcome::ALL);
        Some(Estimate { value, low: over(failing, all).low, high: over(at_worst, all).high.max(value) })
    }

    pub fn site(&self) -> &'static str {
        self.sites.first().map_or("unknown", |site| site.name())
    }

    pub fn model(&self) -> &'static str {
        self.models.first().map_or("unknown", |model| model.name())
    }
}

fn refuse_mixture(namesakes: &[&Experiment], path: &Path) -> Result<()> {
    let [first, _, ..] = namesakes else { return Ok(()) };
    let path = read::split_id(path).filter(|_| !path.exists()).map_or(path, |(path, _)| path).to_string_lossy();
    let mut choices = String::new();
    for Experiment { tag, label, .. } in namesakes {
        let choice = shell_words::quote(&format!("{}@{tag}", path.trim_end_matches('/'))).into_owned();
        choices += &format!("\n  {}", printable(&format!("{choice}   # {}", label.as_deref().unwrap_or_default())));
    }
    bail!(
        "section {} in {} names unlike experiments. Name one of them, listed here from the earliest on:{choices}",
        printable(&first.section),
        printable(&path)
    )
}
