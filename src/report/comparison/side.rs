//! One experiment's runs, and the failures that they predict.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Result, bail, ensure};

use crate::{
    fault::{Model, Site},
    outcome::Outcome,
    report::tally::{INJECTED, Tally},
    stats::{Count, Estimate, Measured, Sums},
    store::{
        read::{self, Experiment, Results, Run, Source},
        record::Section,
    },
    text::printable,
};

#[derive(Default)]
pub struct Side<'a> {
    pub name: String,
    pub tally: Tally,
    pub models: BTreeSet<Model>,
    pub sites: BTreeSet<Site>,
    /// One for each campaign and shard, since each has its own baseline.
    setups: Vec<(&'a Source, &'a Section)>,
    /// The bits exposed at the faults that had each outcome, times their runs' weights.
    bits: [Sums; 7],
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
        for (index, Experiment { section, design, setups, .. }) in survey.experiments.into_iter().enumerate() {
            let side = gathered.remove(&index).unwrap_or_default();
            ensure!(side.models.len() <= 1, "the logs of section {section} mix fault models; name a folder with one");
            let tally = side.tally.plus(&Tally::new(design.judges_output()));
            sides.push(Self { name: section, setups, tally, ..side });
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
        self.tally.add(run);
        let injected = record.outcome != Outcome::Failed;
        if injected || record.before.is_some() {
            self.hits += Count::weighing(record.weight);
        }
        self.misses += record.weight * f64::from(record.draws.saturating_sub(record.late_draws).saturating_sub(1));
        match record.population_bits.map(|bits| bits as f64) {
            _ if !injected => {}
            None => self.without_bits += 1,
            Some(bits) => {
                self.bits[record.outcome as usize].add(record.weight * bits);
                self.most_bits = self.most_bits.max(bits);
                self.most_weighted_bits = self.most_weighted_bits.max(record.weight * bits);
                self.all_bits += record.weight * bits;
            }
        }
    }

    /// `None` for logs in CAROL-FI's format.
    pub fn setup(&self) -> Option<&'a Section> {
        self.sections().next()
    }

    fn sections(&self) -> impl Iterator<Item = &'a Section> {
        self.setups.iter().map(|&(_, section)| section)
    }

    /// The values that its shards have.
    pub fn all_of<T: Ord>(&self, value: fn(&'a Source, &'a Section) -> T) -> BTreeSet<T> {
        self.setups.iter().map(|(source, section)| value(source, section)).collect()
    }

    /// The runs that count, over those that its largest campaign planned. A shard that is missing whole is no loss.
    pub fn progress(&self) -> f64 {
        let mut planned = BTreeMap::<_, f64>::new();
        for (Source { header, .. }, _) in &self.setups {
            *planned.entry(&header.campaign).or_default() += header.planned() as f64;
        }
        self.tally.runs() as f64 / planned.into_values().fold(1.0, f64::max)
    }

    pub fn failed_a_control(&self) -> bool {
        self.sections().any(|setup| setup.failed_control.is_some())
    }

    /// The share of the window in which a fault could fall.
    pub fn reach(&self) -> Measured {
        Measured::share(self.hits, self.misses)
    }

    fn duration(&self, part: impl Fn(&Section, f64) -> f64) -> Option<Measured> {
        let part = &part;
        let lengths = self.sections().flat_map(|s| s.baseline.lengths.iter().map(move |&length| part(s, length)));
        Some(Measured::duration(&lengths.collect::<Vec<_>>())).filter(|duration| duration.value > 0.0)
    }

    /// The seconds of an undisturbed run.
    pub fn run_time(&self) -> Option<f64> {
        Some(self.duration(|_, length| length)?.value)
    }

    pub fn window(&self) -> Option<Measured> {
        self.duration(|Section { settings, .. }, length| {
            (length.min(settings.window_end.unwrap_or(length)) - settings.window_start).max(0.0)
        })
    }

    /// The seconds of the window in which a fault could fall.
    pub fn exposure(&self) -> Option<Measured> {
        let timed = self.setup()?.settings.inject_at.is_none();
        self.window().filter(|_| timed).map(|window| window.times(self.reach()))
    }

    pub fn mean_bits(&self) -> Option<f64> {
        (self.without_bits == 0 && self.all_bits > 0.0).then(|| self.all_bits / self.tally.of(&INJECTED).weight())
    }

    /// In bit-seconds: times the rate of upsets for each bit and second, it is the failures to expect of a run.
    pub fn expected(&self, outcomes: &[Outcome], z: f64) -> Option<Estimate> {
        let failing = outcomes.iter().fold(Sums::default(), |sums, &outcome| sums.plus(self.bits[outcome as usize]));
        let exposure = self.mean_bits().and(self.exposure())?;
        let over = |sums: Sums, runs| sums.scaled_mean(runs, self.most_weighted_bits, exposure, z);
        // A fault may be why a run is `failed`, so the limits hold however those runs would have ended.
        let at_worst = failing.plus(Sums::of_equal(self.tally.of(&[Outcome::Failed]), self.most_bits));
        let value = over(failing, self.tally.of(&INJECTED)).value;
        let runs = self.tally.of(&Outcome::ALL);
        Some(Estimate { value, low: over(failing, runs).low, high: over(at_worst, runs).high.max(value) })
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
