//! Judges an output against the gold.

mod bytes;
mod command;
mod numbers;
mod source;
mod text;

use std::path::Path;

use anyhow::{Context, Result};
use regex::bytes::Regex;

use crate::{
    config::{Comparison, OutputFormat, Settings},
    outcome::Severity,
};
use command::UserCheck;
use source::Source;

pub struct Comparer {
    comparison: Comparison,
    ignored_lines: Option<Regex>,
    user_check: Option<UserCheck>,
}

impl Comparer {
    pub fn new(settings: &Settings) -> Result<Self> {
        let comparison = settings.comparison.clone();
        let ignored_lines = comparison.ignore_lines.as_deref().map(Regex::new).transpose().context("ignoreLines")?;
        let user_check = comparison.command.as_deref().map(|command| UserCheck::new(command, settings));
        Ok(Self { user_check: user_check.transpose().context("compareCmd")?, comparison, ignored_lines })
    }

    /// `None` if the two count as the same.
    pub fn difference(&self, gold: &Path, output: &Path) -> Result<Option<Severity>> {
        if let Some(check) = &self.user_check {
            return check.difference(gold, output);
        }
        let blocks = || Ok::<_, anyhow::Error>([Source::in_blocks(gold)?, Source::in_blocks(output)?]);
        let lines = |path| Source::in_lines(path, self.ignored_lines.as_ref());
        match self.comparison.format {
            OutputFormat::F32 => numbers::arrays(blocks()?, f32::from_le_bytes, &self.comparison),
            OutputFormat::F64 => numbers::arrays(blocks()?, f64::from_le_bytes, &self.comparison),
            OutputFormat::Exact if self.ignored_lines.is_none() => bytes::difference(blocks()?),
            _ if bytes::identical(blocks()?)? => Ok(None),
            OutputFormat::Exact => bytes::difference([lines(gold)?, lines(output)?]),
            OutputFormat::Text => text::difference([lines(gold)?, lines(output)?], &self.comparison),
        }
    }
}
