//! The experiments that some results hold: their names, and what weakens each.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{
    design::{Design, Tool},
    labels::labels,
    run::{Run, Standing},
    source::Source,
    sweeps::Coverage,
    unread::Unread,
};
use crate::{
    config::Settings,
    doubt::DoubtCounts,
    fault::{Model, Site},
    outcome::Outcome,
    store::record::{Checked, Section, Shard},
    text,
    trial::Distrusted,
};

/// The runs of one section's name and one [`Design`], over all their campaigns and shards.
#[derive(Default)]
pub struct Experiment<'a> {
    pub section: String,
    /// The start of its first campaign's id.
    pub tag: String,
    /// What sets it apart, if another experiment has that section's name too.
    pub label: Option<String>,
    pub design: Design,
    pub campaigns: BTreeSet<String>,
    /// One for each campaign and shard, the earliest first. Empty for logs in CAROL-FI's format.
    pub setups: Vec<(&'a Source, &'a Section)>,
    pub(super) runs: Runs,
    /// Only for a sweep that has records.
    pub(super) coverage: Coverage,
    /// The shards whose runs do not count, since others have found these shortcuts wrong.
    outdated: (BTreeSet<Shard>, Distrusted),
}

#[derive(Default)]
pub(super) struct Runs {
    counted: u64,
    failed: u64,
    unconfirmed: u64,
    repeated: u64,
    unconfirmed_successes: u64,
    /// Of the counted runs.
    doubts: DoubtCounts,
    checked: Checked,
    unread: Unread,
    /// Of all runs. Logs in CAROL-FI's format have no settings to tell these.
    models: BTreeSet<Model>,
    sites: BTreeSet<Site>,
}

