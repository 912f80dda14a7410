//! The user's judgement of a state.

use std::{
    ffi::OsStr,
    fs::{self, File},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};

use super::{
    disk::Disk,
    scratch::Scratch,
    tree::{self, Tree},
};
use crate::child;

const LONGEST_MESSAGE: usize = 2000;

/// Why the state is broken, if it is.
pub type Verdict = Option<String>;

pub trait Check: Sync {
    fn judge(&self, place: &Path, printed: &[u8]) -> Result<Verdict>;
}

pub struct ShellCheck<'a> {
    pub script: &'a OsStr,
    pub limit: Duration,
    pub scratch: &'a Scratch,
}

impl Check for ShellCheck<'_> {
    fn judge(&self, place: &Path, printed: &[u8]) -> Result<Verdict> {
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
pub struct Bench<'a> {
    pub check: &'a dyn Check,
    pub scratch: &'a Scratch,
    pub record: &'a super::record::Record,
}

impl Bench<'_> {
    pub fn judge(&self, tree: &Tree, printed: usize) -> Result<Verdict> {
        let place = self.scratch.place_for_state();
        let trouble = |verb| format!("cannot {verb} a crash state in {}; choose another --scratch", place.display());
        tree.build(&place, &self.record.root).with_context(|| trouble("build"))?;
        let verdict = self.check.judge(&place, &self.record.printed[..printed])?;
        tree::remove(&place).with_context(|| trouble("remove"))?;
        Ok(verdict.map(|message| {
            // The folder is gone, and its name would make equal messages differ.
            let message = message.replace(&*place.to_string_lossy(), ".");
            let start = message.ceil_char_boundary(message.len().saturating_sub(LONGEST_MESSAGE));
            message[start..].to_owned()
        }))
    }

    pub fn disk(&self, cut: usize) -> Disk<'_> {
        Disk::at(self.record, cut)
    }
}
