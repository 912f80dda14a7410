//! Compares a run's saved outputs with the campaign's golds by another rule.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use regex::bytes::Regex;

use super::rule::Rule;
use crate::{
    compare::find_line,
    config::{Comparison, Output, OutputFormat, Settings},
    judge::{Gold, Outputs},
    outcome::Severity,
    store::{
        read::Source,
        record::{Record, Section},
    },
    text::{first_few, printable},
};

const LISTED: usize = 5;
/// JSON may change a number's last digit.
const ROUNDING: f64 = 1e-12;

/// For one section of one shard.
pub struct Rejudge {
    /// By the campaign's own rule.
    old: Gold,
    old_only_lines: Option<String>,
    pub new: Gold,
    /// By the new rule, nothing is compared of the lines that `criticalLines` matches.
    pub lacks_critical_lines: bool,
}

impl Rejudge {
    pub fn new(rule: &Rule, source: &Source, section: &Section) -> Result<Self> {
        const REMEDY: &str = "name only the other sections, as LOGS/SECTION";
        let old = &section.settings.comparison;
        match old.format {
            _ if old.command.is_some() => {
                bail!("compareCmd judged its outputs, and may have let any line pass; {REMEDY}")
            }
            OutputFormat::None => bail!("with compare = none no output was judged or saved; {REMEDY}"),
            OutputFormat::F32 | OutputFormat::F64 => bail!("its outputs are binary arrays, with no lines; {REMEDY}"),
            OutputFormat::Exact | OutputFormat::Text => {}
        }
        let files = source.golds(section);
        if let Some(missing) = files.values().find(|file| !file.is_file()) {
            bail!("the campaign's copy of the gold, {}, is missing; restore it", missing.display());
        }
        let comparison = Comparison {
            format: if rule.tolerance.is_some() { OutputFormat::Text } else { old.format },
            tolerance: rule.tolerance.unwrap_or(old.tolerance),
            only_lines: rule.only_lines.clone().or(old.only_lines.clone()),
            ..old.clone()
        };
        let new = Gold::new(&Settings { comparison, ..section.settings.clone() }, files.clone())?;
        Ok(Self {
            lacks_critical_lines: old.critical_pattern().is_some() && !new.has_critical_lines()?,
            new,
            old: Gold::new(&section.settings, files)?,
            old_only_lines: old.only_lines.clone(),
        })
    }

    /// What the pattern leaves unjudged against a reader's expectation. Fails if it is blind, or if it asks for lines in
    /// which the runs that count as masked may have been wrong.
    pub fn limits(&self, pattern: &str) -> Result<Vec<String>> {
        let Self { old, new, .. } = self;
        let wanted = Regex::new(pattern)?;
        let (unselected, has_match) = new.unselected()?;
        let shown = printable(pattern);
        ensure!(
            has_match,
            "{shown} matches no line of the gold, so every run would pass; check its letter case and blanks"
        );
        let mut is_blind = true;
        let mut ignored = None;
        for (output, file) in &new.files {
            let (then, now) = (old.comparer(output), new.comparer(output));
            if let Some(line) = find_line(file, |line| now.keeps(line) && !then.keeps(line))? {
                let rule =
                    self.old_only_lines.as_ref().map_or("ignoreLines".into(), |old| format!("onlyLines = {old}"));
                bail!(
                    "with {} it did not compare `{line}`, and kept no output that was wrong only there; narrow the \
                     pattern, or run it again with this one as onlyLines",
                    printable(&rule)
                );
            }
            ignored = ignored.or(find_line(file, |line| wanted.is_match(line) && !now.keeps(line))?);
            is_blind &= !now.compares_any(file, |byte| !byte.is_ascii_whitespace())?;
        }
        ensure!(
            !is_blind,
            "its ignoreLines or ignoreText left out all that {shown} matches, so every run would pass; run it again \
             with this pattern as onlyLines, and without those keys"
        );
        let mut limits =
            Vec::from_iter(ignored.map(|line| format!("its ignoreLines still leaves out lines like `{line}`")));
        for (output, file) in &new.files {
            if limits.len() < LISTED
                && let Some(line) = new.comparer(output).first_cut_line(file)?
            {
                limits.push(format!("its ignoreText still leaves out a part of lines like `{line}`"));
            }
        }
        let names = Vec::from_iter(unselected.into_iter().map(|output| new.name(output)));
        limits.extend((!names.is_empty()).then(|| {
            format!(
                "{shown} matches no line of {}, so nothing in there is judged",
                printable(&first_few(&names, LISTED))
            )
        }));
        limits.extend(
            self.lacks_critical_lines
                .then(|| format!("{shown} leaves none of its criticalLines, so there is no critical rate")),
        );
        Ok(limits)
    }

