//! A campaign: set-up, baselines, and then each section's injections.

mod baseline;
mod crew;
mod host;
mod inject;
mod reopen;
mod resume;
mod scratch;
mod setup;
pub mod slurm;
mod tally;
mod target;

use std::{fs::File, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use self::{
    baseline::{Calibrated, Conditions},
    crew::Crew,
    inject::Ledger,
    scratch::Scratch,
    target::Target,
};
pub use self::{
    host::MAX_JOBS,
    reopen::{Reopened, reopen},
    tally::Tally,
};
use crate::{
    config::Settings,
    store::{
        layout::{self, Part},
        record::{FORMAT, Header, Section, Shard},
        write::{Claim, Writer},
    },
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

/// Short enough to type, and for any JSON reader or shell to hold.
pub fn random_seed() -> u64 {
    rand::random::<u32>().into()
}

/// Does all that comes before a campaign's first fault, and stores nothing.
pub fn check(sections: &[Settings], jobs: Option<usize>, iterations: u64) -> Result<Vec<Forecast>> {
    let (scratch, host) = (Scratch::new()?, host::start().host);
    let targets = setup::open_all(sections, true)?;
    let conditions = Conditions { seed: random_seed(), jobs, host: &host };
    Crew::with(&scratch, |crew| {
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
    })
}

pub fn run(request: &Request) -> Result<Finished> {
    let scratch = Scratch::new()?;
    let (claim, header) = find_or_plan(request)?;
    let (targets, _in_use) = open_targets(request, &header)?;
    let result = Crew::with(&scratch, |crew| {
        let (writer, mut ledgers, calibrated) = match claim {
            Some(claim) => take_up(crew, request, &targets, claim, header)?,
            None => begin(crew, request, &targets, header)?,
        };
        let writer = Arc::new(writer);
        announce(request, &writer.header, &targets, &calibrated);
        for (section, calibrated) in &calibrated {
            let target = &targets[*section];
            let result = inject::run(crew, target, *section, calibrated, &writer, &mut ledgers[*section]);
            result
                .with_context(|| in_section(&target.settings))
                .inspect_err(|_| say_stopped(&writer.header, &ledgers))?;
        }
        Ok(Finished {
            header: writer.header.clone(),
            tallies: ledgers.into_iter().map(|ledger| ledger.tally).collect(),
        })
    });
    // The signal may have reached a child first, and broken something else on its way.
    result.or_else(|error| interrupt::check().map_err(Into::into).and(Err(error)))
}

/// The campaign to resume, or the start of a new one's header.
fn find_or_plan(request: &Request) -> Result<(Option<Claim>, Header)> {
    if request.resume {
        if let Some((claim, mut header)) = resume::find(request)? {
            header.iterations = request.iterations.unwrap_or(header.iterations);
            header.resumed.push(host::start());
            return Ok((Some(claim), header));
        }
        if request.campaign.is_none() {
            terminal::notice(format_args!("{} has no such campaign to resume yet", request.logs.display()));
        }
    }
    ensure!(
        request.seed.is_some() || request.shard.count() == 1,
        "the shards of a campaign need one seed; give each the same --seed"
    );
    let header = Header {
        format: FORMAT,
        seed: request.seed.unwrap_or_else(random_seed),
        iterations: request.iterations.context("say how many runs each section gets, with -i N or --margin PERCENT")?,
        shard: request.shard,
        started: host::start(),
        ..Header::default()
    };
    Ok((None, header))
}

fn open_targets(request: &Request, header: &Header) -> Result<(Vec<Target>, Option<File>)> {
    let (records, sections) = (request.logs.join(layout::RECORDS), &request.sections);
    match &request.campaign {
        Some(id) => setup::open_shared(sections, &slurm::setup_folder(&request.logs, id), true),
        None if header.shard.count() == 1 => Ok((setup::open_all(sections, true)?, None)),
        None => setup::open_shared(sections, &records.join(format!("setup-{}", header.seed)), false),
    }
}

/// The writer, each section's records so far, and the sections that need runs.
type Ready = (Writer, Vec<Ledger>, Vec<(usize, Calibrated)>);

fn begin<'env>(
    crew: &mut Crew<'_, 'env>,
    request: &Request,
    targets: &'env [Target],
    mut header: Header,
) -> Result<Ready> {
    let conditions = Conditions { seed: header.seed, jobs: request.jobs, host: &header.started.host };
    let mut calibrated = Vec::new();
    for (section, target) in targets.iter().enumerate() {
        let ready = baseline::calibrate(crew, target, conditions, header.planned(), None);
        calibrated.push((section, ready.with_context(|| in_section(&target.settings))?));
    }
    header.sections = calibrated.iter().map(|(_, ready)| ready.stored.clone()).collect();
    header.campaign = request.campaign.clone().map_or_else(|| campaign_id(&header), Ok)?;
    let claim = Claim::take(Part::new(&request.logs, &header.campaign, header.shard))?;
    ensure!(
        !claim.part.header().exists(),
        "{} already holds shard {} of this campaign; add --resume to continue it, or choose another --seed",
        request.logs.display(),
        header.shard
    );
    let golds: Vec<_> = calibrated.iter().map(|(section, ready)| (*section, ready.reference.judge.gold())).collect();
    claim.describe(&header, &golds)?;
    let writer = Writer::open(&request.logs, claim, header, &mut |_, _| ())?;
    Ok((writer, targets.iter().map(|_| Ledger::default()).collect(), calibrated))
}

/// Measures the baselines again, since this machine may be faster or slower than the last.
fn take_up<'env>(
    crew: &mut Crew<'_, 'env>,
    request: &Request,
    targets: &'env [Target],
    claim: Claim,
    header: Header,
) -> Result<Ready> {
    resume::check_files(&header, targets)?;
    let (part, host) = (claim.part.clone(), host::start().host);
    let mut ledgers: Vec<_> = targets.iter().map(|_| Ledger::default()).collect();
    let writer = Writer::open(&request.logs, claim, header, &mut |section, record| {
        ledgers[section].tally.add(record);
        ledgers[section].earlier.insert(record.iteration);
    })?;
    let header = &writer.header;
    let conditions = Conditions { seed: header.seed, jobs: request.jobs, host: &host };
    let mut calibrated = Vec::new();
    for (section, (target, stored)) in targets.iter().zip(&header.sections).enumerate() {
        let missing = inject::missing(header.shard, header.iterations, &ledgers[section].earlier);
        if missing > 0 {
            let ready = baseline::calibrate(crew, target, conditions, missing, Some((stored, &part.gold(stored))));
            calibrated.push((section, ready.with_context(|| in_section(&target.settings))?));
        }
    }
    if !calibrated.is_empty() {
        writer.update_header()?;
    }
    terminal::notice(format_args!("resuming with {}", on_record(header, &ledgers)));
    Ok((writer, ledgers, calibrated))
}

