//! Judges an output against the gold.

use std::path::Path;

use anyhow::{Result, bail};

use crate::{config::Comparison, outcome::Severity};

pub struct Comparer;

impl Comparer {
    /// `directory` is where `compareCmd` starts.
    pub fn new(_comparison: &Comparison, _directory: &Path) -> Result<Self> {
        Ok(Self)
    }

    /// `None` if the two count as the same.
    pub fn difference(&self, _gold: &Path, _output: &Path) -> Result<Option<Severity>> {
        bail!("unfinished")
    }
}
