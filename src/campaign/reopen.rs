//! A stored section, made ready to run again.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{
    baseline,
    scratch::Scratch,
    setup,
    target::{Target, is_of_the_system},
};
use crate::{
    config::Settings,
    engine::Engine,
    judge::{Gold, Judge},
    measurement::Measurement,
    sampling::Schedule,
    store::{layout::Part, record::Header},
};

pub struct Reopened {
    pub settings: Settings,
    pub piped_input: Option<PathBuf>,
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
    let piped_input = part.piped_input(stored).map(std::path::absolute).transpose()?;
    let open = || Target::open(&Settings { gold_file: None, ..settings.clone() }, piped_input.as_deref());
    let target = match open() {
        Ok(target) if stored.programs.keys().chain(stored.inputs.keys()).all(|path| path.exists()) => Ok(target),
        _ if settings.setup_script.is_some() => setup::run_script(settings).and_then(|()| open()),
        opened => opened,
    }?;
    // The repeat itself shows whether an upgrade of the system matters.
    let changes = target.changes_since(stored, |path| !is_of_the_system(path));
    ensure!(changes.is_empty(), "{} has changed since the campaign; restore it", changes.join(" and "));
    let golds = baseline::kept_golds(part, stored)?;
    let usual = &stored.baseline;
    let baseline = baseline::from_store(usual);
    Ok(Reopened {
        judge: Judge::new(settings, Gold::new(settings, golds)?, usual.exit_code, &usual.deaths, &usual.failed_exits),
        schedule: Schedule::new(settings, &baseline)?,
        settings: settings.clone(),
        piped_input,
        engine: target.engine,
        baseline,
        scratch: Scratch::new()?,
    })
}
