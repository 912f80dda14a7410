//! Checks each different state of the plan once, in parallel.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
};

use anyhow::Result;

use super::{
    check::{Checker, Verdict},
    disk::State,
    plan::{Limits, Plan},
    tree::{Fingerprint, Tree},
};
use crate::{notice::Progress, sys::interrupt};

/// Broken states are described until they hold this many losses together, and only counted after that.
const REMEMBERED_LOSSES: usize = 4_000_000;
/// A job takes no further state once those in its hands are this large.
const BATCH_BYTES: u64 = 1 << 20;

pub struct Broken {
    pub state: State,
    pub message: String,
}

pub struct Findings {
    pub verdicts: HashMap<Fingerprint, Verdict>,
    /// In the plan's order, whatever the number of jobs.
    pub broken: Vec<Broken>,
    pub cuts: usize,
    pub capped_cuts: usize,
}

struct Shared<'a> {
    plan: Plan<'a>,
    verdicts: HashMap<Fingerprint, Verdict>,
    broken: Vec<(usize, Broken)>,
    losses: usize,
    progress: Option<Progress>,
    shown: usize,
    failed: bool,
}

struct Job {
    number: usize,
    state: State,
    tree: Tree,
    printed: usize,
    fingerprint: Fingerprint,
}

pub fn search(checker: &Checker, limits: Limits, jobs: usize, show_progress: bool) -> Result<Findings> {
    let plan = Plan::new(checker.record, checker.model, limits);
    let progress = show_progress.then(|| Progress::new("crash states", plan.granted as u64));
    let shared = Mutex::new(Shared {
        plan,
        verdicts: HashMap::new(),
        broken: vec![],
        losses: 0,
        progress,
        shown: 0,
        failed: false,
    });
    thread::scope(|scope| {
        let work = || work(checker, &shared).inspect_err(|_| lock(&shared).failed = true);
        let workers: Vec<_> = (0..jobs).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    let Shared { plan, verdicts, mut broken, .. } = shared.into_inner().unwrap_or_else(PoisonError::into_inner);
    broken.sort_by_key(|(number, _)| *number);
    let broken = broken.into_iter().map(|(_, broken)| broken).collect();
    Ok(Findings { verdicts, broken, cuts: plan.cuts, capped_cuts: plan.capped })
}

fn work(checker: &Checker, shared: &Mutex<Shared>) -> Result<()> {
    loop {
        let jobs = lock(shared).next_jobs(checker.check.batch())?;
        if jobs.is_empty() {
            return Ok(());
        }
        let verdicts = checker.judge_all(&jobs.iter().map(|job| (&job.tree, job.printed)).collect::<Vec<_>>())?;
        for (job, message) in jobs.into_iter().zip(verdicts).filter_map(|(job, verdict)| Some((job, verdict?))) {
            lock(shared).note_broken(job, message);
        }
    }
}

fn lock<'a, 'b>(shared: &'a Mutex<Shared<'b>>) -> MutexGuard<'a, Shared<'b>> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared<'_> {
    fn next_jobs(&mut self, most: usize) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        let mut bytes = 0;
        while jobs.len() < most
            && bytes < BATCH_BYTES
            && let Some(job) = self.next_job()?
        {
            bytes += job.tree.size();
            jobs.push(job);
        }
        Ok(jobs)
    }

    fn next_job(&mut self) -> Result<Option<Job>> {
        while !self.failed
            && let Some(state) = self.plan.next()
        {
            interrupt::check()?;
            self.show_progress();
            let tree = self.plan.disk.tree(&state.losses);
            let printed = self.plan.disk.printed;
            let fingerprint = tree.fingerprint(printed);
            if let Entry::Vacant(verdict) = self.verdicts.entry(fingerprint) {
                verdict.insert(None);
                return Ok(Some(Job { number: self.verdicts.len(), state, tree, printed, fingerprint }));
            }
        }
        Ok(None)
    }

    fn show_progress(&mut self) {
        if let Some(progress) = &self.progress {
            let status = format!("{} checked, {} broken", self.verdicts.len(), self.broken.len());
            (self.shown..self.plan.done()).for_each(|_| progress.advance(&status));
            self.shown = self.plan.done();
        }
    }

    fn note_broken(&mut self, job: Job, message: String) {
        self.verdicts.insert(job.fingerprint, Some(message.clone()));
        let length = job.state.losses.len();
        if length <= 2 || self.losses < REMEMBERED_LOSSES {
            self.losses += length;
            self.broken.push((job.number, Broken { state: job.state, message }));
        }
    }
}
