//! `successPattern` and `successExitCode`: what a fault must never bring about.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result};
use regex::bytes::{Regex, RegexBuilder};

use crate::{config, sys::mapping::map_file};

pub struct Success {
    pattern: Option<Regex>,
    exit_codes: Vec<i32>,
}

impl Success {
    pub fn new(keys: &config::Success) -> Result<Self> {
        let by_lines = |pattern: &String| RegexBuilder::new(pattern).multi_line(true).crlf(true).build();
        Ok(Self { pattern: keys.pattern.as_ref().map(by_lines).transpose()?, exit_codes: keys.exit_codes.clone() })
    }

    pub fn is_status(&self, status: i32) -> bool {
        self.exit_codes.contains(&status)
    }

    pub fn is_in<'a>(&self, files: impl Iterator<Item = &'a PathBuf>) -> Result<bool> {
        let Some(pattern) = &self.pattern else { return Ok(false) };
        for file in BTreeSet::from_iter(files) {
            let text =
                map_file(file).with_context(|| format!("cannot search {} for successPattern", file.display()))?;
            if pattern.is_match(&text) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
