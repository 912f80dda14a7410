//! One section's injections: batches out to the workers, trials in to the writer.

mod confirmation;
mod injections;
mod job;
mod recording;

use std::{
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU32, AtomicU64},
    },
    time::Instant,
};

use anyhow::Result;

use self::injections::{Injections, NextControl, lock};
use crate::{
    campaign::{
        baseline::Calibrated,
        batches::{self, Batches, LARGEST_BATCH},
        control,
        distrust::Lookout,
        early_stop,
        on_record::OnRecord,
        pool::WorkerPool,
        target::Target,
        timings::Timings,
    },
    config::Shortcuts,
    engine::Strategy,
    notice::Progress,
    store::{record::EarlyStop, write::Writer},
};

/// So many failed runs in a row stop a section that has injected something.
const FAILURES_LATER: u64 = 200;
const SPARE_BYTES: u64 = 64 << 10;

/// Runs what `on_record` lacks, and adds it there even if the section is cut short, as by a [`Disagreement`].
pub fn run<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    target: &'env Target,
    section: usize,
    calibrated: &Calibrated,
    writer: &Arc<Writer>,
    on_record: &mut OnRecord,
) -> Result<()> {
    let header = &writer.header;
    let settings = &target.settings;
    let planned = header.planned(&calibrated.stored);
    let iterations = header.iterations_of(&calibrated.stored);
    let mut timings = Timings::new(settings, planned);
    let Strategy { ref batch, are_whole_runs_costly, .. } = calibrated.strategy;
    let largest = if are_whole_runs_costly { *batch.end() } else { timings.largest_batch(planned).min(*batch.end()) };
    if !are_whole_runs_costly {
        timings.fit_to_batch(largest);
    }
    let reference = Arc::clone(&calibrated.reference);
    let OnRecord { tally, earlier } = std::mem::take(on_record);
    let count = batches::missing(header.shard, iterations, &earlier);
    // A look at the runs on record without those before them would be at no fair sample.
    let early_stop = writer.latest().sections[section].early_stop;
    let early_stop =
        early_stop.map(|stop| EarlyStop { look: earlier.iter().copied().fold(stop.look, u64::max), ..stop });
    let misses = writer.misses(section, |iteration| !earlier.contains(&iteration))?;
    let batches = Batches::new(header.shard, earlier, calibrated.stored.jobs, *batch.start()..=largest);
    let jobs = count.min(calibrated.stored.jobs as u64) as usize;
    let in_place =
        settings.output_paths().next().and_then(Path::parent).filter(|_| !target.engine.isolation().parallel);
    let progress = Progress::of_runs(&settings.section, count, tally.by_name());
    let shared = Arc::new(Injections {
        target,
        sweep: calibrated.sweep.clone(),
        balance: calibrated.stored.balance.clone().map(Arc::new),
        section,
        iterations,
        count,
        jobs,
        lacks_trace: AtomicBool::new(count > 0),
        are_whole_runs_costly,
        window_end: calibrated.stored.window_end,
        started: Instant::now(),
        next_control: Mutex::new(NextControl::after(0.0, &reference)),
        controlled_changes: AtomicU32::new(0),
        controls: AtomicU64::new(0),
        all_controls: AtomicU32::new(0),
        timings: Mutex::new(timings),
        lookout: Mutex::new(Lookout::new()),
        reference,
        writer: Arc::clone(writer),
        misses,
        batches: Mutex::new(batches),
        tally: Mutex::new((tally, 0)),
        // A batch may deliver its failed runs together.
        failures_later: FAILURES_LATER.max((jobs * largest.min(LARGEST_BATCH)) as u64),
        written_folders: [pool.scratch.path()].into_iter().chain(in_place).map(Path::to_owned).collect(),
        // Since a write failed, the other jobs may have removed their files.
        needed_bytes: disk_footprint(calibrated).saturating_mul(jobs as u64).saturating_add(SPARE_BYTES),
        progress,
        stopped: AtomicBool::new(false),
    });
    let result = match early_stop {
        Some(stop) => run_to_margin(pool, &shared, stop),
        None => run_until(pool, &shared, iterations).and_then(|()| close(pool, &shared, None)),
    };
    shared.progress.finish();
    on_record.tally = std::mem::take(&mut lock(&shared.tally).0);
    let counted = if result.is_ok() { Ok(()) } else { writer.update_section(section, |it| shared.count_checks(it)) };
    let synced = writer.sync();
    result.and(counted).and(synced).and(shared.misses.tidy())
}

fn run_until<'env>(pool: &mut WorkerPool<'_, 'env>, shared: &Arc<Injections<'env>>, iteration: u64) -> Result<()> {
    lock(&shared.batches).plan_until(iteration);
    let injections = Arc::clone(shared);
    // An audit is to meet the trace's verdicts from its first run on.
    if shared.target.settings.shortcuts == Shortcuts::Audit {
        let shared = Arc::clone(shared);
        pool.one(shared.target, move |worker| shared.trace_once(worker))?;
    }
    let started = pool.start(shared.target, shared.jobs, move |_, worker| injections.work(worker))?;
    started.finish(|| shared.writer.sync(), || shared.stop())?;
    shared.refuse_all_failed()
}

fn run_to_margin<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    shared: &Arc<Injections<'env>>,
    mut stop: EarlyStop,
) -> Result<()> {
    loop {
        run_until(pool, shared, stop.look)?;
        let Some(look) = early_stop::next_look(stop, &lock(&shared.tally).0, shared.iterations) else {
            return close(pool, shared, Some(EarlyStop { has_stopped: true, ..stop }));
        };
        let (injections, seen) = (Arc::clone(shared), stop.look);
        pool.one(shared.target, move |worker| injections.confirm(worker, seen, false))?;
        stop.look = look;
        shared.writer.update_section(shared.section, |stored| stored.early_stop = Some(stop))?;
    }
}

/// Makes all runs count. The number of closing controls depends on the outcomes, so only one is timed, if any.
fn close<'env>(pool: &mut WorkerPool<'_, 'env>, shared: &Arc<Injections<'env>>, stop: Option<EarlyStop>) -> Result<()> {
    let is_timed = shared.are_whole_runs_costly;
    let needed = shared.controls_needed(true)?.max(is_timed.into());
    let jobs = (shared.jobs as u32).min(needed).max(1);
    let injections = Arc::clone(shared);
    let started = pool.start(shared.target, jobs as usize, move |job, worker| {
        let mut is_timed = is_timed && job == 0;
        control::repeat(needed, (job as u32, jobs), || match std::mem::take(&mut is_timed) {
            true => injections.timed_control(worker),
            false => injections.control(worker).map(drop),
        })
    })?;
    started.finish(|| Ok(()), || shared.stop())?;
    shared.count_until(stop.map_or(shared.iterations, |stop| stop.look))?;
    stop.map_or(Ok(()), |_| shared.writer.update_section(shared.section, |stored| stored.early_stop = stop))
}

/// The bytes that a run writes may mostly go to pipes, or over each other, so its output is the better measure.
fn disk_footprint(calibrated: &Calibrated) -> u64 {
    calibrated.reference.judge.gold.files.values().filter_map(|gold| gold.metadata().ok()).map(|gold| gold.len()).sum()
}
