//! One section's injections: batches out to the workers, trials in to the writer.

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Error, Result, anyhow, bail, ensure};
use nix::sys::signal::Signal;

use super::{
    baseline::{Calibrated, Reference},
    batches::{self, Batches, LARGEST_BATCH},
    control::{self, Inputs, check_inputs},
    distrust::{Disagreement, Lookout},
    early_stop,
    errors::InvalidRuns,
    on_record::OnRecord,
    pool::WorkerPool,
    tally::Tally,
    target::Target,
    timings::{self, Timings},
    tracing,
};
use crate::{
    config::Shortcuts,
    disk,
    engine::{
        FailedControl, Plan, Strategy, Worker,
        trouble::{self, Since},
    },
    notice::Progress,
    outcome::{Outcome, Verdict},
    sampling::{self, Balance, OpenTrial, Specification, Sweep},
    store::{
        record::{EarlyStop, Section},
        write::Writer,
    },
    sys::interrupt,
    text::printable,
    trial::Trial,
    workspace::with_restarts,
};

/// So many failed runs in a row stop a section that has injected nothing, or one that has.
const FAILURES_FROM_THE_START: u64 = 20;
const FAILURES_LATER: u64 = 200;
/// So many runs, and one in so many more, may find part of the population out of sight.
const OUT_OF_SIGHT: (u64, u64) = (2, 100);
/// The time between two controls is at least so many seconds, so many runs long, and this share of the time so far.
const CONTROL_INTERVAL: (f64, f64, f64) = (1.0, 50.0, 0.02);
/// How often one batch starts anew because an input was rewritten as it was.
const REWRITES: usize = 10;
/// A scheduler signals all of a job's processes, and the program may get its signal before we do.
const SIGNAL_GRACE: Duration = Duration::from_millis(200);
const SPARE_BYTES: u64 = 64 << 10;

struct Injections<'a> {
    target: &'a Target,
    reference: Arc<Reference>,
    sweep: Option<Arc<Sweep>>,
    balance: Option<Arc<Balance>>,
    section: usize,
    /// The most, over all shards.
    iterations: u64,
    /// How many of them this process lacks.
    count: u64,
    jobs: usize,
    lacks_trace: AtomicBool,
    are_whole_runs_costly: bool,
    window_end: f64,
    writer: Arc<Writer>,
    batches: Mutex<Batches>,
    started: Instant,
    next_control: Mutex<NextControl>,
    /// How many changes in the surroundings a control has followed.
    controlled_changes: AtomicU32,
    /// Those that the header does not count yet.
    controls: AtomicU64,
    all_controls: AtomicU32,
    timings: Mutex<Timings>,
    lookout: Mutex<Lookout>,
    /// With the number of failed runs since the last that was not.
    tally: Mutex<(Tally, u64)>,
    failures_later: u64,
    /// Where runs write, and how much room they need there.
    written_folders: Vec<PathBuf>,
    needed_bytes: u64,
    progress: Progress,
    stopped: AtomicBool,
}

/// The iterations that one job has been dealt, and has not put on record.
#[derive(Default)]
struct InHand<'p> {
    missing: BTreeSet<u64>,
    /// Those of them whose first draws have found nothing.
    begun: Vec<OpenTrial<'p>>,
}

#[derive(Clone, Copy)]
enum NextControl {
    /// Seconds after the start.
    NotBefore(f64),
    /// Once all runs up to this iteration have ended. It is fixed beforehand: a sample that ended before the first run
    /// still under way would leave out hangs.
    After(u64),
}

/// A run may have seen an input while it was being written.
#[derive(Debug)]
struct Rewritten;

impl fmt::Display for Rewritten {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("something keeps rewriting a program or an input; stop it, or give the campaign a copy")
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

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
    result.and(counted).and(synced)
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

impl NextControl {
    fn after(seconds: f64, reference: &Reference) -> Self {
        let (least, runs, share) = CONTROL_INTERVAL;
        Self::NotBefore(seconds + least.max(runs * reference.baseline.wall_seconds).max(share * seconds))
    }
}

/// The bytes that a run writes may mostly go to pipes, or over each other, so its output is the better measure.
fn disk_footprint(calibrated: &Calibrated) -> u64 {
    calibrated.reference.judge.gold.files.values().filter_map(|gold| gold.metadata().ok()).map(|gold| gold.len()).sum()
}

impl Injections<'_> {
    fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    fn trace_once(&self, worker: &mut dyn Worker) -> Result<()> {
        if !self.lacks_trace.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let plan = self.reference.plan(self.writer.header.seed, &self.target.settings, self.count);
        let Some(note) = tracing::make(worker, &self.reference, &plan)? else { return Ok(()) };
        self.writer.update_section(self.section, |stored| tracing::note(stored, &note))
    }

