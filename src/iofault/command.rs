//! `iofault` for a command.

use std::ffi::{OsStr, OsString};

use anyhow::Result;

use super::{
    plan::Limits,
    report::Report,
    search::{Search, Subject},
};
use crate::storage::{
    advice::{NO_MOUNTS, WHERE_COMMANDS_START},
    check::{Check, ShellCheck, Verdict},
    jobs::{Job, Jobs, Placement},
    kept::Kept,
    options::Options,
    recorder::{self, Command, Interceptor, Run, TimeLimits},
    scratch::Scratch,
    tree::Tree,
};

struct Commands<'a> {
    start: Tree,
    workload: Command,
    check: ShellCheck<'a>,
    has_mounts: bool,
}

impl Subject for Commands<'_> {
    fn run(&self, job: &mut Job, limits: TimeLimits, interceptor: &mut dyn Interceptor) -> Result<Run> {
        job.build(&self.start)?;
        self.workload.record(job.scratch, Some(&self.start), limits, Some(interceptor))
    }

    fn check(&self, job: &mut Job, run: &Run, tree: &Tree) -> Result<Verdict> {
        self.check.judge(job, tree, &run.record.printed)
    }

    fn has_asked_for_promises(&self) -> bool {
        self.check.has_asked_for_promises()
    }

    fn advice(&self) -> String {
        format!("{WHERE_COMMANDS_START} {}", if self.has_mounts { NO_MOUNTS } else { "" })
    }
}

pub fn run(
    setup: Option<&OsStr>,
    workload: &[OsString],
    check: &OsStr,
    limits: &Limits,
    options: &Options,
) -> Result<Report> {
    let scratch = Scratch::new(options.scratch.as_deref())?;
    let mut kept = Kept::new(options.out.as_deref(), "carolfi-iofault-")?;
    scratch.set_up(setup)?;
    let workload = Command::workload(workload, &scratch)?;
    let start = recorder::read_tree(scratch.root())?;
    kept.take_originals(&scratch, &start)?;
    let mut jobs = Jobs::new(&scratch, options.jobs, start.room(), Placement::RootOnDisk)?;
    let check = ShellCheck::new(check, options.timeout);
    let subject = &Commands { start, workload, check, has_mounts: jobs.has_mounts };
    Search { subject, limits, timeout: options.timeout, known_time: None, show_progress: true }
        .run(&mut jobs, &mut kept)
}
