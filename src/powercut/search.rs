//! Checks each different state of the plan once. Any number of jobs can share a search.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;

use super::{
    checker::Checker,
    disk::State,
    plan::{Limits, Plan},
};
use crate::{
    notice::Progress,
    storage::{
        check::Verdict,
        jobs::Job,
        tree::{Fingerprint, Tree},
    },
    sys::interrupt,
};

/// States are described until they hold this many losses together, and only counted after that.
const REMEMBERED_LOSSES: usize = 4_000_000;
/// A job takes no further state once those in its hands are this large.
const BATCH_BYTES: u64 = 1 << 20;

pub struct Broken {
    pub state: State,
    pub message: String,
}

pub struct Findings {
    /// If the search was asked to list them: in the plan's order, and only as many as are worth the memory.
    pub checked: Vec<(State, Fingerprint)>,
    pub verdicts: HashMap<Fingerprint, Verdict>,
    /// In the plan's order, whatever the number of jobs.
    pub broken: Vec<Broken>,
    pub cuts: usize,
    pub capped_cuts: usize,
}

pub struct Search<'a> {
    checker: Checker<'a>,
    shared: Mutex<Shared<'a>>,
}

struct Shared<'a> {
    lists_checked: bool,
    checked: Vec<(State, Fingerprint)>,
    losses_checked: usize,
    plan: Plan<'a>,
    verdicts: HashMap<Fingerprint, Verdict>,
    broken: Vec<(usize, Broken)>,
    losses: usize,
    progress: Option<Progress>,
    shown: usize,
    failed: bool,
}

struct Task {
    number: usize,
    state: State,
    tree: Tree,
    printed: usize,
    fingerprint: Fingerprint,
}

impl<'a> Search<'a> {
    pub fn new(checker: Checker<'a>, limits: Limits, show_progress: bool) -> Self {
        let plan = Plan::new(checker.record, checker.model, limits);
        let progress = show_progress.then(|| Progress::new("crash states", plan.granted as u64));
        let shared = Shared {
            lists_checked: false,
            checked: vec![],
            losses_checked: 0,
            plan,
            verdicts: HashMap::new(),
            broken: vec![],
            losses: 0,
            progress,
            shown: 0,
            failed: false,
        };
        Self { checker, shared: Mutex::new(shared) }
    }

    /// Has it fill [`Findings::checked`].
    pub fn list_checked(&self) {
        self.shared().lists_checked = true;
    }

    /// Returns when no state is left to take up.
    pub fn work(&self, job: &mut Job) -> Result<()> {
        self.check_states(job).inspect_err(|_| self.shared().failed = true)
    }

    fn check_states(&self, job: &mut Job) -> Result<()> {
        loop {
            let tasks = self.shared().next_tasks(self.checker.check.batch())?;
            if tasks.is_empty() {
                return Ok(());
            }
            let states: Vec<_> = tasks.iter().map(|task| (&task.tree, self.checker.promises(task.printed))).collect();
            let verdicts = self.checker.check.judge_all(job, &states)?;
            for (task, message) in tasks.into_iter().zip(verdicts).filter_map(|(task, it)| Some((task, it?))) {
                self.shared().note_broken(task, message);
            }
        }
    }

    fn shared(&self) -> MutexGuard<'_, Shared<'a>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn finish(self) -> Findings {
        let shared = self.shared.into_inner().unwrap_or_else(PoisonError::into_inner);
        let Shared { checked, plan, verdicts, mut broken, .. } = shared;
        broken.sort_by_key(|(number, _)| *number);
        let broken = broken.into_iter().map(|(_, broken)| broken).collect();
        Findings { checked, verdicts, broken, cuts: plan.cuts, capped_cuts: plan.capped }
    }
}

impl Findings {
    pub fn broken_states(&self) -> usize {
        self.verdicts.values().flatten().count()
    }
}

impl Shared<'_> {
    fn next_tasks(&mut self, most: usize) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        let mut bytes = 0;
        while tasks.len() < most
            && bytes < BATCH_BYTES
            && let Some(task) = self.next_task()?
        {
            bytes += task.tree.room();
            tasks.push(task);
        }
        Ok(tasks)
    }

    fn next_task(&mut self) -> Result<Option<Task>> {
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
                self.losses_checked += state.losses.len();
                if self.lists_checked && (state.losses.len() <= 2 || self.losses_checked < REMEMBERED_LOSSES) {
                    self.checked.push((state.clone(), fingerprint));
                }
                return Ok(Some(Task { number: self.verdicts.len(), state, tree, printed, fingerprint }));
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

    fn note_broken(&mut self, task: Task, message: String) {
        self.verdicts.insert(task.fingerprint, Some(message.clone()));
        let length = task.state.losses.len();
        if length <= 2 || self.losses < REMEMBERED_LOSSES {
            self.losses += length;
            self.broken.push((task.number, Broken { state: task.state, message }));
        }
    }
}
