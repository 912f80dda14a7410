//! Makes the undisturbed run and one run for each fault, and groups the broken ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};

use super::{
    fault::Fault,
    injector::{Injector, Survey},
    outcome,
    plan::{self, Limits},
    report::{self, Failure, Report, Symptom},
};
use crate::{
    notice::Progress,
    storage::{
        check::{self, Verdict},
        jobs::{Job, Jobs},
        kept::Kept,
        promises,
        recorder::{Ending, Interceptor, Run, TimeLimits},
        tree::Tree,
    },
    tracer::signal_name,
};

/// A run hangs if it takes this many times as long as the undisturbed one, and `--timeout` more.
const SLOWDOWN: u32 = 5;
/// In a workload with threads, a call that one run lacks may come in the next.
const FURTHER_TRIES: usize = 2;

/// A workload with its check.
pub trait Subject: Sync {
    /// Builds the root as it is at the start, and runs the workload there.
    fn run(&self, job: &mut Job, limits: TimeLimits, interceptor: &mut dyn Interceptor) -> Result<Run>;

    /// Judges the state that this run left.
    fn check(&self, job: &mut Job, run: &Run, tree: &Tree) -> Result<Verdict>;

    fn has_asked_for_promises(&self) -> bool;

    /// For a workload or a check that fails with no fault.
    fn advice(&self) -> String;
}

pub struct Search<'a> {
    pub subject: &'a dyn Subject,
    pub limits: &'a Limits,
    pub timeout: Duration,
    /// How long the workload takes, if it has run already.
    pub known_time: Option<Duration>,
    pub show_progress: bool,
}

/// A broken run that stands for its cause.
struct Example {
    /// Its fault's place in the plan. The first stands for the cause, whatever the number of jobs.
    position: usize,
    failure: Failure,
    tree: Tree,
    printed: Vec<u8>,
    root: PathBuf,
}

#[derive(Default)]
struct Findings {
    runs: usize,
    broken: usize,
    missed: Vec<usize>,
    causes: BTreeMap<(String, &'static str), Example>,
}

struct Baseline {
    time: TimeLimits,
    crashes: usize,
}

impl Search<'_> {
    pub fn run(&self, jobs: &mut Jobs, kept: &mut Kept) -> Result<Report> {
        let mut survey = Survey::default();
        let (undisturbed, time) = jobs.one(|job| self.run_undisturbed(job, &mut survey))?;
        let plan = plan::plan(&survey.seen, self.limits);
        ensure!(
            !plan.faults.is_empty(),
            "nothing was tested: none of the workload's file calls can fail in the ways that --errors names"
        );
        let baseline = Baseline { time: self.time_limits(Some(time)), crashes: undisturbed.crashes.len() };
        let Findings { runs, broken, missed, causes } = self.try_all(jobs, &plan.faults, &baseline)?;
        ensure!(
            broken > 0 || runs >= missed.len(),
            "no verdict is possible: most later runs did not make the calls of the first. Each must start afresh, so \
             keep all that the workload stores under the root"
        );
        if broken == 0 && self.subject.has_asked_for_promises() {
            promises::ensure_made(&undisturbed.record)?;
        }
        let mut examples: Vec<_> = causes.into_values().collect();
        examples.sort_by_key(|example| (std::cmp::Reverse(example.failure.runs), example.position));
        let keep = |it: Example| Ok(Failure { folder: kept.keep(&it.tree, &it.printed, &it.root)?, ..it.failure });
        Ok(Report {
            format_version: 1,
            calls: survey.seen.len(),
            faults: plan.possible,
            runs,
            broken,
            missed: missed.len(),
            capped: runs < plan.possible,
            errors: self.limits.errors.clone(),
            max_runs: self.limits.runs,
            seed: self.limits.seed,
            failures: examples.into_iter().map(keep).collect::<Result<_>>()?,
            warnings: undisturbed.record.warning().into_iter().collect(),
            io_uring_refused: undisturbed.record.was_refused_io_uring,
        })
    }

    fn time_limits(&self, undisturbed: Option<Duration>) -> TimeLimits {
        TimeLimits { whole: undisturbed.map(|time| time * SLOWDOWN + self.timeout), children: self.timeout }
    }