    /// The run's wrong outputs, provided that they are all there and still as far from the gold as its record says.
    pub fn saved_outputs(&self, logs: &Path, record: &Record) -> Option<Outputs> {
        let recorded = record.severity.as_ref()?;
        let first = logs.join(record.output.as_ref()?);
        let folder = first.parent()?;
        // Outputs in different folders may share a name, but the record tells which was the first to be wrong.
        let is_several = self.old.files.len() > 1;
        let is_right = |output: &&_| is_several && !recorded.first.starts_with(&format!("{}, ", self.old.name(output)));
        let mut names = HashSet::new();
        let mut outputs = Outputs::new();
        for output in self.old.files.keys().skip_while(is_right) {
            let name = self.old.saved_name(output, &names);
            let file = folder.join(&name);
            if file.is_file() && (outputs.is_empty() || self.is_nearest(output, &file)?) {
                outputs.insert(output.clone(), file);
                names.insert(name);
            }
        }
        // Any other file is one that undisturbed runs do not write, which no pattern forgives.
        let is_known = |name: &str| names.contains(name) || name.ends_with(&format!("{}.log", record.campaign));
        let has_surplus =
            fs::read_dir(folder).ok()?.any(|file| !file.is_ok_and(|it| is_known(&it.file_name().to_string_lossy())));
        let found = severity(&self.old, &outputs).ok()??;
        (!has_surplus && is_same(&found, recorded)).then_some(outputs)
    }

    /// Whether a saved file is nearer to this output's gold than to that of any later output of its name. `None` if
    /// that cannot be told.
    fn is_nearest(&self, output: &Output, file: &Path) -> Option<bool> {
        let Self { old, .. } = self;
        let name = |output| old.saved_name(output, &HashSet::new());
        let distance = |output| Some(old.difference(output, file).ok()?.map_or(u64::MAX, |wrong| wrong.differences));
        let is_rival = |&(other, gold): &(_, &PathBuf)| *gold != old.files[output] && name(other) == name(output);
        let rivals = old.files.range(output.clone()..).filter(is_rival).map(|(other, _)| distance(other));
        let Some(nearest) = rivals.collect::<Option<Vec<_>>>()?.into_iter().min() else { return Some(true) };
        let own = distance(output)?;
        (own != nearest).then_some(own < nearest)
    }

    /// By the new rule. `None` if they are right.
    pub fn severity(&self, outputs: &Outputs) -> Result<Option<Severity>> {
        severity(&self.new, outputs)
    }

    /// By the new rule.
    pub fn is_critical(&self, outputs: &Outputs) -> Result<bool> {
        outputs
            .iter()
            .try_fold(false, |is_critical, (output, file)| Ok(is_critical || self.new.is_critical(output, file)?))
    }
}

fn severity(gold: &Gold, outputs: &Outputs) -> Result<Option<Severity>> {
    let each = outputs.iter().map(|(output, file)| gold.difference(output, file)).collect::<Result<Vec<_>>>()?;
    Ok(each.into_iter().flatten().reduce(|so_far, next| so_far.and(&next)))
}

fn is_same(one: &Severity, other: &Severity) -> bool {
    let is_as_large = match (one.max_relative_error, other.max_relative_error) {
        (Some(one), Some(other)) => (one - other).abs() <= ROUNDING * one,
        (one, other) => one == other,
    };
    is_as_large && (one.differences, &one.first) == (other.differences, &other.first)
}