    /// One job's part.
    fn work(&self, worker: &mut dyn Worker) -> Result<()> {
        self.trace_once(worker)?;
        let plan = self.reference.plan(self.writer.header.seed, &self.target.settings, self.count);
        let mut in_hand = InHand::default();
        while !self.stopped.load(Ordering::Relaxed) {
            let batch = lock(&self.batches).next().unwrap_or_default();
            in_hand.missing.extend(&batch);
            if in_hand.missing.is_empty() {
                break;
            }
            self.run_batch(worker, &plan, &mut in_hand)?;
            self.writer.write_leaders(plan.schedule.take_leader_lengths())?;
            let is_left_to_close = self.are_whole_runs_costly && lock(&self.batches).left == 0;
            let wants_timing = !is_left_to_close && lock(&self.timings).is_due_after(batch.len());
            match self.due_to_confirm() {
                Some(iteration) => self.confirm(worker, iteration, wants_timing)?,
                None if wants_timing => self.timed_control(worker)?,
                None => {}
            }
        }
        Ok(())
    }

    fn run_batch<'p>(&self, worker: &mut dyn Worker, plan: &Plan<'p>, in_hand: &mut InHand<'p>) -> Result<()> {
        for _ in 0..REWRITES {
            let version = check_inputs(&self.reference)?;
            if version.changes_around > self.controlled_changes.load(Ordering::Relaxed) {
                self.control(worker)?;
                if check_inputs(&self.reference)? != version {
                    continue;
                }
                self.controlled_changes.fetch_max(version.changes_around, Ordering::Relaxed);
            }
            let Err(error) = trouble::repeat(|| self.inject(worker, plan, in_hand, version)) else {
                return Ok(());
            };
            interrupt::check()?;
            if check_inputs(&self.reference)? == version {
                return Err(self.find_cause(worker, error).unwrap_or_else(|other| other));
            }
        }
        bail!(Rewritten)
    }

    /// A lone trial that a suspension has touched starts again as a whole. An engine that takes several at once repeats
    /// only the draw: its other trials would get a second chance at their early moments.
    fn inject<'p>(
        &self,
        worker: &mut dyn Worker,
        plan: &Plan<'p>,
        in_hand: &mut InHand<'p>,
        version: Inputs,
    ) -> Result<()> {
        let missing = &mut in_hand.missing;
        let mut open = std::mem::take(&mut in_hand.begun);
        let mut since = (missing.len() == 1 && open.is_empty()).then(Since::now);
        let new = &*missing - &BTreeSet::from_iter(open.iter().map(OpenTrial::iteration));
        open.extend(self.specifications(worker, plan, new)?.into_iter().map(OpenTrial::new));
        let is_last = lock(&self.batches).left == 0;
        let result = worker.inject(plan, &mut open, is_last, &mut |trial| {
            since.take().map_or(Ok(()), Since::ensure_not_suspended)?;
            self.take(&trial, version)?;
            missing.remove(&trial.iteration);
            lock(&self.batches).finish(trial.iteration);
            Ok(())
        });
        since.map_or(Ok(()), Since::ensure_not_suspended).and(result).map(|()| in_hand.begun = open)
    }

    fn specifications<'p>(
        &self,
        worker: &mut dyn Worker,
        plan: &Plan<'p>,
        iterations: BTreeSet<u64>,
    ) -> Result<Vec<Box<dyn Specification + 'p>>> {
        let Plan { seed, section, schedule, .. } = *plan;
        if let Some(balance) = &self.balance {
            return Ok(iterations
                .into_iter()
                .map(|it| sampling::balanced((seed, section), schedule, balance, it))
                .collect());
        }
        match (&self.sweep, self.target.settings.population.count) {
            (Some(sweep), _) => {
                Ok(iterations.into_iter().map(|it| sweep.specification(seed, section, it) as _).collect())
            }
            (None, 1) => Ok(plan.random(iterations)),
            (None, count) => sampling::several((seed, section), schedule, count, iterations, &mut |faults| {
                with_restarts(|| worker.look(plan, faults))
            }),
        }
    }

    /// A failed check is a shortcut's fault only if plain runs are still right.
    fn find_cause(&self, worker: &mut dyn Worker, error: Error) -> Result<Error> {
        let error = match error.downcast_ref::<FailedControl>() {
            Some(failed) => {
                self.rule_out_other_causes(&failed.0).map(|()| anyhow!(Disagreement::of_control(failed)))?
            }
            None => error,
        };
        if error.is::<Disagreement>() {
            control::repeat(control::CLOSING_CONTROLS, (0, 1), || self.control(worker).map(drop))?;
        }
        Ok(error)
    }

    /// The iteration up to which the runs now want a control. The last one follows when all jobs have ended.
    fn due_to_confirm(&self) -> Option<u64> {
        let batches = lock(&self.batches);
        let mut next = lock(&self.next_control);
        let seconds = self.started.elapsed().as_secs_f64();
        if matches!(*next, NextControl::NotBefore(due) if seconds >= due) && batches.left > 0 {
            *next = NextControl::After(batches.dealt_until);
        }
        let NextControl::After(iteration) = *next else { return None };
        batches.is_finished_until(iteration).then(|| {
            *next = NextControl::after(seconds, &self.reference);
            iteration
        })
    }

    /// Makes the runs up to this iteration count.
    fn confirm(&self, worker: &mut dyn Worker, iteration: u64, wants_timing: bool) -> Result<()> {
        if self.controls_needed(false)? > 0 || wants_timing {
            self.timed_control(worker)?;
        }
        self.count_until(iteration)
    }

    /// Fails if another shard has found a shortcut wrong.
    fn controls_needed(&self, is_closing: bool) -> Result<u32> {
        if let Some(adopted) = lock(&self.lookout).look(&self.writer, self.section) {
            bail!(adopted);
        }
        Ok(control::needed(&lock(&self.tally).0, is_closing, self.all_controls.load(Ordering::Relaxed)))
    }

    fn count_until(&self, iteration: u64) -> Result<()> {
        ensure!(!self.stopped.load(Ordering::Relaxed), "another job has stopped");
        self.writer.update_section(self.section, |stored| {
            stored.counted_until = stored.counted_until.max(Some(iteration));
            stored.add_doubts(self.target.engine.doubts());
            self.count_checks(stored);
        })
    }

    fn count_checks(&self, stored: &mut Section) {
        stored.checks.controls += self.controls.swap(0, Ordering::Relaxed);
        stored.checks.disturbed_runs += trouble::take_repeats();
        stored.timings.extend(lock(&self.timings).take());
    }

    fn timed_control(&self, worker: &mut dyn Worker) -> Result<()> {
        let timing = timings::time(|| self.control(worker))?;
        self.reference.schedule.observe(Outcome::Masked, timing.seconds);
        lock(&self.timings).add(timing);
        Ok(())
    }

    fn control(&self, worker: &mut dyn Worker) -> Result<f64> {
        let controlled = control::run(worker, &self.target.settings, &self.reference);
        if controlled.as_ref().is_err_and(|error| error.is::<InvalidRuns>()) {
            thread::sleep(SIGNAL_GRACE);
            self.rule_out_other_causes(&Verdict::new(Outcome::Failed))?;
        }
        self.controls.fetch_add(controlled.is_ok().into(), Ordering::Relaxed);
        self.all_controls.fetch_add(controlled.is_ok().into(), Ordering::Relaxed);
        controlled
    }

    fn refuse_all_failed(&self) -> Result<()> {
        let tally = &lock(&self.tally).0;
        let reason = printable(tally.commonest_failure().unwrap_or_default());
        // A shard of a short sweep may have no run in a section.
        ensure!(tally.runs() == 0 || tally.count(Outcome::Failed) < tally.runs(), "every run failed: {reason}");
        Ok(())
    }

    /// `version` is that of the inputs before the trial's batch began.
    fn take(&self, trial: &Trial, version: Inputs) -> Result<()> {
        ensure!(!self.stopped.load(Ordering::Relaxed), "another job has stopped");
        self.rule_out_other_causes(&trial.finding.verdict)?;
        ensure!(check_inputs(&self.reference)? == version, Rewritten);
        if let Some(disagreement) = Disagreement::in_finding(&trial.finding, &self.target.settings) {
            bail!(disagreement);
        }
        let schedule = &self.reference.schedule;
        let progress = trial.finding.injections.first().and_then(|first| schedule.progress_at(first.time));
        let record = self.writer.write(self.section, trial, self.window_end, progress)?;
        self.writer.write_leaders(schedule.take_leader_lengths())?;
        let dealt = self.writer.header.shard.share(lock(&self.batches).dealt_until);

        let (tally, failures) = &mut *lock(&self.tally);
        tally.add(&record);
        self.progress.advance_to(tally.by_name());
        *failures = if record.outcome == Outcome::Failed { *failures + 1 } else { 0 };
        if let Some((count, reason)) = &tally.out_of_sight
            && *count > OUT_OF_SIGHT.0 + dealt.max(tally.runs()) / OUT_OF_SIGHT.1
        {
            bail!("the rates would be biased, because in {count} runs carolfi {}", printable(reason));
        }
        let none_injected = tally.runs() == tally.count(Outcome::Failed);
        if *failures >= if none_injected { FAILURES_FROM_THE_START } else { self.failures_later } {
            bail!("{failures} runs in a row failed: {}", printable(&record.reason.unwrap_or_default()));
        }
        Ok(())
    }

    /// Neither the signal that stops the campaign nor a full disk may be blamed on a fault.
    fn rule_out_other_causes(&self, verdict: &Verdict) -> Result<()> {
        if verdict.outcome == Outcome::Masked {
            return Ok(interrupt::check()?);
        }
        let ended_by = |signal: &Signal| {
            verdict.signal.as_deref() == Some(signal.as_str()) || verdict.exit_code == Some(128 + *signal as i32)
        };
        if interrupt::SIGNALS_FROM_OUTSIDE.iter().any(ended_by) {
            thread::sleep(SIGNAL_GRACE);
        }
        interrupt::check()?;
        self.written_folders.iter().try_for_each(|folder| disk::ensure_room_for(folder, self.needed_bytes))
    }
}
