//! A campaign: set-up, baselines, and then each section's injections.

mod baseline;
mod crew;
mod host;
mod inject;
#[cfg(target_arch = "x86_64")]
mod reopen;
#[cfg(target_arch = "x86_64")]
pub mod replay;
mod resume;
mod scratch;
mod setup;
pub mod slurm;
mod start;
mod tally;
mod target;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Error, Result, anyhow};

use self::{
    baseline::{Calibrated, Conditions},
    crew::Crew,
    inject::Ledger,
    scratch::Scratch,
    start::Ready,
    target::Target,
};
pub use self::{host::MAX_JOBS, tally::Tally};
use crate::{
    config::Settings,
    outcome::Outcome,
    store::record::{Header, Section, Shard},
    sys::interrupt,
    terminal,
};

pub struct Request {
    pub sections: Vec<Settings>,
    /// For each section, over all shards. A resumed campaign knows its own.
    pub iterations: Option<u64>,
    pub seed: Option<u64>,
    pub jobs: Option<usize>,
    /// Absolute, and not ending in `..`.
    pub logs: PathBuf,
    pub shard: Shard,
    pub resume: bool,
    /// The id that `submit` chose for all of its tasks.
    pub campaign: Option<String>,
}

pub struct Finished {
    pub header: Header,
    /// One for each section.
    pub tallies: Vec<Tally>,
}

/// What a campaign would use and cost.
pub struct Forecast {
    pub section: Section,
    pub program: Option<PathBuf>,
    pub why_engine: String,
    pub why_jobs: String,
    /// For one injection on one job.
    pub seconds_each: f64,
}

fn in_section(settings: &Settings) -> String {
    format!("section [{}]", settings.section)
}

/// Does all that comes before a campaign's first fault, and stores nothing.
pub fn check(sections: &[Settings], seed: u64, jobs: Option<usize>, iterations: u64) -> Result<Vec<Forecast>> {
    let (scratch, host) = (Scratch::new()?, host::start().host);
    let targets = setup::open_all(sections, true)?;
    let conditions = Conditions { seed, jobs, host: &host };
    let result = Crew::with(&scratch, |crew| {
        let mut forecasts = Vec::new();
        for target in &targets {
            let calibrated = baseline::calibrate(crew, target, conditions, iterations, None);
            let Calibrated { stored, strategy, why_jobs, .. } =
                calibrated.with_context(|| in_section(&target.settings))?;
            forecasts.push(Forecast {
                section: stored,
                program: target.engine.program(),
                why_engine: target.why_engine.clone(),
                why_jobs,
                seconds_each: strategy.seconds_each,
            });
        }
        Ok(forecasts)
    });
    result.map_err(as_reported)
}

pub fn run(request: &Request) -> Result<Finished> {
    let scratch = Scratch::new()?;
    let (claim, header) = start::find_or_plan(request)?;
    let (targets, _in_use) = start::open_targets(request, &header)?;
    let result = Crew::with(&scratch, |crew| {
        let ready = match claim {
            Some(claim) => start::take_up(crew, request, &targets, claim, header),
            None => start::begin(crew, request, &targets, header),
        }?;
        announce(request, &ready, &targets);
        inject_all(crew, &targets, ready)
    });
    result.map_err(as_reported)
}

fn as_reported(error: Error) -> Error {
    match interrupt::check() {
        // The signal may have reached a child first, and broken something else on its way.
        Err(interrupted) => interrupted.into(),
        // As text, so that a child's closed pipe is not taken for our own.
        Ok(()) => anyhow!("{error:#}"),
    }
}

fn inject_all<'env>(crew: &mut Crew<'_, 'env>, targets: &'env [Target], ready: Ready) -> Result<Finished> {
    let Ready { writer, mut ledgers, pending } = ready;
    let (mut header, writer) = (writer.header.clone(), Arc::new(writer));
    for (section, calibrated) in &pending {
        let target = &targets[*section];
        if let Err(error) = inject::run(crew, target, *section, calibrated, &writer, &mut ledgers[*section]) {
            let runs = on_record(&writer.header, &ledgers);
            terminal::notice(format_args!("stopped with {runs}; the same command with --resume continues it"));
            return Err(error.context(in_section(&target.settings)));
        }
        let tally = &ledgers[*section].tally;
        if tally.count(Outcome::Masked) < tally.runs()
            && let Some(doubt) = baseline::control(crew, target, calibrated)?
        {
            header.sections[*section].doubt = Some(doubt);
            writer.update_header(&header)?;
        }
    }
    header.sections.iter().flat_map(Section::warnings).for_each(terminal::warning);
    Ok(Finished { header, tallies: ledgers.into_iter().map(|ledger| ledger.tally).collect() })
}

fn announce(request: &Request, ready: &Ready, targets: &[Target]) {
    let header = &ready.writer.header;
    let shard = if header.shard.count() > 1 { format!(", shard {}", header.shard) } else { String::new() };
    let (id, seed, logs) = (header.short_id(), header.seed, request.logs.display());
    terminal::notice(format_args!("campaign {id}{shard}, seed {seed}, in {logs}"));
    let mut last_notes = None;
    for (section, Calibrated { stored, why_jobs, .. }) in &ready.pending {
        let Section { settings: Settings { section: name, .. }, engine, baseline, jobs, notes, .. } = stored;
        terminal::notice(format_args!(
            "{name}: {engine} engine ({}), a run takes {:.3} s, {jobs} at a time ({why_jobs})",
            targets[*section].why_engine, baseline.seconds
        ));
        if last_notes.replace(notes) != Some(notes) {
            notes.iter().for_each(|note| terminal::notice(format_args!("  {note}")));
        }
    }
}

fn on_record(header: &Header, ledgers: &[Ledger]) -> String {
    let runs: u64 = ledgers.iter().map(|ledger| ledger.tally.runs()).sum();
    format!("{runs} of {} runs on record", header.planned().saturating_mul(ledgers.len() as u64))
}
