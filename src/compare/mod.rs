//! Judges an output against the gold.

mod bytes;
mod command;
mod numbers;
mod source;
mod text;

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{Mutex, Once, PoisonError},
};

use anyhow::{Context, Result};
use regex::bytes::Regex;

use crate::{
    config::{Comparison, OutputFormat, Settings},
    outcome::Severity,
    terminal,
};
use command::UserCheck;
use source::Source;

pub struct Comparer {
    comparison: Comparison,
    ignored_lines: Option<Regex>,
    user_check: Option<UserCheck>,
    examined_gold: Once,
}

impl Comparer {
    pub fn new(settings: &Settings) -> Result<Self> {
        let comparison = settings.comparison.clone();
        let ignored_lines = comparison.ignore_lines.as_deref().map(Regex::new).transpose().context("ignoreLines")?;
        let user_check = comparison.command.as_deref().map(|command| UserCheck::new(command, settings));
        let user_check = user_check.transpose().context("compareCmd")?;
        Ok(Self { user_check, comparison, ignored_lines, examined_gold: Once::new() })
    }

    /// `None` if the two count as the same.
    pub fn difference(&self, gold: &Path, output: &Path) -> Result<Option<Severity>> {
        if let Some(check) = &self.user_check {
            return check.difference(gold, output);
        }
        self.examined_gold.call_once(|| self.warn_if_all_is_ignored(gold));
        let blocks = || Ok::<_, anyhow::Error>([Source::in_blocks(gold)?, Source::in_blocks(output)?]);
        let lines = |path| Source::in_lines(path, self.ignored_lines.as_ref());
        match self.comparison.format {
            OutputFormat::None => Ok(None),
            OutputFormat::F32 => numbers::arrays(blocks()?, f32::from_le_bytes, &self.comparison),
            OutputFormat::F64 => numbers::arrays(blocks()?, f64::from_le_bytes, &self.comparison),
            OutputFormat::Exact if self.ignored_lines.is_none() => bytes::difference(blocks()?),
            _ if bytes::identical(blocks()?)? => Ok(None),
            OutputFormat::Exact => bytes::difference([lines(gold)?, lines(output)?]),
            OutputFormat::Text => text::difference([lines(gold)?, lines(output)?], &self.comparison),
        }
    }

    /// As where a result and its timing share a line.
    fn warn_if_all_is_ignored(&self, gold: &Path) {
        let Some(pattern) = &self.ignored_lines else { return };
        let is_blank = |ignored| Source::in_lines(gold, ignored).and_then(Source::ends_without_text).unwrap_or(false);
        if is_blank(Some(pattern)) && !is_blank(None) {
            warn_once(format!(
                "ignoreLines = {pattern} drops every line of the gold, so a wrong result will count as masked; print \
                 results on lines of their own, or cut the timings out with posExecScript"
            ));
        }
    }
}

/// The baseline and each section have comparers of their own.
fn warn_once(text: String) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN.lock().unwrap_or_else(PoisonError::into_inner).insert(text.clone()) {
        terminal::warning(text);
    }
}