impl Experiment<'_> {
    /// `SECTION` or `SECTION@TAG`, which also names it in a path.
    pub fn id(&self) -> String {
        if self.label.is_some() { format!("{}@{}", self.section, self.tag) } else { self.section.clone() }
    }

    /// Such as `solver@3fa85f64 (detectExitCode 77)`.
    pub fn name(&self) -> String {
        self.label.as_ref().map_or_else(|| self.id(), |label| format!("{} ({label})", self.id()))
    }

    fn settings(&self) -> Option<&Settings> {
        self.setups.first().map(|(_, section)| &section.settings)
    }

    /// Without what its lists have added.
    pub fn written_section(&self) -> &str {
        self.settings().map_or(&self.section, |settings| &settings.written_section)
    }

    pub fn tags(&self) -> &BTreeMap<String, String> {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        self.settings().map_or(&NONE, |settings| &settings.tags)
    }

    /// `None` if its runs do not say, or differ.
    pub fn model(&self) -> Option<Model> {
        only(&self.runs.models, self.settings().map(|settings| settings.population.model))
    }

    pub fn site(&self) -> Option<Site> {
        only(&self.runs.sites, self.settings().map(|settings| settings.population.site))
    }

    /// The sound runs on record and those that its campaigns planned, if some are missing.
    pub fn shortfall(&self) -> Option<(u64, u64)> {
        if let Some(sweep) = &self.design.sweep {
            let sound = if self.setups.is_empty() { self.runs.unconfirmed } else { self.coverage.runs() };
            return (self.runs.counted < sweep.runs).then_some((sound, sweep.runs));
        }
        let mut planned = BTreeMap::<_, u64>::new();
        for (Source { header, .. }, section) in &self.setups {
            let most = planned.entry(&header.campaign).or_default();
            *most = header.iterations_of(section).max(*most);
        }
        let sound = self.runs.counted + self.runs.repeated;
        let planned = planned.into_values().fold(0, u64::saturating_add).max(sound + self.runs.unconfirmed);
        (sound < planned).then_some((sound, planned))
    }

    /// The faults of a sweep that count as no success, and were one when it was repeated.
    pub fn unsteady_successes(&self) -> u64 {
        self.coverage.unsteady()
    }

    /// Whether it is proved to have read none of the faults in its exposed buffers.
    pub fn read_no_fault(&self) -> bool {
        self.runs.unread.is_all()
    }

    pub fn counted_runs(&self) -> u64 {
        self.runs.counted
    }

    /// Of the runs that count.
    pub fn checked(&self) -> Checked {
        self.setups.iter().fold(self.runs.checked.clone(), |sum, (_, section)| sum.plus(&section.checks))
    }

    pub(super) fn distrust(&mut self, shard: Shard, shortcuts: Distrusted) {
        self.outdated.0.insert(shard);
        self.outdated.1 = self.outdated.1.and(shortcuts);
    }

    /// About the runs that others have shown to be made with a wrong shortcut.
    fn distrust_warnings(&self) -> [Option<String>; 2] {
        let (shards, shortcuts) = &self.outdated;
        let of_shards = shards.first().map(|first| {
            let more = if shards.len() > 1 { format!(" and {} more", shards.len() - 1) } else { String::new() };
            format!(
                "the runs of shard {first}{more} do not count, since {} failed a check in another; --resume repeats \
                 them, in a logs folder that has that shard too",
                shortcuts.names()
            )
        });
        let of_campaign = |id: &String| {
            let own = self.setups.iter().filter(|(source, _)| source.header.campaign == *id);
            own.fold(Distrusted::default(), |all, (_, section)| all.and(section.distrusted()))
        };
        let all = self.setups.iter().fold(Distrusted::default(), |all, (_, section)| all.and(section.distrusted()));
        let other = self.campaigns.iter().find(|id| !of_campaign(id).covers(all));
        let of_campaigns = other.map(|id| {
            format!(
                "campaign {id:.8} may have used {}, which failed a check in another; if it did, remove it and run it \
                 again with shortcuts = off",
                all.names()
            )
        });
        [of_shards, of_campaigns]
    }

    /// Such as `begun 2026-01-01 12:00:00 in logs`.
    fn provenance(&self) -> Option<String> {
        let (Source { logs, header, .. }, _) = self.setups.first()?;
        let time = header.started.time.get(..19).map(|time| format!("begun {} ", time.replace('T', " ")));
        Some(format!("{}in {}", time.unwrap_or_default(), logs.display()))
    }

    /// All that a reader of its rates must know, from the doubts of its sections and runs on.
    pub fn warnings(&self) -> Vec<String> {
        self.bare_warnings().iter().map(|text| format!("section {}: {text}", self.id())).collect()
    }

    fn sweep_warnings(&self) -> [Option<String>; 3] {
        let Runs { repeated, unconfirmed_successes, .. } = self.runs;
        let remedy = match self.setups.is_empty() {
            true => "name the logs folder that holds _records",
            false => "`carolfi sweep --resume` finishes it, and each shard must be among the paths",
        };
        let found = match unconfirmed_successes {
            0 => String::new(),
            found => format!(". Successes so far: {found}; `carolfi runs --success` lists them"),
        };
        let unsteady = self.unsteady_successes();
        [
            self.shortfall().map(|(sound, planned)| {
                format!(
                    "no counts or rates yet, as only {sound} of the sweep's {planned} runs are confirmed. They are in the \
                     program's order and no fair sample; {remedy}{found}"
                )
            }),
            (repeated > 0).then(|| format!("{repeated} runs repeat those of an earlier sweep, and do not count")),
            (unsteady > 0).then(|| {
                format!(
                    "{unsteady} faults were a success only when the sweep was repeated, so the counts miss them; \
                     `carolfi runs --success` lists them"
                )
            }),
        ]
    }

    fn sample_warnings(&self) -> [Option<String>; 3] {
        let Runs { counted, unconfirmed, repeated, .. } = self.runs;
        let remedy = match self.design.tool {
            Tool::Folders => "name the folder that holds _records",
            _ => "--resume finishes the campaign",
        };
        [
            (counted == 0).then(|| format!("no rate yet, as its {unconfirmed} runs are no fair sample; {remedy}")),
            (counted > 0 && unconfirmed > 0)
                .then(|| format!("{unconfirmed} more runs are no fair sample yet, and do not count; {remedy}")),
            (repeated > 0).then(|| {
                format!("{repeated} runs repeat others with the same seed, and do not count; another --seed adds runs")
            }),
        ]
    }

    fn bare_warnings(&self) -> Vec<String> {
        let Runs { counted, failed, ref doubts, .. } = self.runs;
        let disturbed = self.checked().disturbed_runs;
        let tool = self.design.tool;
        let campaigns = self.campaigns.len();
        let uncounted = if self.design.sweep.is_some() { self.sweep_warnings() } else { self.sample_warnings() };
        let found = [
            (failed * 50 > counted).then(|| {
                format!(
                    "{failed} of {counted} runs got no fault or broke the harness, which may bias the rates of the \
                     others; `carolfi runs --outcome failed` gives the reasons"
                )
            }),
            (counted > 0 && disturbed > 10 + counted / 50).then(|| {
                format!(
                    "{disturbed} runs were disturbed from outside and made again, which befalls long runs most, so \
                     hangs may be too few"
                )
            }),
            (matches!(tool, Tool::CarolFi | Tool::Unknown) && campaigns > 1).then(|| {
                format!(
                    "the logs of its {campaigns} campaigns show no difference, but do not say which build each ran; \
                     `carolfi stats --by campaign` gives each"
                )
            }),
        ];
        let mut seen = HashSet::new();
        let of_sections = self.setups.iter().flat_map(|(_, section)| section.doubts_in_words());
        let of_sections = of_sections.filter(|text| seen.insert(text.clone()));
        let of_runs = doubts
            .0
            .iter()
            .map(|(kind, (runs, text))| format!("{runs} of {counted} runs have the doubt {kind}, such as: {text}"));
        of_sections
            .chain(of_runs)
            .chain(self.runs.unread.warnings(self.design.judges_output()))
            .chain(self.distrust_warnings().into_iter().chain(uncounted).chain(found).flatten())
            .collect()
    }
}

