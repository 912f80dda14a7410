//! One section's runs, and the failures that they predict.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use crate::{
    fault::{Model, Site},
    outcome::Outcome,
    report::{pooling, tally::Tally},
    stats::{Estimate, Measured, Sums},
    store::{
        read::{Results, Run, Source},
        record::{Section, Shard},
    },
};

#[derive(Default)]
pub struct Side<'a> {
    pub name: String,
    pub tally: Tally,
    pub models: BTreeSet<Model>,
    pub sites: BTreeSet<Site>,
    pub cpus: BTreeSet<&'a str>,
    /// One for each campaign and shard, since each has its own baseline.
    setups: BTreeMap<(&'a str, Shard), &'a Section>,
    /// The runs that each of those was to make.
    planned: BTreeMap<(&'a str, Shard), u64>,
    /// The bits exposed at the faults that had each outcome.
    bits: [Sums; 7],
    most_bits: f64,
    all_bits: f64,
    /// Injected runs that do not say how many bits were exposed.
    unweighted: u64,
    /// Moments within the run at which something qualified, and at which nothing did.
    hits: u64,
    misses: u64,
}

impl<'a> Side<'a> {
    /// Each section of the results, and the caveats of reading them.
    pub fn all(results: &'a Results) -> Result<(Vec<Self>, Vec<String>)> {
        let mut sides: BTreeMap<String, Self> = BTreeMap::new();
        let mut caveats = results.each(|run| {
            sides.entry(run.record.section.clone()).or_default().add(&run);
            Ok(())
        })?;
        let sides: Vec<Self> = sides.into_iter().map(|(name, side)| Self { name, ..side }).collect();
        for side in &sides {
            let differing = side.setups.values().find_map(|&setup| pooling::difference(side.setup()?, setup));
            if let Some(what) = differing.or((side.models.len() > 1 || side.sites.len() > 1).then_some("faults")) {
                bail!(
                    "section {} mixes campaigns that differ in their {what}; give each its own --logs folder",
                    side.name
                );
            }
        }
        caveats.extend(pooling::check_all(&results.sources));
        Ok((sides, caveats))
    }

    fn add(&mut self, run: &Run<'a>) {
        let record = &run.record;
        self.tally.add(record);
        self.models.extend(run.model);
        self.sites.extend(run.site);
        if let Some((Source { header, .. }, setup)) = run.origin {
            self.setups.insert((&header.campaign, header.shard), setup);
            let planned = self.planned.entry((&header.campaign, header.shard)).or_default();
            *planned = header.planned().max(*planned);
            self.cpus.insert(&header.started.host.cpu);
        }
        let injected = record.outcome != Outcome::Failed;
        self.hits += u64::from(injected || record.before.is_some());
        self.misses += u64::from(record.draws.saturating_sub(record.late_draws).saturating_sub(1));
        match record.population_bits.map(|bits| bits as f64) {
            _ if !injected => {}
            None => self.unweighted += 1,
            Some(bits) => {
                self.bits[record.outcome as usize].add(bits);
                (self.most_bits, self.all_bits) = (self.most_bits.max(bits), self.all_bits + bits);
            }
        }
    }

    /// `None` for logs in CAROL-FI's format.
    pub fn setup(&self) -> Option<&'a Section> {
        self.setups.values().next().copied()
    }

    /// The share of the planned runs that is on record. A shard that is missing whole biases nothing.
    pub fn progress(&self) -> f64 {
        self.tally.runs() as f64 / self.planned.values().map(|&runs| runs as f64).sum::<f64>().max(1.0)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.setups.values().any(|setup| setup.doubt.is_some())
    }

    /// The share of the window in which a fault could strike.
    pub fn reach(&self) -> Measured {
        Measured::share(self.hits, self.misses)
    }

    fn duration(&self, part: impl Fn(&Section, f64) -> f64) -> Option<Measured> {
        let part = &part;
        let lengths = self.setups.values().flat_map(|s| s.baseline.lengths.iter().map(move |&length| part(s, length)));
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

    /// The seconds of the window in which a fault could strike.
    pub fn exposure(&self) -> Option<Measured> {
        let timed = self.setup()?.settings.inject_at.is_none();
        self.window().filter(|_| timed).map(|window| window.times(self.reach()))
    }

    pub fn mean_bits(&self) -> Option<f64> {
        (self.unweighted == 0 && self.all_bits > 0.0).then(|| self.all_bits / self.tally.injected() as f64)
    }

    /// In bit-seconds: times the rate of upsets for each bit and second, it is the failures to expect of a run.
    pub fn expected(&self, outcomes: &[Outcome], z: f64) -> Option<Estimate> {
        let failing = outcomes.iter().fold(Sums::default(), |sums, &outcome| sums.plus(self.bits[outcome as usize]));
        let exposure = self.mean_bits().and(self.exposure())?;
        Some(failing.scaled_mean(self.tally.injected(), self.most_bits, exposure, z))
    }

    pub fn site(&self) -> &'static str {
        self.sites.first().map_or("unknown", |site| site.name())
    }

    pub fn model(&self) -> &'static str {
        self.models.first().map_or("unknown", |model| model.name())
    }
}
