//! The notices that describe a campaign and its sections.

use std::{collections::BTreeSet, path::Path};

use crate::{
    doubt::Doubt,
    notice::{self, Notice},
    store::record::{Header, Section},
    text,
};

pub fn campaign(header: &Header, logs: &Path) {
    notice::send(&Notice::CampaignStarted {
        campaign: &header.campaign,
        seed: header.seed,
        shard: (header.shard.count() > 1).then(|| header.shard.to_string()),
        logs: logs.display().to_string(),
    });
}

pub fn section(stored: &Section, why_engine: &str, why_jobs: &str) {
    notice::send(&Notice::SectionReady {
        section: &stored.settings.section,
        engine: &stored.engine,
        why_engine,
        jobs: stored.jobs,
        why_jobs,
        baseline_seconds: stored.baseline.seconds,
        judged: judged(stored),
        notes: &stored.notes,
    });
}

/// How many runs each has.
pub fn sweeps(header: &Header) {
    for stored in &header.sections {
        let Some(sweep) = &stored.sweep else { continue };
        notice::send(&Notice::SweepListed {
            section: &stored.settings.section,
            runs: sweep.runs,
            shard_runs: (header.shard.count() > 1).then(|| header.planned(stored)),
            instructions: sweep.instructions,
            model: stored.settings.population.model.name(),
            fault_count: stored.settings.population.count,
        });
    }
}

/// The doubts that have been announced, each with its section.
#[derive(Default)]
pub struct Doubts(BTreeSet<(String, Doubt)>);

impl Doubts {
    pub fn announce_new(&mut self, stored: &Section) {
        let section = &stored.settings.section;
        for doubt in stored.doubts.iter().filter(|&doubt| self.0.insert((section.clone(), doubt.clone()))) {
            notice::send(&Notice::Doubt { section, kind: &doubt.kind, text: &doubt.text });
        }
    }
}

/// Such as `standard output, result.txt`.
pub fn judged(stored: &Section) -> String {
    const LISTED: usize = 5;
    let names = stored.golds.iter().map(|gold| gold.output.seen_from(&stored.settings.directory).to_string());
    if stored.golds.is_empty() {
        return "only how a run ends".to_owned();
    }
    text::printable(&text::first_few(&Vec::from_iter(names), LISTED))
}
