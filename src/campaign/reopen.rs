//! A stored section, made ready to run again.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{baseline, scratch::Scratch, setup, target::Target};
use crate::{
    config::Settings,
    engine::{Engine, Measurement, schedule::Schedule},
    judge::{Gold, Judge, Outputs},
    store::{
        layout::Part,
        record::{GoldFile, Header},
    },
};

pub struct Reopened {
    pub settings: Settings,
    pub engine: Box<dyn Engine>,
    /// Compares with the gold that the campaign kept.
    pub judge: Judge,
    pub baseline: Measurement,
    pub schedule: Schedule,
    scratch: Scratch,
}

impl Reopened {
    /// An empty folder for one worker.
    pub fn scratch(&self) -> Result<PathBuf> {
        self.scratch.for_job(0)
    }
}

/// Refuses a program that has changed. `setupScript` runs only if the section's files are gone.
pub fn reopen(part: &Part, header: &Header, section: usize) -> Result<Reopened> {
    let stored = header.sections.get(section).context("the campaign has no such section")?;
    let settings = &stored.settings;
    let open = || Target::open(&Settings { gold_file: None, ..settings.clone() });
    let target = match open() {
        Err(_) if settings.setup_script.is_some() => setup::run_script(settings).and_then(|()| open()),
        opened => opened,
    }?;
    let changes = target.changes_since(stored);
    ensure!(changes.is_empty(), "{} has changed since the campaign; restore it", changes.join(" and "));
    let mut golds = Outputs::new();
    for GoldFile { output, sha256 } in &stored.golds {
        let gold = std::path::absolute(part.gold(sha256))?;
        ensure!(gold.is_file(), "the campaign's copy of the gold, {}, is missing; restore it", gold.display());
        golds.insert(output.clone(), gold);
    }
    let baseline = baseline::from_store(&stored.baseline);
    Ok(Reopened {
        judge: Judge::new(settings, Gold::new(settings, golds)?, stored.baseline.exit_code, &stored.baseline.deaths),
        schedule: Schedule::new(settings, &baseline)?,
        settings: settings.clone(),
        engine: target.engine,
        baseline,
        scratch: Scratch::new()?,
    })
}