/// Shards cannot talk to each other, so they derive their id from all that they must agree on.
fn campaign_id(header: &Header) -> Result<String> {
    if header.shard.count() == 1 {
        return Ok(uuid::Uuid::new_v4().to_string());
    }
    let mut hash = Sha256::new().chain_update(format!("{} {}", header.seed, header.shard.count()));
    for Section { settings, program_sha256, stdin_sha256, gold_sha256, .. } in &header.sections {
        let gold = settings.gold_file.as_ref().map(|_| gold_sha256);
        // Each machine may keep the study in a folder of its own.
        let directory = serde_json::to_string(&settings.directory)?;
        let text = serde_json::to_string(&(settings, program_sha256, stdin_sha256, gold))?;
        hash.update(text.replace(directory.trim_end_matches('"'), "\""));
    }
    Ok(uuid::Builder::from_custom_bytes(hash.finalize()[..16].try_into()?).into_uuid().to_string())
}

fn announce(request: &Request, header: &Header, targets: &[Target], calibrated: &[(usize, Calibrated)]) {
    let shard = if header.shard.count() > 1 { format!(", shard {}", header.shard) } else { String::new() };
    let (id, seed, logs) = (header.short_id(), header.seed, request.logs.display());
    terminal::notice(format_args!("campaign {id}{shard}, seed {seed}, in {logs}"));
    let mut last_notes = None;
    for (section, Calibrated { stored, why_jobs, .. }) in calibrated {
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

fn say_stopped(header: &Header, ledgers: &[Ledger]) {
    terminal::notice(format_args!(
        "stopped with {}; the same command with --resume continues the campaign",
        on_record(header, ledgers)
    ));
}
