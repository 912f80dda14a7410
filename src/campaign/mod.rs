//! A campaign: set-up, baselines, and then each section's injections.

mod baseline;
mod batches;
mod control;
mod crew;
mod environment;
mod host;
mod inject;
mod pins;
mod piped;
#[cfg(target_arch = "x86_64")]
mod reopen;
#[cfg(target_arch = "x86_64")]
pub mod replay;
mod resume;
mod scratch;
mod setup;
pub mod slurm;
mod start;
mod surroundings;
mod tally;
mod target;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Error, Result, anyhow};

use self::{
    baseline::{Calibrated, Conditions},
    control::Spoiled,
    crew::Crew,
    inject::Ledger,
    scratch::Scratch,
    start::Ready,
    target::Target,
};
pub use self::{host::MAX_JOBS, tally::Tally};
use crate::{
    config::Settings,
    notice,
    store::{
        record::{Header, Section, Shard},
        write::Writer,
    },
    sys::interrupt,
    text,
};

pub struct Request {
    pub sections: Vec<Settings>,
    /// The file that they were read from.
    pub conf: Option<PathBuf>,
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
    /// `submit` had a standard input, which no task gets.
    pub lacks_input: bool,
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
    let scratch = Scratch::new()?;
    let host = host::start().host;
    let mut targets = setup::open_all(sections, true)?;
    piped::supply(&mut targets, &scratch, &[]).map_err(as_reported)?;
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
    let (mut targets, _in_use) = start::open_targets(request, &header)?;
    let kept_inputs =
        claim.iter().flat_map(|claim| header.sections.iter().map(|stored| claim.part.piped_input(stored)));
    piped::supply(&mut targets, &scratch, &Vec::from_iter(kept_inputs)).map_err(as_reported)?;
    if request.lacks_input {
        piped::refuse_readers(&targets)?;
    }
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
    let announced: Vec<_> = writer.latest().sections.iter().flat_map(Section::warnings).collect();
    announced.iter().for_each(notice::warning);
    let writer = Arc::new(writer);
    for (section, calibrated) in &pending {
        let target = &targets[*section];
        if let Err(error) = inject::run(crew, target, *section, calibrated, &writer, &mut ledgers[*section]) {
            let ledgers = set_aside(&error, &writer, *section)?.unwrap_or(ledgers);
            let runs = on_record(&writer.header, &ledgers);
            notice::info(format_args!("stopped with {runs}; the same command with --resume continues it"));
            return Err(error.context(in_section(&target.settings)));
        }
    }
    let header = writer.latest();
    let warnings = header.sections.iter().flat_map(Section::warnings);
    warnings.filter(|warning| !announced.contains(warning)).for_each(notice::warning);
    Ok(Finished { header, tallies: ledgers.into_iter().map(|ledger| ledger.tally).collect() })
}

/// If the error says that runs may be spoiled, takes them off the record, and gives what is left on it.
fn set_aside(error: &Error, writer: &Writer, section: usize) -> Result<Option<Vec<Ledger>>> {
    let Some(Spoiled { what, by_checkpoints, .. }) = error.downcast_ref() else { return Ok(None) };
    writer.amend(section, |stored| {
        stored.failed_control = Some(what.clone());
        if *by_checkpoints {
            stored.counted_until = Some(0);
            stored.checkpoints_failed = true;
        }
    })?;
    notice::info("the runs that this may have spoiled are set aside, and do not count");
    Ledger::from_records(writer).map(Some)
}

fn announce(request: &Request, ready: &Ready, targets: &[Target]) {
    let header = &ready.writer.header;
    let shard = if header.shard.count() > 1 { format!(", shard {}", header.shard) } else { String::new() };
    let id = header.short_id();
    let seed = header.seed;
    let logs = request.logs.display();
    notice::info(format_args!("campaign {id}{shard}, seed {seed}, in {logs}"));
    let mut last_notes = None;
    for (section, Calibrated { stored, why_jobs, .. }) in &ready.pending {
        let Section { settings: Settings { section: name, .. }, engine, baseline, jobs, notes, .. } = stored;
        notice::info(format_args!(
            "{name}: {engine} engine ({}), a run takes {:.3} s, {jobs} at a time ({why_jobs})",
            targets[*section].why_engine, baseline.seconds
        ));
        let notes = [vec![format!("judged: {}", judged(stored))], notes.clone()].concat();
        if last_notes.replace(notes.clone()).as_ref() != Some(&notes) {
            notes.iter().for_each(|note| notice::info(format_args!("  {note}")));
        }
    }
}

/// Such as `standard output, result.txt`.
pub fn judged(stored: &Section) -> String {
    const LISTED: usize = 5;
    let names = stored.golds.iter().map(|gold| gold.output.seen_from(&stored.settings.directory).to_string());
    let listed = text::printable(&names.take(LISTED).collect::<Vec<_>>().join(", "));
    match stored.golds.len() {
        0 => "only how a run ends".to_owned(),
        1..=LISTED => listed,
        count => format!("{listed} and {} more", count - LISTED),
    }
}

fn on_record(header: &Header, ledgers: &[Ledger]) -> String {
    let runs: u64 = ledgers.iter().map(|ledger| ledger.tally.runs()).sum();
    format!("{runs} of {} runs on record", header.planned().saturating_mul(ledgers.len() as u64))
}