    fn run_undisturbed(&self, job: &mut Job, survey: &mut Survey) -> Result<(Run, Duration)> {
        let start = Instant::now();
        let run = self.subject.run(job, self.time_limits(self.known_time), survey)?;
        let time = start.elapsed();
        if let Some(failure) = run.failure() {
            bail!("the workload {failure}, with no fault. {}\n{}", self.subject.advice(), run.errors);
        }
        run.record.ensure_changes()?;
        if let Some(message) = self.subject.check(job, &run, &outcome::tree(&run.record, &BTreeSet::new()))? {
            bail!(
                "the check fails after a run with no fault, so the mistake is in the check or the workload. {}\n{message}",
                self.subject.advice()
            );
        }
        Ok((run, time))
    }

    fn try_all(&self, jobs: &mut Jobs, faults: &[Fault], baseline: &Baseline) -> Result<Findings> {
        let progress = self.show_progress.then(|| Progress::new("faults", faults.len() as u64));
        let findings = Mutex::new(Findings::default());
        let next = AtomicUsize::new(0);
        jobs.all(|job| {
            while let position = next.fetch_add(1, Ordering::Relaxed)
                && let Some(&fault) = faults.get(position)
            {
                let tried = self.try_one(job, position, fault, baseline, &findings);
                tried.inspect_err(|_| next.store(faults.len(), Ordering::Relaxed))?;
                progress
                    .iter()
                    .for_each(|progress| progress.advance(format_args!("{} broken", lock(&findings).broken)));
            }
            Ok(())
        })?;
        // One at a time, since runs side by side may have wanted the same port or lock.
        for _ in 0..FURTHER_TRIES {
            let missed = std::mem::take(&mut lock(&findings).missed);
            jobs.one(|job| {
                missed.into_iter().try_for_each(|at| self.try_one(job, at, faults[at], baseline, &findings))
            })?;
        }
        Ok(findings.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    fn try_one(
        &self,
        job: &mut Job,
        position: usize,
        fault: Fault,
        baseline: &Baseline,
        findings: &Mutex<Findings>,
    ) -> Result<()> {
        let mut injector = Injector::new(fault);
        let run = self.subject.run(job, baseline.time, &mut injector)?;
        let Some(delivered) = injector.delivered else {
            lock(findings).missed.push(position);
            return Ok(());
        };
        let tree = outcome::tree(&run.record, &injector.dropped);
        let root: &Path = &run.record.root;
        let crash = run.crashes.get(baseline.crashes);
        let found = match run.ending {
            Ending::Overdue(_) | Ending::LeftChildren(_) => Some((Symptom::Hang, check::tidy(&run.errors, root))),
            Ending::Exited(_) if crash.is_none() => {
                self.subject.check(job, &run, &tree)?.map(|it| (Symptom::Check, it))
            }
            _ => Some((Symptom::Signal, check::tidy(&run.errors, root))),
        };
        let mut findings = lock(findings);
        findings.runs += 1;
        let Some((symptom, message)) = found else { return Ok(()) };
        findings.broken += 1;
        let crash = crash.map(|&signal| format!(", after one of its processes died of {}", signal_name(signal)));
        let remedy =
            report::remedy(symptom, fault.error, &delivered, !injector.dropped.is_empty(), &run.record.printed);
        let cause = (plan::site(&delivered.seen), remedy);
        let failure = Failure {
            runs: 1,
            errors: [fault.error].into(),
            symptom,
            call: fault.call,
            path: delivered.seen.call.path,
            fault: delivered.effect,
            source: delivered.seen.source,
            ending: format!("{}{}", run.ending, crash.unwrap_or_default()),
            promise: run.record.last_promise(run.record.printed.len()),
            message,
            remedy,
            warning: run.record.warning(),
            folder: PathBuf::new(),
        };
        let mut example = Example { position, failure, tree, printed: run.record.printed, root: run.record.root };
        if let Some(mut other) = findings.causes.remove(&cause) {
            if other.position < example.position {
                std::mem::swap(&mut other, &mut example);
            }
            example.failure.runs += other.failure.runs;
            example.failure.errors.extend(other.failure.errors);
        }
        findings.causes.insert(cause, example);
        Ok(())
    }
}

fn lock(findings: &Mutex<Findings>) -> MutexGuard<'_, Findings> {
    findings.lock().unwrap_or_else(PoisonError::into_inner)
}
