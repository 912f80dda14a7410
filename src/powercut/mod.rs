//! Power cuts: record a workload's file operations once, rebuild what a cut could leave, and check each state.
//!
//! `recorder` makes the `record`; `disk` and `damage` are the model; `plan` and `choices` pick states; `search` checks
//! them; `causes` and `report` explain the broken ones. `docs/powercut.md` states the model for users.

mod advice;
mod causes;
mod check;
mod choices;
mod content;
mod damage;
mod disk;
mod model;
mod plan;
pub mod plugin;
mod record;
mod recorder;
mod report;
mod scratch;
mod search;
mod tree;

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};

use self::{
    advice::WHERE_COMMANDS_START,
    causes::Cause,
    check::{Check, Checker, ShellCheck},
    record::Record,
    report::Failure,
    scratch::Scratch,
    search::Broken,
};
pub use self::{model::Model, plan::Limits, report::Report};
use crate::{child, sys::tree::remove_tree};

pub struct Options {
    pub model: Model,
    pub limits: Limits,
    pub jobs: usize,
    pub timeout: Duration,
    pub scratch: Option<PathBuf>,
    /// Where the folder of kept states goes.
    pub out: Option<PathBuf>,
    pub show_progress: bool,
}

enum Exploration {
    Done(Report, Vec<Broken>),
    /// What the check said of the final state, in which nothing is lost.
    Mistake(String),
}

pub fn run(setup: Option<&OsStr>, workload: &[OsString], check: &OsStr, options: &Options) -> Result<Report> {
    let scratch = Scratch::new(options.scratch.as_deref())?;
    if let Some(out) = &options.out {
        fs::create_dir_all(out).with_context(|| format!("cannot create {}; choose another --out", out.display()))?;
    }
    if let Some(setup) = setup {
        let root = scratch.root();
        let finished = child::run(child::shell(setup).current_dir(&root).envs(scratch.environment(&root)), None)?;
        ensure!(finished.succeeded(), "--setup failed. {WHERE_COMMANDS_START}\n{}", finished.output);
    }
    let record = recorder::command(workload, &scratch, options.timeout)?;
    let check = ShellCheck { script: check, limit: options.timeout, scratch: &scratch };
    match explore(&record, &check, &scratch, options)? {
        Exploration::Done(report, _) => Ok(report),
        Exploration::Mistake(message) => bail!(
            "the check fails on the complete final state, with no power cut, so the mistake is in the check or the \
             workload. {WHERE_COMMANDS_START}\n{message}"
        ),
    }
}

fn explore(record: &Record, check: &dyn Check, scratch: &Scratch, options: &Options) -> Result<Exploration> {
    // A check that reads the workload's own folder would find every state whole.
    remove_tree(&record.root)?;
    let checker = Checker { check, scratch, record, model: options.model };
    let end = checker.disk(record.ops.len());
    if let Some(message) = checker.judge(&end.tree(&[]), end.printed)? {
        return Ok(Exploration::Mistake(message));
    }
    let findings = search::search(&checker, options.limits, options.jobs, options.show_progress)?;
    let states = findings.verdicts.len();
    let broken = findings.verdicts.values().flatten().count();
    let causes = causes::find(&checker, &findings.broken, findings.verdicts)?;
    let unexplained = broken - causes.iter().map(|cause| cause.states).sum::<usize>();
    let report = Report {
        format_version: 1,
        model: options.model,
        operations: record.ops.len(),
        cuts: findings.cuts,
        states,
        broken,
        capped: findings.capped_cuts > 0,
        capped_cuts: findings.capped_cuts,
        limit_per_cut: options.limits.per_cut,
        max_states: options.limits.total,
        seed: options.limits.seed,
        failures: keep_examples(&checker, causes, options)?,
        warnings: warnings(record, unexplained),
        has_changes: record.changes_something(),
    };
    Ok(Exploration::Done(report, findings.broken))
}

/// Builds each cause's state afresh, as it was before any check repaired it.
fn keep_examples(checker: &Checker, causes: Vec<Cause>, options: &Options) -> Result<Vec<Failure>> {
    if causes.is_empty() {
        return Ok(Vec::new());
    }
    let kept = scratch::new_folder(&options.out.clone().unwrap_or_else(env::temp_dir), "carolfi-powercut-")?;
    let keep = |(cause, number): (Cause, usize)| {
        let folder = kept.join(format!("cause-{number}"));
        let disk = checker.disk(cause.example.state.cut);
        disk.tree(&cause.example.state.losses)
            .build(&folder, &checker.record.root)
            .and_then(|()| fs::write(folder.with_extension("printed"), &checker.record.printed[..disk.printed]))
            .with_context(|| format!("cannot keep a broken state in {}; choose another --out", kept.display()))?;
        Ok(Failure::new(checker.record, cause, disk.printed, folder))
    };
    causes.into_iter().zip(1..).map(keep).collect()
}

fn warnings(record: &Record, unexplained: usize) -> Vec<String> {
    let is_change = |op: &record::Op| op.change().is_some();
    let first_promise = record.ops.iter().position(record::Op::is_promise);
    let lines = record.printed.trim_ascii().split(|byte| *byte == b'\n').count();
    let came_at_once = lines > 1 && record.ops.iter().filter(|op| op.is_promise()).count() == 1;
    let doubt = match first_promise {
        _ if !record.changes_something() => {
            Some("the workload changed nothing under the root. Give it paths inside the folder in which it starts.")
        }
        None => Some("the workload made no promise, so the check could not tell whether saved data was lost."),
        Some(first) if came_at_once && !record.ops[first..].iter().any(is_change) => {
            Some("all promises arrived together at the end. If they were made earlier, flush the output after each.")
        }
        Some(_) if !record.printed.ends_with(b"\n") => Some(
            "the last promise has no line break. A program may hold such a line back until it exits, and the \
             shell's `read` fails on it; end each promise with one.",
        ),
        Some(_) => None,
    };
    let rest = (unexplained > 0).then(|| format!("{unexplained} broken states were not traced to a cause."));
    let outside = record.synced_elsewhere.as_ref().map(|path| {
        format!("the workload synced {}, which is outside the root, where no cut is tried.", path.display())
    });
    doubt.map(String::from).into_iter().chain(outside).chain(rest).collect()
}
