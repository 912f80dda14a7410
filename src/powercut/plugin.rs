//! `powercut` for the pytest plugin. After `record` it runs the workload, appends each promise to the file, and then a
//! zero byte.

use std::{fs::File, os::unix::fs::symlink, path::PathBuf};

use anyhow::Result;
use nix::unistd::getppid;
use serde_json::json;

use super::{
    checker::Checker,
    explore::{Exploration, Explorer},
    model::Model,
    plan::Limits,
    report,
};
use crate::storage::{
    channel::{self, Channel},
    check::{Check, Verdict},
    jobs::{Job, Jobs, Placement},
    kept::Kept,
    options::Options,
    recorder::Running,
    scratch::Scratch,
    tree::Tree,
};

struct PluginCheck<'a, 'b> {
    channel: &'a Channel<'b>,
    /// While states have paths of their own, the root leads through this link to the one that is being checked.
    link: Option<PathBuf>,
}

impl Check for PluginCheck<'_, '_> {
    fn judge(&self, job: &mut Job, tree: &Tree, printed: &[u8]) -> Result<Verdict> {
        Ok(self.judge_all(job, &[(tree, printed)])?.pop().flatten())
    }

    fn judge_all(&self, job: &mut Job, states: &[(&Tree, &[u8])]) -> Result<Vec<Verdict>> {
        let build = |(number, &(tree, printed)): (usize, &(&Tree, &[u8]))| {
            let folder = match self.link {
                Some(_) => job.build_apart(number, tree)?,
                None => job.build(tree).map(|()| job.scratch.root().into())?,
            };
            Ok((folder, printed.len()))
        };
        self.channel.check(&states.iter().enumerate().map(build).collect::<Result<Vec<_>>>()?, self.link.as_deref())
    }

    /// Waking the other process costs as much as a small check.
    fn batch(&self) -> usize {
        if self.link.is_some() { 32 } else { 1 }
    }

    fn has_asked_for_promises(&self) -> bool {
        self.channel.has_read_promises()
    }
}

pub fn serve(channel: &Channel, model: Model, limits: Limits, options: &Options) -> Result<()> {
    let scratch = Scratch::new(options.scratch.as_deref())?;
    let mut kept = Kept::new(options.out.as_deref(), "carolfi-powercut-")?;
    let root = scratch.root();
    channel::ensure_text(root)?;
    let promises = root.with_file_name("promises");
    File::create(&promises)?;
    let ready = || channel.send(&json!({ "kind": "record", "root": root, "promises": promises }));
    let record = &Running { pid: getppid(), root, known: None, promises: &promises }.record_until_told(ready)?;
    record.ensure_changes()?;

    let mut explore = |placement, count| {
        let mut jobs = Jobs::new(&scratch, count, record.room(), placement)?;
        let link = (placement == Placement::Apart).then(|| jobs.folder().join("current"));
        link.iter().try_for_each(|link| symlink(link, root))?;
        let checker = Checker { check: &PluginCheck { channel, link }, record, model, printed_before: None };
        Explorer { checker, recovery: None, limits, show_progress: false }.explore(&mut jobs, &mut kept)
    };
    // Code in a process that lives on may remember what it read under a path. So the root's own serves only for a check
    // that insists on it.
    let mut exploration = explore(Placement::Apart, options.jobs)?;
    let needs_root = matches!(exploration, Exploration::Mistake(_));
    if needs_root {
        exploration = explore(Placement::Root, 1)?;
    }
    match exploration {
        Exploration::Mistake(message) => channel.send(&json!({ "kind": "mistake", "message": message })),
        Exploration::Done(mut report, broken) => {
            let shared = "the check needs the workload's own path, so it must remember nothing that it read there.";
            report.warnings.extend(needs_root.then(|| shared.into()));
            let broken = broken.iter().map(|broken| {
                let cut_after = report::cut_after(record, &broken.state);
                let state = report::summary(record, &broken.state);
                json!({ "cut_after": cut_after, "state": state, "message": broken.message })
            });
            let broken: Vec<_> = broken.collect();
            let text = report.to_string();
            channel.send(
                &json!({ "kind": "report", "report": serde_json::to_value(report)?, "text": text, "broken": broken }),
            )
        }
    }
}
