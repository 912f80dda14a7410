//! From a record to a report.

use anyhow::Result;

use super::{
    causes,
    checker::Checker,
    example::Example,
    plan::Limits,
    recovery::Recovery,
    report::{RecoveryCounts, Report},
    search::{Broken, Search},
};
use crate::storage::{jobs::Jobs, kept::Kept, promises};

pub enum Exploration {
    Done(Box<Report>, Vec<Broken>),
    /// What the check said of the final state, in which nothing is lost.
    Mistake(String),
}

pub struct Explorer<'a> {
    pub checker: Checker<'a>,
    /// It is also the checker's check.
    pub recovery: Option<&'a Recovery<'a>>,
    pub limits: Limits,
    pub show_progress: bool,
}

impl Explorer<'_> {
    pub fn explore(&self, jobs: &mut Jobs, kept: &mut Kept) -> Result<Exploration> {
        let Self { checker, recovery, limits, show_progress } = *self;
        let record = checker.record;
        let end = checker.disk(record.ops.len());
        if let Some(message) = jobs.one(|job| checker.judge(job, &end.tree(&[]), end.printed))? {
            return Ok(Exploration::Mistake(message));
        }
        let first_share = if recovery.is_some() { limits.total.div_ceil(2) } else { limits.total };
        let search = Search::new(checker, Limits { total: first_share, ..limits }, show_progress);
        if recovery.is_some() {
            search.list_checked();
        }
        jobs.all(|job| search.work(job))?;
        let findings = search.finish();
        let left = Limits { total: limits.total.saturating_sub(findings.verdicts.len()), ..limits };
        let second = recovery.map(|recovery| recovery.cut(checker, jobs, &findings, left)).transpose()?;
        let counts = second.as_ref().map(|second| RecoveryCounts {
            recorded: second.recorded,
            changing: second.changing,
            states: second.states,
            capped: second.is_capped,
        });
        let second = second.unwrap_or_default();
        let states = findings.verdicts.len() + second.states;
        let broken = findings.broken_states() + second.broken;
        if broken == 0 && checker.check.has_asked_for_promises() {
            promises::ensure_made(record)?;
            promises::ensure_prompt(record)?;
        }

        let causes = jobs.one(|job| causes::find(checker, job, &findings.broken, findings.verdicts))?;
        let mut examples: Vec<_> = causes.into_iter().map(|cause| Example::new(checker, cause)).collect();
        examples.extend(second.examples);
        examples.sort_by_key(|example| std::cmp::Reverse(example.failure.states));
        let unexplained = broken - examples.iter().map(|example| example.failure.states).sum::<usize>();
        let unexplained = (unexplained > 0).then(|| format!("{unexplained} broken states were not traced to a cause."));
        let keep = |Example { mut failure, tree, printed, .. }| {
            failure.folder = kept.keep(&tree, &printed, &record.root)?;
            Ok(failure)
        };
        let report = Report {
            format_version: 1,
            model: checker.model,
            operations: record.ops.len(),
            cuts: findings.cuts,
            states,
            broken,
            capped: findings.capped_cuts > 0 || second.is_capped,
            capped_cuts: findings.capped_cuts,
            limit_per_cut: limits.per_cut,
            max_states: limits.total,
            seed: limits.seed,
            failures: examples.into_iter().map(keep).collect::<Result<_>>()?,
            warnings: record.warning().into_iter().chain(unexplained).collect(),
            io_uring_refused: record.was_refused_io_uring,
            recovery: counts,
        };
        Ok(Exploration::Done(Box::new(report), findings.broken))
    }
}
