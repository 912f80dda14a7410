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
pub use command::UserCheck;
pub use source::find_line;
use source::{Ignored, Source};

pub struct Comparer {
    comparison: Comparison,
    ignored: Ignored,
    critical: Option<Regex>,
    pub user_check: Option<UserCheck>,
}

impl Comparer {
    pub fn new(settings: &Settings) -> Result<Self> {
        let comparison = settings.comparison.clone();
        let regex = |pattern: &Option<String>| pattern.as_deref().map(Regex::new).transpose();
        let ignored = Ignored {
            all_but: regex(&comparison.only_lines).context("onlyLines")?,
            lines: regex(&comparison.ignore_lines).context("ignoreLines")?,
            text: regex(&comparison.ignore_text).context("ignoreText")?,
        };
        let critical = comparison.critical_pattern().map(Regex::new).transpose().context("criticalLines")?;
        let user_check = comparison.command.as_deref().map(|command| UserCheck::new(command, settings));
        Ok(Self { user_check: user_check.transpose().context("compareCmd")?, comparison, ignored, critical })
    }

    /// `None` if the two count as the same.
    pub fn difference(&self, gold: &Path, output: &Path) -> Result<Option<Severity>> {
        if let Some(check) = &self.user_check {
            return check.difference(gold, output);
        }
        let blocks = || Ok::<_, anyhow::Error>([Source::in_blocks(gold)?, Source::in_blocks(output)?]);
        let lines = |path| Source::in_lines(path, &self.ignored);
        match self.comparison.format {
            OutputFormat::None => Ok(None),
            OutputFormat::F32 => numbers::arrays(blocks()?, f32::from_le_bytes, &self.comparison),
            OutputFormat::F64 => numbers::arrays(blocks()?, f64::from_le_bytes, &self.comparison),
            OutputFormat::Exact if self.ignored.is_empty() => bytes::difference(blocks()?),
            _ if bytes::identical(blocks()?)? => Ok(None),
            OutputFormat::Exact => bytes::difference([lines(gold)?, lines(output)?]),
            OutputFormat::Text => text::difference([lines(gold)?, lines(output)?], &self.comparison),
        }
    }

    /// Whether two golds agree in what is compared of each. It never runs `compareCmd`.
    pub fn agrees_with(&self, gold: &Path, other: &Self, its_gold: &Path) -> Result<bool> {
        let lines = [Source::in_lines(gold, &self.ignored)?, Source::in_lines(its_gold, &other.ignored)?];
        let difference = match self.comparison.format {
            OutputFormat::Text => text::difference(lines, &self.comparison),
            _ => bytes::difference(lines),
        };
        Ok(difference?.is_none())
    }

    /// If a text is wrong only in numbers near zero, the gold's words around the first.
    pub fn residual(&self, gold: &Path, output: &Path) -> Result<Option<String>> {
        if self.comparison.format != OutputFormat::Text {
            return Ok(None);
        }
        let lines = |path| Source::in_lines(path, &self.ignored);
        text::residual([lines(gold)?, lines(output)?], &self.comparison)
    }

    /// Whether `onlyLines` and `ignoreLines` keep this line, which is without its end.
    pub fn keeps(&self, line: &[u8]) -> bool {
        !self.ignored.drops(line)
    }

    /// Whether `onlyLines` matches a line of the file. `None` if it does not apply.
    pub fn selects_any(&self, file: &Path) -> Result<Option<bool>> {
        let has_match = |pattern: &Regex| Ok(find_line(file, |line| pattern.is_match(line))?.is_some());
        self.ignored.all_but.as_ref().map(has_match).transpose()
    }

    /// The first line that is kept and that `ignoreText` takes something from.
    pub fn first_cut_line(&self, file: &Path) -> Result<Option<String>> {
        let Some(text) = &self.ignored.text else { return Ok(None) };
        find_line(file, |line| self.keeps(line) && text.find_iter(line).any(|found| !found.is_empty()))
    }

    /// Whether such a byte is among those of the file that are not ignored.
    pub fn compares_any(&self, file: &Path, wanted: fn(&u8) -> bool) -> Result<bool> {
        Source::in_lines(file, &self.ignored)?.has_any(wanted)
    }

    /// Whether the compared lines that `criticalLines` matches differ. Each file's are picked by themselves, so one
    /// that is missing, extra or no longer a match is a difference.
    pub fn differs_critically(&self, gold: &Path, output: &Path) -> Result<bool> {
        let Some(critical) = &self.critical else { return Ok(false) };
        let lines = |path| Source::in_critical_lines(path, &self.ignored, critical);
        let sources = [lines(gold)?, lines(output)?];
        let difference = match self.comparison.format {
            OutputFormat::Text => text::difference(sources, &self.comparison),
            _ => bytes::difference(sources),
        };
        Ok(difference?.is_some())
    }

    /// Whether anything but blanks is compared of the file's lines that `criticalLines` matches.
    pub fn has_critical_lines(&self, file: &Path) -> Result<bool> {
        let Some(critical) = &self.critical else { return Ok(false) };
        Source::in_critical_lines(file, &self.ignored, critical)?.has_any(|byte| !byte.is_ascii_whitespace())
    }
}
