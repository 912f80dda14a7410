//! `iofault` for the pytest plugin. It answers `fork` with the id of a copy of its process, which runs the workload after
//! `go`. Each run has a root with a path of its own.

use std::{fs::File, time::Instant};

use anyhow::Result;
use nix::unistd::{Pid, getppid};
use serde_json::json;

use super::{
    plan::Limits,
    search::{Search, Subject},
};
use crate::{
    child,
    storage::{
        channel::{self, Channel},
        check::Verdict,
        jobs::{Job, Jobs, Placement},
        kept::Kept,
        options::Options,
        recorder::{self, Interceptor, Run, Running, TimeLimits},
        scratch::Scratch,
        tree::Tree,
    },
};

struct Functions<'a, 'b> {
    channel: &'a Channel<'b>,
    start: Tree,
}

impl Subject for Functions<'_, '_> {
    fn run(&self, job: &mut Job, limits: TimeLimits, interceptor: &mut dyn Interceptor) -> Result<Run> {
        let root = &job.build_apart(0, &self.start)?;
        let [promises, errors] = ["promises", "errors"].map(|name| job.scratch.root().with_file_name(name));
        [&promises, &errors].into_iter().try_for_each(|path| File::create(path).map(drop))?;
        let pid = self.channel.ask(&json!({ "kind": "fork", "root": root, "promises": promises, "errors": errors }))?;
        let running = Running { pid: Pid::from_raw(pid), root, known: Some(&self.start), promises: &promises };
        let run = running.record_to_its_end(limits, interceptor, || self.channel.send(&json!({ "kind": "go" })))?;
        Ok(Run { errors: child::tail_of(&errors, child::KEPT_OUTPUT), ..run })
    }

    fn check(&self, job: &mut Job, run: &Run, tree: &Tree) -> Result<Verdict> {
        job.build(tree)?;
        Ok(self.channel.check(&[(run.record.root.clone(), run.record.printed.len())], None)?.pop().flatten())
    }

    fn has_asked_for_promises(&self) -> bool {
        self.channel.has_read_promises()
    }

    fn advice(&self) -> String {
        "The workload runs many times, each in an empty folder and in a fork of the test's process, which has none \
         of its other threads."
            .into()
    }
}

pub fn serve(channel: &Channel, limits: &Limits, options: &Options) -> Result<()> {
    let scratch = Scratch::new(options.scratch.as_deref())?;
    let mut kept = Kept::new(options.out.as_deref(), "carolfi-iofault-")?;
    let root = scratch.root();
    channel::ensure_text(root)?;
    let start = recorder::read_tree(root)?;
    // Once in the test's own process, so that its exceptions reach the test.
    let promises = root.with_file_name("promises");
    File::create(&promises)?;
    let began = Instant::now();
    let ready = || channel.send(&json!({ "kind": "record", "root": root, "promises": promises }));
    Running { pid: getppid(), root, known: None, promises: &promises }.record_until_told(ready)?;
    let known_time = Some(began.elapsed());
    let mut jobs = Jobs::new(&scratch, 1, start.room(), Placement::Apart)?;
    let subject = &Functions { channel, start };
    let report = Search { subject, limits, timeout: options.timeout, known_time, show_progress: false }
        .run(&mut jobs, &mut kept)?;
    channel.send(&json!({ "kind": "report", "text": report.to_string(), "report": serde_json::to_value(report)? }))
}
