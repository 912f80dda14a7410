//! `--recover`: runs the program's recovery before each check, and cuts the power again while it runs.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Result, bail};
use rand::{SeedableRng, seq::SliceRandom};

use super::{
    causes,
    checker::Checker,
    disk::State,
    example::Example,
    plan::Limits,
    search::{Findings, Search},
};
use crate::{
    notice::Progress,
    seed::Rng,
    storage::{
        check::{self, Check, ShellCheck, Verdict},
        jobs::{Job, Jobs},
        recorder::{Command, Ending, Run, TimeLimits},
        tree::Tree,
    },
};

/// So many recoveries get their shares of the budget at once. What they leave goes to the next ones.
const ROUND: usize = 64;
/// Where the budget cannot cover all, fewer recoveries are explored to this depth.
const SMALLEST_SHARE: usize = 50;

pub struct Recovery<'a> {
    pub script: &'a OsStr,
    pub check: &'a ShellCheck<'a>,
    /// Only under the recorder is a write through a link refused.
    pub is_always_recorded: bool,
}

/// What the second cuts showed.
#[derive(Default)]
pub struct SecondCuts {
    /// The recoveries that were recorded, and those of them that changed a file.
    pub recorded: usize,
    pub changing: usize,
    pub states: usize,
    pub broken: usize,
    pub is_capped: bool,
    pub examples: Vec<Example>,
}

impl Check for Recovery<'_> {
    fn judge(&self, job: &mut Job, tree: &Tree, printed: &[u8]) -> Result<Verdict> {
        let (failure, output) = if self.is_always_recorded {
            let run = self.record(job, tree)?;
            (run.failure(), run.errors)
        } else {
            job.build(tree)?;
            let outcome = job.run(self.script, &[], self.check.limit)?;
            let ending =
                outcome.status.map_or(Ending::Overdue(self.check.limit), |status| Ending::Exited(status.into()));
            ((ending != Ending::Exited(0)).then(|| ending.to_string()), outcome.output)
        };
        match failure {
            Some(failure) => {
                Ok(Some(check::tidy(format!("the recovery {failure}\n{output}").trim(), job.scratch.root())))
            }
            None => self.check.run(job, printed),
        }
    }

    fn has_asked_for_promises(&self) -> bool {
        self.check.has_asked_for_promises()
    }
}

impl Recovery<'_> {
    fn record(&self, job: &mut Job, tree: &Tree) -> Result<Run> {
        job.build(tree)?;
        let limits = TimeLimits { whole: Some(self.check.limit), children: self.check.limit };
        Command::script(self.script).record(job.scratch, Some(tree), limits, None)
    }

    /// Cuts the recoveries from the states that passed, within `limits.total` further states.
    pub fn cut(&self, checker: Checker, jobs: &mut Jobs, first: &Findings, limits: Limits) -> Result<SecondCuts> {
        let starts = unlike_first(checker, first, limits.seed);
        let progress = Progress::new("recoveries", starts.len() as u64);
        let mut all = SecondCuts { is_capped: first.checked.len() < first.verdicts.len(), ..SecondCuts::default() };
        let mut ahead = &starts[..];
        let mut left = limits.total;
        while !ahead.is_empty() && left > 0 {
            let share = (left / ahead.len()).max(SMALLEST_SHARE).min(left);
            let (round, rest) = ahead.split_at(ahead.len().min(ROUND).min(left / share));
            let next = AtomicUsize::new(0);
            let found = Mutex::new(BTreeMap::new());
            jobs.all(|job| {
                while let index = next.fetch_add(1, Ordering::Relaxed)
                    && let Some(start) = round.get(index)
                {
                    let cuts = self.cut_one(checker, job, start, Limits { total: share, ..limits })?;
                    found.lock().unwrap_or_else(PoisonError::into_inner).insert(index, cuts);
                    progress.advance(format_args!("{} checked, {} broken", all.states, all.broken));
                }
                Ok(())
            })?;
            for cuts in found.into_inner().unwrap_or_else(PoisonError::into_inner).into_values() {
                left = left.saturating_sub(cuts.states.max(1));
                all.add(cuts);
            }
            ahead = rest;
        }
        all.is_capped |= !ahead.is_empty();
        Ok(all)
    }

    fn cut_one(&self, first: Checker, job: &mut Job, start: &State, limits: Limits) -> Result<SecondCuts> {
        let disk = first.disk(start.cut);
        let run = self.record(job, &disk.tree(&start.losses))?;
        if let Some(failure) = run.failure() {
            bail!(
                "the recovery {failure} while it was recorded, in a state in which it had succeeded before, so no \
                 verdict is possible. It must do the same each time, and end all that it starts.\n{}",
                run.errors
            );
        }
        if !run.record.changes_something() {
            return Ok(SecondCuts { recorded: 1, ..SecondCuts::default() });
        }
        let checker = Checker { record: &run.record, printed_before: Some(first.promises(disk.printed)), ..first };
        let search = Search::new(checker, limits, false);
        search.work(job)?;
        let findings = search.finish();
        let broken = findings.broken_states();
        let states = findings.verdicts.len();
        let causes = causes::find(checker, job, &findings.broken, findings.verdicts)?;
        let examples =
            causes.into_iter().map(|cause| Example::new(checker, cause).after(first.record, start, disk.printed));
        Ok(SecondCuts {
            recorded: 1,
            changing: 1,
            states,
            broken,
            is_capped: findings.capped_cuts > 0,
            examples: examples.collect(),
        })
    }
}

impl SecondCuts {
    fn add(&mut self, other: Self) {
        self.recorded += other.recorded;
        self.changing += other.changing;
        self.states += other.states;
        self.broken += other.broken;
        self.is_capped |= other.is_capped;
        for example in other.examples {
            match self.examples.iter_mut().find(|known| known.kinds == example.kinds) {
                Some(known) => known.failure.states += example.failure.states,
                None => self.examples.push(example),
            }
        }
    }
}

/// The states that passed. One of each class comes before the second of any, and a class is the states that follow the
/// same kind of operation and damage the same kinds.
fn unlike_first<'a>(checker: Checker, findings: &'a Findings, seed: u64) -> Vec<&'a State> {
    let record = checker.record;
    let kinds: Vec<String> = record.ops.iter().map(|op| record.kind(op)).collect();
    let passed = findings.checked.iter().filter(|(_, fingerprint)| findings.verdicts[fingerprint].is_none());
    let mut states: Vec<&State> = passed.map(|(state, _)| state).collect();
    states.shuffle(&mut Rng::seed_from_u64(seed));
    let mut sizes = BTreeMap::new();
    let mut rank = |state: &State| {
        let mut damaged: Vec<&str> = state.losses.iter().map(|&(op, _)| kinds[op].as_str()).collect();
        damaged.sort_unstable();
        damaged.dedup();
        let size = sizes.entry((state.cut.checked_sub(1).map(|op| &kinds[op]), damaged)).or_insert(0);
        *size += 1;
        (*size, state.losses.len())
    };
    let mut ranked: Vec<_> = states.into_iter().map(|state| (rank(state), state)).collect();
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, state)| state).collect()
}
