//! One section's injections: batches out to the workers, trials in to the writer.

use std::{
    collections::HashSet,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::{signal::Signal, statvfs::statvfs};

use super::{
    baseline::Calibrated,
    crew::Crew,
    tally::Tally,
    target::{Pinned, Target},
};
use crate::{
    engine::Trial,
    outcome::{Outcome, Verdict},
    store::{record::Shard, write::Writer},
    sys::interrupt,
    terminal::{Progress, printable},
};

/// So many failed runs in a row stop a section that has injected nothing, or one that has.
const FAILURES_FROM_THE_START: u64 = 20;
const FAILURES_LATER: u64 = 200;
/// Bounds the memory for a batch, and how far a campaign that is cut short leans to early faults.
const LARGEST_BATCH: usize = 10_000;
/// A scheduler signals all of a job's processes, and the program may get its signal before we do.
const SIGNAL_GRACE: Duration = Duration::from_millis(200);
const SPARE_BYTES: u64 = 64 << 10;

/// What a section has on record.
#[derive(Default)]
pub struct Ledger {
    pub tally: Tally,
    /// The iterations from before a resume.
    pub earlier: HashSet<u64>,
}

/// The iterations that a section still needs, dealt out so that all jobs end together.
struct Batches {
    iterations: Box<dyn Iterator<Item = u64> + Send>,
    left: u64,
    batches_left: u64,
}

impl Batches {
    fn new(shard: Shard, planned: u64, earlier: HashSet<u64>, jobs: usize, largest: usize) -> Self {
        let left = missing(shard, planned, &earlier);
        let own = (u64::from(shard.index())..=planned).step_by(shard.count() as usize);
        let rounds = left.div_ceil((jobs * largest.clamp(1, LARGEST_BATCH)) as u64);
        let iterations = Box::new(own.filter(move |iteration| !earlier.contains(iteration)));
        Self { iterations, left, batches_left: rounds * jobs as u64 }
    }

    fn next(&mut self) -> Option<Vec<u64>> {
        let size = (self.left > 0).then(|| self.left.div_ceil(self.batches_left))?;
        (self.left, self.batches_left) = (self.left - size, self.batches_left - 1);
        Some(self.iterations.by_ref().take(size as usize).collect())
    }
}

pub fn missing(shard: Shard, planned: u64, earlier: &HashSet<u64>) -> u64 {
    shard.share(planned)
        - earlier.iter().filter(|&&iteration| iteration <= planned && shard.holds(iteration)).count() as u64
}

struct Injections {
    section: usize,
    window_end: f64,
    inputs: Vec<Pinned>,
    writer: Arc<Writer>,
    batches: Mutex<Batches>,
    /// With the number of failed runs since the last that was not.
    tally: Mutex<(Tally, u64)>,
    failures_later: u64,
    /// Where runs write, and how much room they need there.
    written_folders: Vec<PathBuf>,
    needed_bytes: u64,
    progress: Progress,
    stopped: AtomicBool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs what `ledger` lacks, and adds it there even if the section is cut short.
pub fn run<'env>(
    crew: &mut Crew<'_, 'env>,
    target: &'env Target,
    section: usize,
    calibrated: &Calibrated,
    writer: &Arc<Writer>,
    ledger: &mut Ledger,
) -> Result<()> {
    let (header, settings, batch) = (&writer.header, &target.settings, calibrated.strategy.batch);
    let Ledger { tally, earlier } = std::mem::take(ledger);
    let batches = Batches::new(header.shard, header.iterations, earlier, calibrated.stored.jobs, batch);
    let (count, seed) = (batches.left, header.seed);
    let jobs = count.min(calibrated.stored.jobs as u64) as usize;
    let in_place =
        settings.output_paths().next().and_then(Path::parent).filter(|_| !target.engine.isolation().parallel);
    let shared = Arc::new(Injections {
        section,
        window_end: calibrated.stored.window_end,
        inputs: calibrated.inputs.clone(),
        writer: Arc::clone(writer),
        batches: Mutex::new(batches),
        tally: Mutex::new((tally, 0)),
        // A batch may deliver its failed runs together.
        failures_later: FAILURES_LATER.max((jobs * batch.min(LARGEST_BATCH)) as u64),
        written_folders: [crew.scratch.path()].into_iter().chain(in_place).map(Path::to_owned).collect(),
        // Since a write failed, the other jobs may have removed their files.
        needed_bytes: disk_footprint(calibrated).saturating_mul(jobs as u64).saturating_add(SPARE_BYTES),
        progress: Progress::new(&settings.section, count),
        stopped: AtomicBool::new(false),
    });
    let (injections, reference) = (Arc::clone(&shared), Arc::clone(&calibrated.reference));
    let started = crew.start(target, jobs, move |_, worker| {
        let plan = reference.plan(seed, settings, count);
        while let Some(batch) = injections.next_batch() {
            worker.inject(&plan, &batch, &mut |trial| injections.take(target, &trial))?;
        }
        Ok(())
    });
    let stop = || shared.stopped.store(true, Ordering::Relaxed);
    let result = started.and_then(|started| started.finish(|| writer.sync(), stop));
    ledger.tally = std::mem::take(&mut lock(&shared.tally).0);
    let synced = writer.sync();
    result.and(synced)
}

/// The bytes that a run writes may mostly go to pipes, or over each other, so its output is the better measure.
fn disk_footprint(calibrated: &Calibrated) -> u64 {
    calibrated.reference.judge.gold.files.values().filter_map(|gold| gold.metadata().ok()).map(|gold| gold.len()).sum()
}

impl Injections {
    fn next_batch(&self) -> Option<Vec<u64>> {
        lock(&self.batches).next().filter(|_| !self.stopped.load(Ordering::Relaxed))
    }

    fn take(&self, target: &Target, trial: &Trial) -> Result<()> {
        ensure!(!self.stopped.load(Ordering::Relaxed), "another job has stopped");
        self.rule_out_other_causes(&trial.verdict)?;
        target
            .check_unchanged()
            .and_then(|()| self.inputs.iter().try_for_each(Pinned::check_unchanged))
            .context("the campaign needs its program and input as they were")?;
        let record = self.writer.write(self.section, trial, self.window_end)?;

        let (tally, failures) = &mut *lock(&self.tally);
        tally.add(&record);
        self.progress.advance(tally.in_words());
        *failures = if record.outcome == Outcome::Failed { *failures + 1 } else { 0 };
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
        if [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGKILL].iter().any(ended_by) {
            thread::sleep(SIGNAL_GRACE);
        }
        interrupt::check()?;
        self.written_folders.iter().try_for_each(|folder| check_room(folder, self.needed_bytes))
    }
}

fn check_room(folder: &Path, bytes: u64) -> Result<()> {
    let few_blocks = statvfs(folder)
        .is_ok_and(|disk| disk.blocks() > 0 && disk.blocks_available().saturating_mul(disk.fragment_size()) < bytes);
    // Only a write shows a quota, or a lack of inodes.
    let refused = || {
        let probe = tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&[0]));
        probe.is_err_and(|error| matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    };
    ensure!(
        !few_blocks && !refused(),
        "the disk that holds the runs' files ({}) is full; free some space, or set TMPDIR to a larger disk",
        folder.display()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dealt(shard: &str, planned: u64, earlier: &[u64], jobs: usize, largest: usize) -> Vec<Vec<u64>> {
        let mut batches =
            Batches::new(shard.parse().unwrap(), planned, earlier.iter().copied().collect(), jobs, largest);
        std::iter::from_fn(|| batches.next()).collect()
    }

    #[test]
    fn batches_are_few_even_and_a_multiple_of_the_jobs() {
        let sizes = |jobs, largest| dealt("1/1", 201, &[], jobs, largest).iter().map(Vec::len).collect::<Vec<_>>();
        assert_eq!(sizes(2, usize::MAX), [101, 100]);
        assert_eq!(sizes(2, 100), [51, 50, 50, 50]);
        assert_eq!(sizes(500, 100), [1; 201]);
    }

    #[test]
    fn a_shard_gets_only_its_own_missing_iterations() {
        assert_eq!(dealt("2/3", 14, &[5, 6, 17], 2, 8), [[2, 8], [11, 14]]);
        assert!(dealt("3/3", 2, &[], 2, 8).is_empty());
    }
}
