//! `powercut` for a command.

use std::{
    ffi::{OsStr, OsString},
    thread,
};

use anyhow::{Result, bail};

use super::{
    checker::Checker,
    explore::{Exploration, Explorer},
    model::Model,
    plan::Limits,
    recovery::Recovery,
    report::Report,
};
use crate::storage::{
    advice::{NO_MOUNTS, WHERE_COMMANDS_START},
    check::{Check, ShellCheck},
    jobs::{Jobs, Placement},
    kept::Kept,
    options::Options,
    recorder::{Command, TimeLimits},
    scratch::Scratch,
};

pub struct Commands<'a> {
    pub setup: Option<&'a OsStr>,
    pub workload: &'a [OsString],
    pub recover: Option<&'a OsStr>,
    pub check: &'a OsStr,
}

pub fn run(commands: &Commands, model: Model, limits: Limits, options: &Options) -> Result<Report> {
    let scratch = Scratch::new(options.scratch.as_deref())?;
    let mut kept = Kept::new(options.out.as_deref(), "carolfi-powercut-")?;
    scratch.set_up(commands.setup)?;
    let time = TimeLimits { whole: None, children: options.timeout };
    let run = Command::workload(commands.workload, &scratch)?.record(&scratch, None, time, None)?;
    if let Some(failure) = run.failure() {
        bail!("the workload {failure}, with no power cut. {WHERE_COMMANDS_START}\n{}", run.errors);
    }
    let record = &run.record;
    record.ensure_changes()?;

    let shell = ShellCheck::new(commands.check, options.timeout);
    let is_always_recorded = record.has_outward_link;
    let recovery = commands.recover.map(|script| Recovery { script, check: &shell, is_always_recorded });
    let check: &dyn Check = recovery.as_ref().map_or(&shell, |recovery| recovery);
    let checker = Checker { check, record, model, printed_before: None };
    kept.take_originals(&scratch, &checker.disk(record.ops.len()).tree(&[]))?;
    let mut jobs = Jobs::new(&scratch, options.jobs, record.room(), Placement::Root)?;
    let explorer = Explorer { checker, recovery: recovery.as_ref(), limits, show_progress: true };
    let exploration = explorer.explore(&mut jobs, &mut kept)?;
    let advice = if jobs.has_mounts { NO_MOUNTS } else { "" };
    // Side by side, since each may have a large root to remove.
    thread::scope(|scope| {
        scope.spawn(|| drop(jobs));
        drop((run, kept));
    });
    match exploration {
        Exploration::Done(report, _) => Ok(*report),
        Exploration::Mistake(message) => bail!(
            "the check fails on the complete final state, with no power cut, so the mistake is in the check or the \
             workload. {WHERE_COMMANDS_START} {advice}\n{message}"
        ),
    }
}
