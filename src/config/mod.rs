//! Configuration files, read into validated settings.

mod settings;

use std::{ffi::OsString, path::Path};

use anyhow::{Result, bail};

pub use settings::*;

pub struct Loaded {
    pub sections: Vec<Settings>,
    pub warnings: Vec<String>,
}

/// Reads and validates a whole file. `overrides` are `KEY=VALUE` pairs that apply to every section.
pub fn load(_file: &Path, _overrides: &[String]) -> Result<Loaded> {
    bail!("unfinished")
}

/// One section, named after the program.
pub fn for_program(_words: &[OsString], _overrides: &[String]) -> Result<Loaded> {
    bail!("unfinished")
}
