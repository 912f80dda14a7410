//! From a request to a stored campaign that is ready for its faults, whether new or resumed.

use std::{collections::BTreeSet, fs::File, path::Path};

use anyhow::{Context, Error, Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::{
    Length, Request, balancing,
    baseline::{Calibrated, Calibrator, Conditions},
    batches,
    distrust::Disagreement,
    early_stop,
    errors::{InvalidRuns, in_section},
    host, inherited,
    on_record::{self, OnRecord},
    pool::WorkerPool,
    resume::{self, Resumed},
    setup, slurm, sweep,
    target::{Target, is_of_the_system},
};
use crate::{
    doubt::Doubt,
    engine::trouble::Persistent,
    notice, seed,
    store::{
        layout::{self, Part},
        readers::Readers,
        record::{FORMAT, Header, Section},
        write::{Claim, Writer},
    },
    sys::interrupt,
};

pub struct Ready {
    pub writer: Writer,
    /// One for each section.
    pub recorded: Vec<OnRecord>,
    /// The sections that need runs, with their indexes.
    pub pending: Vec<(usize, Calibrated)>,
}

/// The campaign to resume, or the start of a new one's header.
pub fn find_or_plan(request: &Request) -> Result<(Option<Resumed>, Header)> {
    balancing::check(request.balance, &request.sections)?;
    check_length(request, request.balance.is_some())?;
    if request.resume {
        if let Some((resumed, mut header)) = resume::find(request)? {
            check_length(request, header.sections.iter().any(|stored| stored.balance.is_some()))?;
            header.format = FORMAT;
            header.iterations = resume::iterations(request.length, &header)?;
            early_stop::plan(&mut header, request.length);
            header.resumed.push(host::start());
            return Ok((Some(resumed), header));
        }
        ensure!(
            !request.sections.is_empty(),
            "{} has no campaign to resume; name another folder with --logs, or a shard with --shard, or try carolfi {} --resume",
            request.logs.display(),
            if request.is_sweep { "run" } else { "sweep" }
        );
        if request.campaign.is_none() {
            notice::info(format_args!("{} has no such campaign to resume yet", request.logs.display()));
        }
    }
    // A sweep's seed only picks the runs that are checked twice.
    let seed = request.seed.or(request.is_sweep.then_some(0));
    ensure!(
        seed.is_some() || request.shard.count() == 1,
        "the shards of a campaign need one seed; give each the same --seed"
    );
    let header = Header {
        format: FORMAT,
        seed: seed.unwrap_or_else(seed::random),
        iterations: request
            .length
            .map(Length::runs)
            .or(request.is_sweep.then_some(0))
            .context("say how many runs each section gets, with -i N or --margin PERCENT")?,
        shard: request.shard,
        started: host::start(),
        ..Header::default()
    };
    Ok((None, header))
}

fn check_length(request: &Request, is_balanced: bool) -> Result<()> {
    early_stop::check(request, is_balanced)?;
    let is_by_margin = request.length.and_then(Length::runs_for_margin).is_some();
    balancing::check_margin(is_balanced && is_by_margin, request.shard.count())
}

pub fn open_targets(
    request: &Request,
    resumed: Option<&mut Resumed>,
    header: &Header,
    scratch: &Path,
) -> Result<(Vec<Target>, Option<File>)> {
    let records = request.logs.join(layout::RECORDS);
    let mut sections = request.sections.clone();
    if let Some(Resumed { found, .. }) = resumed {
        let stored = || header.sections.iter().map(|stored| &stored.settings);
        stored().try_for_each(|settings| found.refuse_foreign_shared_files(settings))?;
        if found.has_moved() {
            resume::restore(found, header, scratch)?;
        }
        sections = header.sections.iter().map(|stored| found.settings(&stored.settings)).collect();
        let has_script = sections.iter().any(|settings| settings.setup_script.is_some());
        let has_golds = sections.iter().filter_map(|settings| settings.gold_file.as_ref()).all(|gold| gold.exists());
        // Its sources may not have come along, and another compiler would build another program.
        if (found.has_moved() || found.foreign.is_some()) && has_script && found.wrong.is_empty() && has_golds {
            notice::info("setupScript is not run, since the programs and inputs are as the campaign had them");
            return Ok((setup::open_all(&sections, false)?, None));
        }
        if let Some(why) = stored().find_map(|settings| found.why_no_script(settings)) {
            let mut problems = found.problems();
            problems.extend((!has_golds).then(|| "a goldFile is missing".to_owned()));
            bail!("{}; restore it. setupScript is not run, since {why}", problems.join(", and "));
        }
    }
    let sections = &sections;
    match &request.campaign {
        Some(id) => setup::open_shared(sections, &slurm::setup_folder(&request.logs, id), true),
        None if header.shard.count() == 1 => Ok((setup::open_all(sections, true)?, None)),
        None => setup::open_shared(sections, &records.join(format!("setup-{}", header.seed)), false),
    }
}

pub fn begin<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    request: &Request,
    targets: &'env [Target],
    mut header: Header,
) -> Result<Ready> {
    let conditions = Conditions { seed: header.seed, jobs: request.jobs, host: &header.started.host };
    let mut calibrator = Calibrator::new(conditions, targets, None);
    let mut pending = Vec::new();
    for (section, target) in targets.iter().enumerate() {
        let ready = sweep::calibrate(
            pool,
            (&mut calibrator, section),
            target,
            header.seed,
            header.shard.share(header.iterations),
        );
        let ready = ready.and_then(|ready| balancing::with_pilot(pool, target, ready, request.balance, header.seed));
        pending.push((section, ready.with_context(|| in_section(&target.settings))?));
    }
    header.sections = pending.iter().map(|(_, ready)| ready.stored.clone()).collect();
    let runs_for_margin = request.length.and_then(Length::runs_for_margin);
    header.iterations = balancing::planned_runs(runs_for_margin, &header.sections).unwrap_or(header.iterations);
    header.iterations = header.sections.iter().map(|stored| header.iterations_of(stored)).max().unwrap_or_default();
    early_stop::plan(&mut header, request.length);
    header.started.inherited = Some(inherited::describe(&header.sections, request)?);
    header.campaign = request.campaign.clone().map_or_else(|| campaign_id(&header), Ok)?;
    let readers = pending.iter().map(|(_, ready)| ready.readers).chain(request.conf.as_deref().map(Readers::of));
    let part = Part::new(&request.logs, &header.campaign, header.shard);
    let claim = Claim::take(part.clone(), readers.fold(Readers::Everyone, Readers::and))?;
    ensure!(
        !claim.part.header().exists(),
        "{} already holds shard {} of this campaign; add --resume to continue it, or choose another --seed",
        request.logs.display(),
        header.shard
    );
    let mut copies = vec![];
    for (target, (_, Calibrated { stored, reference, .. })) in targets.iter().zip(&pending) {
        let golds = &reference.judge.gold.files;
        copies.extend(stored.golds.iter().map(|gold| (golds[&gold.output].as_path(), part.gold(&gold.sha256))));
        copies.extend(target.piped_input.as_deref().zip(part.piped_input(stored)));
    }
    claim.describe(&header, &copies)?;
    let writer = Writer::open(&request.logs, claim, header)?;
    Ok(Ready { writer, recorded: targets.iter().map(|_| OnRecord::default()).collect(), pending })
}

