//! The user's judgement of a state.

use std::{
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use super::{disk::Disk, model::Model, record::Record, scratch::Scratch, tree::Tree};
use crate::child;

/// What is kept of a long message.
const BYTES_AT_EACH_END: usize = 1000;

/// Why the state is broken, if it is.
pub type Verdict = Option<String>;

pub trait Check: Sync {
    /// One verdict for each folder, given what had been printed at its cut.
    fn judge(&self, states: &[(PathBuf, &[u8])]) -> Result<Vec<Verdict>>;

    /// How many small states it likes to get at once.
    fn batch(&self) -> usize {
        1
    }
}

pub struct ShellCheck<'a> {
    pub script: &'a OsStr,
    pub limit: Duration,
    pub scratch: &'a Scratch,
}

impl Check for ShellCheck<'_> {
    fn judge(&self, states: &[(PathBuf, &[u8])]) -> Result<Vec<Verdict>> {
        states.iter().map(|(place, printed)| self.run(place, printed)).collect()
    }
}

impl ShellCheck<'_> {
    fn run(&self, place: &Path, printed: &[u8]) -> Result<Verdict> {
        let input = place.with_extension("printed");
        fs::write(&input, printed)?;
        let mut command = child::shell(self.script);
        command.current_dir(place).envs(self.scratch.environment(place)).stdin(File::open(&input)?);
        let finished = child::run(&mut command, Some(self.limit))?;
        fs::remove_file(input)?;
        Ok(match finished.status {
            _ if finished.succeeded() => None,
            None => Some(format!("the check did not end within {:?} (see --timeout)", self.limit)),
            Some(status) if finished.output.is_empty() => Some(format!("the check failed without a word ({status})")),
            Some(_) => Some(finished.output),
        })
    }
}

/// Builds states and has them checked.
pub struct Checker<'a> {
    pub check: &'a dyn Check,
    pub scratch: &'a Scratch,
    pub record: &'a Record,
    pub model: Model,
}

impl Checker<'_> {
    pub fn judge(&self, tree: &Tree, printed: usize) -> Result<Verdict> {
        Ok(self.judge_all(&[(tree, printed)])?.pop().flatten())
    }

    pub fn judge_all(&self, states: &[(&Tree, usize)]) -> Result<Vec<Verdict>> {
        let trouble = |verb, place: &Path| {
            format!("cannot {verb} a crash state in {}; choose another --scratch", place.display())
        };
        let mut built = Vec::new();
        for (tree, printed) in states {
            let place = self.scratch.place_for_state();
            tree.build(&place, &self.record.root).with_context(|| trouble("build", &place))?;
            built.push((place, &self.record.printed[..*printed]));
        }
        let mut verdicts = self.check.judge(&built)?;
        for (((place, _), (tree, _)), verdict) in built.iter().zip(states).zip(&mut verdicts) {
            tree.clear_away(place).with_context(|| trouble("remove", place))?;
            if let Some(message) = verdict {
                // The folder is gone, and its name would make equal messages differ.
                *message = message.replace(&*place.to_string_lossy(), ".");
                if message.len() > 2 * BYTES_AT_EACH_END {
                    let tail = message.ceil_char_boundary(message.len() - BYTES_AT_EACH_END);
                    *message =
                        [&message[..message.floor_char_boundary(BYTES_AT_EACH_END)], &message[tail..]].join("...");
                }
            }
        }
        Ok(verdicts)
    }

    pub fn disk(&self, cut: usize) -> Disk<'_> {
        Disk::at(self.record, self.model, cut)
    }
}