fn only<T: Copy>(of_runs: &BTreeSet<T>, of_settings: Option<T>) -> Option<T> {
    of_runs.iter().copied().next().or(of_settings).filter(|_| of_runs.len() <= 1)
}

/// What reading some results found, besides their runs.
#[derive(Default)]
pub struct Survey<'a> {
    /// [`Run::experiment`] is an index into these.
    pub experiments: Vec<Experiment<'a>>,
    /// What is missing from the files, or could not be read.
    pub notes: Vec<String>,
    by_section: BTreeMap<String, Vec<usize>>,
}

impl<'a> Survey<'a> {
    /// The experiments of each section's name, the earliest first.
    pub fn namesakes(&self) -> impl Iterator<Item = Vec<&Experiment<'a>>> {
        self.by_section.values().map(|indexes| indexes.iter().map(|&index| &self.experiments[index]).collect())
    }

    /// Which experiments share a name, and what weakens each. What holds for several is said once.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut said = Vec::new();
        for namesakes in self.namesakes() {
            if namesakes.len() > 1 {
                let each =
                    namesakes.iter().map(|one| one.provenance().map_or(one.id(), |at| format!("{}, {at}", one.id())));
                let section = &namesakes[0].section;
                let each = each.collect::<Vec<_>>().join("; ");
                warnings.push(format!("section {section} names unlike experiments, which are kept apart: {each}"));
            }
            said.extend(namesakes.iter().flat_map(|one| one.bare_warnings().into_iter().map(|text| (one.id(), text))));
        }
        warnings.extend(text::by_text(said).iter().map(|(ids, said)| format!("{}: {said}", text::sections(ids))));
        warnings
    }

    /// The index of the experiment that this section of a campaign belongs to.
    pub(super) fn add(&mut self, campaign: &str, section: &str, design: Design) -> usize {
        let experiments = &mut self.experiments;
        let namesakes = self.by_section.entry(section.into()).or_default();
        let index = namesakes.iter().copied().find(|&index| experiments[index].design == design).unwrap_or_else(|| {
            let id = campaign.get(..8).unwrap_or(if campaign.is_empty() { "unknown" } else { campaign });
            // Shards that differ have one id.
            let taken = namesakes.iter().filter(|&&other| experiments[other].tag.split('.').next() == Some(id)).count();
            let tag = if taken == 0 { id.into() } else { format!("{id}.{}", taken + 1) };
            namesakes.push(experiments.len());
            experiments.push(Experiment { section: section.into(), tag, design, ..Experiment::default() });
            experiments.len() - 1
        });
        experiments[index].campaigns.insert(campaign.into());
        index
    }

    /// Makes the run one of this experiment.
    pub(super) fn enter(&mut self, index: usize, run: Run<'a>) -> Run<'a> {
        let runs = &mut self.experiments[index].runs;
        runs.models.extend(run.model);
        runs.sites.extend(run.site);
        match run.standing {
            Standing::Counted => runs.counted += 1,
            Standing::Unconfirmed => runs.unconfirmed += 1,
            Standing::Repeated => runs.repeated += 1,
        }
        runs.unconfirmed_successes +=
            u64::from(run.standing == Standing::Unconfirmed && run.record.success == Some(true));
        runs.failed += u64::from(run.counts() && run.record.outcome == Outcome::Failed);
        if run.counts() {
            runs.doubts.add_run(&run.record.doubts);
            runs.checked.add_run(&run.record);
            runs.unread.add(&run.record);
        }
        Run { experiment: index, is_swept: self.experiments[index].design.sweep.is_some(), ..run }
    }

    /// Once all experiments are known.
    pub(super) fn label_namesakes(&mut self) {
        for indexes in self.by_section.values().filter(|indexes| indexes.len() > 1) {
            let designs: Vec<_> = indexes.iter().map(|&index| &self.experiments[index].design).collect();
            for (&index, label) in indexes.iter().zip(labels(&designs)) {
                self.experiments[index].label = Some(label);
            }
        }
    }
}
