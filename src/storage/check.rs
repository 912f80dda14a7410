//! The user's judgement of a state.

use std::{
    ffi::OsStr,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::Result;

use super::{jobs::Job, shell::Outcome, tree::Tree};

/// What is kept of a long message.
const BYTES_AT_EACH_END: usize = 1000;

/// Why the state is broken, if it is.
pub type Verdict = Option<String>;

pub trait Check: Sync {
    /// Builds the state and judges it, given what had been printed by then.
    fn judge(&self, job: &mut Job, tree: &Tree, printed: &[u8]) -> Result<Verdict>;

    fn judge_all(&self, job: &mut Job, states: &[(&Tree, &[u8])]) -> Result<Vec<Verdict>> {
        states.iter().map(|(tree, printed)| self.judge(job, tree, printed)).collect()
    }

    /// How many small states it likes to get at once.
    fn batch(&self) -> usize {
        1
    }

    /// Whether it may have looked at the promises in any state so far. One that has not tests atomicity alone.
    fn has_asked_for_promises(&self) -> bool;
}

pub struct ShellCheck<'a> {
    script: &'a OsStr,
    pub limit: Duration,
    has_read_input: AtomicBool,
}

impl<'a> ShellCheck<'a> {
    pub fn new(script: &'a OsStr, limit: Duration) -> Self {
        Self { script, limit, has_read_input: AtomicBool::new(false) }
    }

    /// Judges what is under the root now.
    pub fn run(&self, job: &mut Job, printed: &[u8]) -> Result<Verdict> {
        let outcome = job.run(self.script, printed, self.limit)?;
        self.has_read_input.fetch_or(outcome.may_have_read_input, Ordering::Relaxed);
        let Outcome { status, output, .. } = outcome;
        Ok(match status {
            Some(0) => None,
            None => Some(format!("the check did not end within {:?} (see --timeout)", self.limit)),
            Some(status) if output.is_empty() => {
                Some(format!("the check failed without a word (exit status: {status})"))
            }
            Some(_) => Some(tidy(&output, job.scratch.root())),
        })
    }
}

impl Check for ShellCheck<'_> {
    fn judge(&self, job: &mut Job, tree: &Tree, printed: &[u8]) -> Result<Verdict> {
        job.build(tree)?;
        self.run(job, printed)
    }

    fn has_asked_for_promises(&self) -> bool {
        self.has_read_input.load(Ordering::Relaxed)
    }
}

/// Shortens a message, and takes the name of the state's folder out of it, which will be gone.
pub fn tidy(message: &str, folder: &Path) -> String {
    let message = message.replace(&*folder.to_string_lossy(), ".");
    if message.len() <= 2 * BYTES_AT_EACH_END {
        return message;
    }
    let tail = message.ceil_char_boundary(message.len() - BYTES_AT_EACH_END);
    [&message[..message.floor_char_boundary(BYTES_AT_EACH_END)], &message[tail..]].join("...")
}
