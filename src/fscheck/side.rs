//! Runs steps on one of the two folders, each in a scratch folder of its own.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::{
    Options,
    check::{Attempt, Check, FINISHES, INTERRUPTED, Status, TIMED_OUT},
    place::{ANSWER_LIMIT, shown},
    suites::Step,
};
use crate::{
    child::{self, Child, Finished},
    notice,
    sys::interrupt::{self, Interrupted},
};

/// How long we wait for a mount that has already failed to answer, or after Ctrl-C.
const SHORT_LIMIT: Duration = Duration::from_secs(3);

/// Sheds the group and the set-group-ID bit of the parent, which are no property of the file system.
const CREATE: &str = r#"mkdir "$1" && { chgrp "$(id -g)" "$1"; chmod 00755 "$1"; true; } 2>/dev/null"#;
/// The child changes directory after its `exec`, because we wait for that `exec` without a time limit.
const ENTER: &str = r#"cd "$1" && shift && umask 022 && ulimit -c 0 && exec "$@""#;
/// Suites leave unreadable folders, and FUSE and NFS keep a file for a moment after its last close.
const REMOVE: &str = r#"rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1" 2>/dev/null; sleep 1; rm -rf "$1"; }"#;

pub struct Side<'a> {
    label: &'static str,
    folder: PathBuf,
    logs: PathBuf,
    options: &'a Options,
    /// Whether the last request went unanswered.
    stalled: bool,
    /// Scratch folders that may still exist.
    unremoved: Vec<PathBuf>,
}

impl<'a> Side<'a> {
    pub fn new(label: &'static str, folder: &Path, out: &Path, options: &'a Options) -> Result<Self> {
        let logs = out.join(label);
        fs::create_dir(&logs).with_context(|| format!("cannot create {}; choose another --out", shown(&logs)))?;
        Ok(Self { label, folder: folder.to_owned(), logs, options, stalled: false, unremoved: Vec::new() })
    }

    pub fn run(&mut self, step: &Step) -> Result<Attempt> {
        match self.attempt(step) {
            Err(error) if error.is::<Interrupted>() => Ok(Attempt::skipped(INTERRUPTED)),
            other => other,
        }
    }

    fn attempt(&mut self, step: &Step) -> Result<Attempt> {
        interrupt::check()?;
        let stem = self.logs.join(&step.name);
        let command = match step.command(&stem, self.options)? {
            Ok(command) => command,
            Err(missing) => return Ok(Attempt::skipped(&missing)),
        };
        let log_path = stem.with_extension("log");
        let start = Instant::now();
        let log = File::create(&log_path).with_context(|| format!("cannot create {}", shown(&log_path)))?;
        let scratch = self.folder.join(format!("carolfi-{:012x}", rand::random::<u64>() >> 16));

        let mut checks = Vec::new();
        let limit = self.options.limit;
        let leftovers = if self.stalled { self.unremoved.clone() } else { Vec::new() };
        let mut ending = self.create(&scratch)?;
        if ending.is_ok() {
            // The mount answers again, and this step may need the space.
            self.remove_while_answered(leftovers);
            let mut entered = shell(ENTER, &scratch);
            entered.arg(command.get_program()).args(command.get_args());
            let status = Child::spawn_into(&mut entered, &log)?.wait(Some(limit))?;
            let read = step.read(&log_path, status, self.options)?;
            checks = read.checks;
            ending = match status {
                None => Err(format!("{TIMED_OUT} after {} s", limit.as_secs())),
                Some(_) => read.cut_short.map_or(Ok(()), Err),
            };
            // After a hang the removal comes later, or a dead mount would cost the time limit twice.
            self.stalled = status.is_none();
            if !self.stalled {
                ending = ending.and(self.remove(&scratch)?);
            }
        }
        checks.push(ending.map_or_else(|why| Check::failed(FINISHES, why), |()| Check::passed(FINISHES)));

        let log = Some(format!("{}/{}.log", self.label, step.name));
        let attempt = Attempt { seconds: start.elapsed().as_secs_f64(), log, ..Attempt::of(checks) };
        if attempt.status == Status::TimedOut {
            notice::info(format_args!("{} timed out in {}", step.name, shown(&self.folder)));
        }
        Ok(attempt)
    }

    fn create(&mut self, scratch: &Path) -> Result<Result<(), String>> {
        self.unremoved.push(scratch.to_owned());
        let created = self.request("create", CREATE, scratch, ANSWER_LIMIT)?;
        if created.is_err() && !self.stalled {
            self.unremoved.pop();
        }
        Ok(created)
    }

    fn remove(&mut self, scratch: &Path) -> Result<Result<(), String>> {
        let removed = self.request("remove", REMOVE, scratch, self.options.limit)?;
        if removed.is_ok() {
            self.unremoved.retain(|folder| folder != scratch);
        }
        Ok(removed)
    }

    fn request(&mut self, verb: &str, script: &str, scratch: &Path, limit: Duration) -> Result<Result<(), String>> {
        let limit = if self.stalled { SHORT_LIMIT } else { limit }.min(self.options.limit);
        let Finished { status, output } = child::capture(tempfile::tempfile_in(&self.logs)?, |log| {
            wait_through_interruption(&mut Child::spawn_into(&mut shell(script, scratch), log)?, limit)
        })?;
        self.stalled = status.is_none();
        Ok(match status {
            None => Err(format!("{TIMED_OUT}: could not {verb} the scratch folder in {} s", limit.as_secs())),
            Some(status) if status.success() => Ok(()),
            Some(_) => Err(format!("cannot {verb} the scratch folder: {output}")),
        })
    }

    /// Tries once more to remove what steps left, and returns what may still be there.
    pub fn finish(mut self) -> Vec<PathBuf> {
        self.clean_up();
        std::mem::take(&mut self.unremoved)
    }

    fn clean_up(&mut self) {
        if let Some(scratch) = self.unremoved.first().cloned().filter(|_| self.stalled) {
            // A cheap request first, so that only a mount that has recovered gets the full time for a removal.
            let _ = self.request("reach", r#"stat -f "${1%/*}/""#, &scratch, SHORT_LIMIT);
        }
        self.remove_while_answered(self.unremoved.clone());
    }

    /// What cannot be removed stays on the list, and is reported in the end.
    fn remove_while_answered(&mut self, folders: Vec<PathBuf>) {
        for scratch in folders {
            if !self.stalled {
                let _ = self.remove(&scratch);
            }
        }
    }
}

impl Drop for Side<'_> {
    fn drop(&mut self) {
        self.clean_up();
    }
}

/// A script with the scratch folder as `$1`. Variables such as `GIT_DIR` and `TAR_OPTIONS` would send a suite
/// elsewhere or change its verdict, so it gets almost none.
fn shell(script: &str, scratch: &Path) -> Command {
    let mut command = child::shell(script);
    command.args([OsStr::new("sh"), scratch.as_os_str()]).current_dir("/").env_clear().env("LC_ALL", "C");
    command.envs(["PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
    command
}

/// Cleaning up is most needed after Ctrl-C, when [`Child::wait`] gives up at once.
fn wait_through_interruption(child: &mut Child, limit: Duration) -> Result<Option<ExitStatus>> {
    let mut since = None;
    loop {
        match child.wait(Some(limit)) {
            Err(error)
                if error.is::<Interrupted>() && since.get_or_insert_with(Instant::now).elapsed() < SHORT_LIMIT =>
            {
                thread::sleep(Duration::from_millis(10));
            }
            Err(error) if error.is::<Interrupted>() => return Ok(None),
            other => return other,
        }
    }
}