/// Measures the baselines again, since this machine may be faster or slower than the last.
pub fn resume<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    request: &Request,
    targets: &'env [Target],
    Resumed { claim, found }: Resumed,
    mut header: Header,
) -> Result<Ready> {
    let with_real_paths = |header: &Header| Header {
        sections: header.sections.iter().map(|it| found.section(it)).collect(),
        ..header.clone()
    };
    let differences = resume::differences(&found, &header);
    resume::check_files(&with_real_paths(&header), targets)?;
    let inherited = inherited::describe(&header.sections, request)?;
    header.resumed.last_mut().context("a resume has no start")?.inherited = Some(inherited);
    let part = claim.part.clone();
    let host = host::start().host;
    let writer = Writer::open(&request.logs, claim, header)?;
    let planned_before = Header::read(&part.header())?.iterations;
    let mut recorded = OnRecord::from_records(&writer)?;
    for section in 0..targets.len() {
        if let Some(adopted) = Disagreement::of_other_shards(&writer, section) {
            adopted.store(&writer, section, recorded[section].tally.runs())?;
            recorded = OnRecord::from_records(&writer)?;
        }
    }
    let header = &with_real_paths(&writer.latest());
    let lacks = |section: usize, planned| batches::missing(header.shard, planned, &recorded[section].earlier);
    let conditions = Conditions { seed: header.seed, jobs: request.jobs, host: &host };
    let mut calibrator = Calibrator::new(conditions, targets, Some((header, &part)));
    let mut pending = Vec::new();
    let mut counts = Vec::new();
    for (section, (target, stored)) in targets.iter().zip(&header.sections).enumerate() {
        // Format 1 did not store it.
        let counted =
            stored.counted_until.unwrap_or(if lacks(section, planned_before) == 0 { planned_before } else { 0 });
        let missing = lacks(section, header.iterations_of(stored));
        if missing == 0 && counted >= header.iterations_of(stored) {
            continue;
        }
        let has_unconfirmed = recorded[section].earlier.iter().any(|&iteration| iteration > counted);
        let ready = sweep::calibrate(pool, (&mut calibrator, section), target, header.seed, missing).or_else(|error| {
            if let Some(what) = as_failed_control(&error).filter(|_| has_unconfirmed) {
                on_record::set_aside(&what, &writer, section)?;
            }
            Err(error)
        });
        let mut ready = ready
            .and_then(|ready| resume::check_environment(header, stored, &ready.stored).map(|()| ready))
            .with_context(|| in_section(&target.settings))?;
        ensure!(
            ready.stored.sweep == stored.sweep,
            "{}: the chosen functions no longer execute the instructions that the sweep listed; restore what they depend \
             on, or leave out --resume to start a new one",
            in_section(&target.settings)
        );
        balancing::adopt(&mut ready, stored.balance.clone());
        counts.push(counted);
        // Even with no run missing, since only its closing controls make the last runs count.
        pending.push((section, ready));
    }
    for ((section, Calibrated { stored: now, .. }), counted) in pending.iter().zip(counts) {
        writer.update_section(*section, |stored| {
            let is_explained = |what: &String| stored.doubts.iter().any(|doubt| doubt.text.starts_with(what));
            let past_failure = stored.failed_control.take().filter(|what| !is_explained(what)).map(|what| {
                Doubt::new("failed-control", format!("{what}; the runs that this may have affected were repeated"))
            });
            stored.add_doubts(past_failure.into_iter().chain(now.doubts.clone()).chain(differences[*section].clone()));
            stored.counted_until = Some(counted);
            stored.baseline.deaths.clone_from(&now.baseline.deaths);
            stored.baseline.failed_exits.clone_from(&now.baseline.failed_exits);
            stored.checks.untraced_runs += now.checks.untraced_runs;
            stored.checks.why_not_untraced.clone_from(&now.checks.why_not_untraced);
            stored.checks.disturbed_runs += now.checks.disturbed_runs;
            if recorded[*section].earlier.is_empty() {
                stored.notes.clone_from(&now.notes);
            }
        })?;
    }
    let (runs, planned) = on_record::share_of_plan(header, &recorded);
    notice::info(format_args!("resuming with {runs} of {planned} runs on record"));
    Ok(Ready { writer, recorded, pending })
}

