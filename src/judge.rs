//! Turns a run's end and its output into an outcome.

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::outcome::{Ending, Verdict};

/// What a run left behind. Its files last until the worker's next run.
#[derive(Debug, Clone)]
pub struct Remains {
    pub ending: Ending,
    /// This run's own copy of the output, if it wrote one.
    pub output: Option<PathBuf>,
    pub wrote_detect_file: bool,
    /// The end of the program's standard error.
    pub stderr: String,
}

pub struct Judge;

impl Judge {
    pub fn verdict(&self, _remains: &Remains) -> Result<Verdict> {
        bail!("unfinished")
    }
}
