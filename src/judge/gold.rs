//! The right outputs, and how each is compared.

use std::{collections::HashSet, fs::File, io::Read, path::Path};

use anyhow::{Context, Result, bail};

use super::Outputs;
use crate::{
    compare::Comparer,
    config::{Comparison, Output, OutputFormat, Settings},
    outcome::{Outcome, Severity, Verdict},
};

/// A file with a zero byte this near its start is no text.
const SNIFFED_BYTES: u64 = 8 << 10;

pub struct Gold {
    /// Copies that no run writes. Empty with `compare = none`.
    pub files: Outputs,
    settings: Settings,
    configured: Comparer,
    exact: Comparer,
    /// The outputs for which the configured comparison is not meant.
    compared_exactly: Vec<Output>,
}

impl Gold {
    pub fn new(settings: &Settings, files: Outputs) -> Result<Self> {
        Ok(Self {
            configured: Comparer::new(settings)?,
            exact: Comparer::new(&Settings { comparison: Comparison::default(), ..Settings::default() })?,
            compared_exactly: compared_exactly(settings, &files)?,
            settings: settings.clone(),
            files,
        })
    }

    pub fn comparer(&self, output: &Output) -> &Comparer {
        if self.compared_exactly.contains(output) { &self.exact } else { &self.configured }
    }

    /// A short name for messages.
    pub fn name(&self, output: &Output) -> String {
        output.seen_from(&self.settings.directory).to_string()
    }

    /// `masked`, `sdc` or `no-output`.
    pub fn verdict(&self, outputs: &Outputs) -> Result<Verdict> {
        if let Some(missing) = self.files.keys().find(|output| !outputs.contains_key(output)) {
            let reason = (self.files.len() > 1).then(|| format!("it did not write {}", self.name(missing)));
            return Ok(Verdict { reason, ..Verdict::new(Outcome::NoOutput) });
        }
        let mut verdict = Verdict::new(Outcome::Masked);
        let mut names = HashSet::new();
        for (output, place) in outputs {
            if let Some(severity) = self.difference(output, place)? {
                verdict.outcome = Outcome::Sdc;
                verdict.is_critical = verdict.is_critical || self.is_critical(output, place)?;
                let name = self.saved_name(output, &names);
                names.insert(name.clone());
                verdict.wrong_outputs.push((name, place.clone()));
                verdict.severity = Some(verdict.severity.map_or(severity.clone(), |so_far| so_far.and(&severity)));
            }
        }
        Ok(verdict)
    }

    /// Whether a wrong output is wrong in a line that `criticalLines` matches.
    pub fn is_critical(&self, output: &Output, place: &Path) -> Result<bool> {
        if self.settings.comparison.critical_pattern().is_none() {
            return Ok(false);
        }
        let is_critical = match self.files.get(output) {
            Some(gold) if self.has_lines(gold) => self.comparer(output).differs_critically(gold, place),
            None if !is_binary(place) => self.configured.has_critical_lines(place),
            _ => Ok(false),
        };
        is_critical.with_context(|| format!("cannot judge {}", self.name(output)))
    }

    /// Whether anything is compared of a line that `criticalLines` matches.
    pub fn has_critical_lines(&self) -> Result<bool> {
        for (output, file) in self.files.iter().filter(|(_, file)| self.has_lines(file)) {
            if self.comparer(output).has_critical_lines(file)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A pattern could match in a binary file by chance. If there is no other output, it must be meant for that one.
    fn has_lines(&self, gold: &Path) -> bool {
        self.files.len() == 1 || !is_binary(gold)
    }

    /// The outputs in which `onlyLines` matches no line, and whether it matches one in any other.
    pub fn unselected(&self) -> Result<(Vec<&Output>, bool)> {
        let mut unselected = vec![];
        let mut has_match = false;
        for (output, file) in &self.files {
            match self.comparer(output).selects_any(file)? {
                Some(true) => has_match = true,
                Some(false) if file.metadata()?.len() > 0 => unselected.push(output),
                _ => {}
            }
        }
        Ok((unselected, has_match))
    }

    /// The name of an output's saved copy, beside the copies of earlier ones.
    pub fn saved_name(&self, output: &Output, taken: &HashSet<String>) -> String {
        let mut name = self.file_name(output);
        while taken.contains(&name) {
            name = format!("{}-{name}", taken.len() + 1);
        }
        name
    }

    /// Whether the outputs are right without any allowance.
    pub fn is_identical(&self, outputs: &Outputs) -> Result<bool> {
        for (output, gold) in &self.files {
            if outputs.get(output).map(|place| self.exact.difference(gold, place)).transpose()? != Some(None) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `None` if this output is right, or is not judged.
    pub fn difference(&self, output: &Output, place: &Path) -> Result<Option<Severity>> {
        let name = self.name(output);
        let Some(gold) = self.files.get(output) else {
            let surplus = || Severity::unforgivable(format!("{name}, which undisturbed runs do not write"));
            return Ok((!self.settings.outputs.is_empty()).then(surplus));
        };
        let prefix = if self.files.len() > 1 { format!("{name}, ") } else { String::new() };
        let severity = self.comparer(output).difference(gold, place).with_context(|| format!("cannot judge {name}"))?;
        Ok(severity.map(|severity| Severity { first: prefix + &severity.first, ..severity }))
    }

    fn file_name(&self, output: &Output) -> String {
        let launch = self.settings.launch.as_ref();
        let (path, stream) = match output {
            Output::Stdout => (launch.and_then(|launch| launch.stdout.as_ref()?.path()), "stdout"),
            Output::Stderr => (launch.and_then(|launch| launch.stderr.as_ref()?.path()), "stderr"),
            Output::File(path) => (Some(path.as_path()), "output"),
        };
        path.and_then(Path::file_name).map_or(stream.into(), |name| name.to_string_lossy().into())
    }
}

fn compared_exactly(settings: &Settings, files: &Outputs) -> Result<Vec<Output>> {
    let Comparison { format, command, only_lines, .. } = &settings.comparison;
    // A binary file has no lines to choose from.
    if (*format == OutputFormat::Text || only_lines.is_some()) && files.len() > 1 {
        return Ok(files.iter().filter(|(_, gold)| is_binary(gold)).map(|(output, _)| output.clone()).collect());
    }
    let knows_one_format = command.is_some() || matches!(format, OutputFormat::F32 | OutputFormat::F64);
    if !knows_one_format || !settings.outputs.is_empty() {
        return Ok(vec![]);
    }
    let filled = files.iter().filter(|(_, gold)| gold.metadata().is_ok_and(|gold| gold.len() > 0));
    let filled: Vec<_> = filled.map(|(output, _)| output).collect();
    let meant = match filled[..] {
        [] | [Output::Stdout, ..] => &Output::Stdout,
        [only] | [only, Output::Stderr] => only,
        _ => {
            let names: Vec<_> = filled.iter().map(|output| output.seen_from(&settings.directory).to_string()).collect();
            let key = if command.is_some() { "compareCmd" } else { "compare" };
            bail!("a run writes {}; name those that {key} is meant for in outputFile", names.join(", "))
        }
    };
    Ok(files.keys().filter(|output| *output != meant).cloned().collect())
}

pub fn is_binary(file: &Path) -> bool {
    let mut start = vec![];
    File::open(file).and_then(|file| file.take(SNIFFED_BYTES).read_to_end(&mut start)).is_ok() && start.contains(&0)
}