/// A resume's baseline is the control for the runs that had none. However it fails, they may have met the same.
fn as_failed_control(error: &Error) -> Option<String> {
    let shows_nothing = interrupt::check().is_err() || error.is::<Persistent>();
    (!shows_nothing).then(|| match error.downcast_ref() {
        Some(InvalidRuns { what, .. }) => what.clone(),
        None => "the undisturbed runs of a resume failed".to_owned(),
    })
}

/// Shards cannot talk to each other, so they derive their id from all that they must agree on.
fn campaign_id(header: &Header) -> Result<String> {
    if header.shard.count() == 1 {
        return Ok(uuid::Uuid::new_v4().to_string());
    }
    let mut hash = Sha256::new().chain_update(format!("{} {}", header.seed, header.shard.count()));
    for Section { settings, program_sha256, stdin_sha256, gold_sha256, programs, inputs, sweep, balance, .. } in
        &header.sections
    {
        let own_files = programs.iter().chain(inputs).filter(|(path, _)| !is_of_the_system(path));
        let hashes: BTreeSet<_> = own_files.map(|(_, sha256)| sha256).collect();
        let gold = settings.gold_file.as_ref().map(|_| gold_sha256);
        // Each machine may keep the study in a folder of its own.
        let directory = serde_json::to_string(&settings.directory)?;
        let text = serde_json::to_string(&(settings, program_sha256, stdin_sha256, gold, hashes))?;
        hash.update(text.replace(directory.trim_end_matches('"'), "\""));
        sweep.iter().for_each(|sweep| hash.update(&sweep.digest));
        balance.iter().for_each(|balance| hash.update(balance.by.name()));
    }
    Ok(uuid::Builder::from_custom_bytes(hash.finalize()[..16].try_into()?).into_uuid().to_string())
}
