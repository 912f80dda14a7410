//! The one definition of "the same experiment": equal designs under one section's name. The [keys](KEYS) say which of
//! them count.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::{
    config::{Comparison, KEYS, Output, OutputFormat, Role, Settings},
    outcome::Death,
    store::record::{Baseline, Header, Section, Sweep},
};

const LONGEST_SHOWN: usize = 30;

/// What made the runs, and how much it wrote down.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    /// Our records, in the format of this number.
    Records(u32),
    /// Our run folders, without their records.
    Folders,
    CarolFi,
    /// Only a summary log is left.
    #[default]
    Unknown,
}

/// All that can change the outcomes of a section's runs, and no path that is particular to one machine.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Design {
    pub tool: Tool,
    began_in_format_1: bool,
    program: Option<String>,
    /// The other executables and the libraries that can take a fault.
    other_code: Vec<String>,
    /// Each hash with its file's name, unless an argument names the file and so gives its part.
    inputs: Vec<(String, String)>,
    stdin: Option<String>,
    inherited: Option<BTreeMap<String, String>>,
    judged: Vec<Output>,
    /// The golds' hashes, where they cannot vary by chance. They show inputs that have no hash.
    golds: Vec<String>,
    /// Not the statuses of its other processes, which a few golden runs may show by chance.
    ending: (i32, Vec<Death>),
    engine: String,
    /// The value of each key that is part of the identity.
    keys: BTreeMap<&'static str, Value>,
    is_blind: bool,
    has_critical_lines: bool,
    /// With its list, so that an iteration means one fault in all its campaigns.
    pub sweep: Option<Sweep>,
}

/// One respect in which designs can differ.
pub(super) struct Aspect {
    pub name: &'static str,
    pub value: Value,
    /// `None` where the value is long, or may hold a secret.
    pub shown: Option<String>,
    /// It often differs only because another does.
    pub is_derived: bool,
}

impl Tool {
    pub(super) fn name(self) -> String {
        match self {
            Self::Records(format) => format!("carolfi, format {format}"),
            Self::Folders => "carolfi, no records".into(),
            Self::CarolFi => "CAROL-FI".into(),
            Self::Unknown => "summary log".into(),
        }
    }
}

impl Design {
    pub fn new(header: &Header, section: &Section) -> Self {
        let Settings { comparison, gold_file, directory, .. } = &section.settings;
        let critical_lines = comparison.critical_lines.clone();
        let is_strict =
            *comparison == Comparison { format: comparison.format, critical_lines, ..Comparison::default() };
        let golds = section.golds.iter().filter(|_| is_strict || gold_file.is_some());
        let others = section.programs.values().filter(|&hash| Some(hash) != section.program_sha256.as_ref());
        let mut other_code = Vec::from_iter(others.cloned());
        other_code.sort();
        let Baseline { exit_code, deaths, .. } = &section.baseline;
        Self {
            tool: Tool::Records(if section.began_in_format_1() { 1 } else { header.format }),
            began_in_format_1: section.began_in_format_1(),
            program: section.program_sha256.clone(),
            other_code,
            inputs: inputs(section),
            stdin: section.stdin_sha256.clone(),
            inherited: section.environment.clone(),
            judged: section.golds.iter().map(|gold| gold.output.seen_from(directory)).collect(),
            golds: golds.map(|gold| gold.sha256.clone()).collect(),
            ending: (*exit_code, deaths.clone()),
            engine: section.engine.clone(),
            keys: identity(&with_hashes(section)),
            is_blind: comparison.format == OutputFormat::None,
            has_critical_lines: comparison.critical_pattern().is_some(),
            sweep: section.sweep.clone(),
        }
    }

    /// From the few settings that CAROL-FI logs. They name the program, but not its build.
    pub(super) fn of_carol_fi(settings: Settings) -> Self {
        Self { tool: Tool::CarolFi, keys: identity(&settings), ..Self::default() }
    }

    /// Our run folders do not say what ran, so only a campaign's id shows that two runs are alike.
    pub(super) fn of_folders(campaign: &str) -> Self {
        Self { tool: Tool::Folders, program: Some(campaign.into()), ..Self::default() }
    }

    /// For a sweep of so many runs that has no records.
    pub(super) fn of_logged_sweep(tool: Tool, campaign: &str, runs: u64) -> Self {
        Self { tool, sweep: Some(Sweep { runs, ..Sweep::default() }), ..Self::of_folders(campaign) }
    }

    /// A program may print its machine's name. Where the inputs have hashes, that does not split a campaign.
    pub(super) fn share_golds(&mut self, other_shard: &Self) {
        if !self.began_in_format_1 {
            self.golds.clone_from(&other_shard.golds);
        }
    }

    pub fn judges_output(&self) -> bool {
        !self.is_blind
    }

    pub fn has_critical_lines(&self) -> bool {
        self.has_critical_lines
    }

    pub fn has_same_code(&self, other: &Self) -> bool {
        (&self.program, &self.other_code) == (&other.program, &other.other_code)
    }

    /// The same ones in the same order for every design. They explain a difference; equality decides it.
    pub(super) fn aspects(&self) -> Vec<Aspect> {
        let hidden = |name, value| Aspect { name, value, shown: None, is_derived: false };
        let derived = |name, value| Aspect { is_derived: true, ..hidden(name, value) };
        let value_of = |key| self.keys.get(key).unwrap_or(&Value::Null);
        let launch = value_of("command");
        let hash = self.program.as_ref().map(|hash| hash.chars().take(8).collect());
        let input_hashes = Vec::from_iter(self.inputs.iter().map(|(hash, _)| hash));
        let command = if self.sweep.is_some() { "sweep" } else { "run" };
        let mut aspects = vec![
            Aspect { shown: Some(command.into()), ..hidden("carolfi", json!(command)) },
            Aspect { shown: hash, ..hidden("program", json!(self.program)) },
            hidden("input", json!((input_hashes, &self.stdin))),
            hidden("arguments", launch["arguments"].clone()),
            hidden("environment", json!([launch["clear_environment"], launch["environment"]])),
            Aspect { shown: Some(self.engine.clone()), ..hidden("engine", json!(self.engine)) },
        ];
        for key in KEYS.iter().filter(|key| key.role.is_identity()) {
            let value = value_of(key.name).clone();
            let words = if key.role == Role::Label { tags_in_words } else { in_words };
            let shown = key.is_plain().then(|| words(&value)).filter(|text| text.len() <= LONGEST_SHOWN);
            aspects.push(Aspect { name: key.name, value, shown, is_derived: key.name == "command" });
        }
        aspects.extend([
            derived("input names", json!(self.inputs)),
            derived("libraries and child programs", json!(self.other_code)),
            derived("inherited environment", json!(self.inherited)),
            derived("outputs", serde_json::to_value(&self.judged).unwrap_or_default()),
            derived("undisturbed result", json!((&self.golds, &self.ending))),
            derived("swept instructions", json!(self.sweep.as_ref().map(|sweep| &sweep.digest))),
        ]);
        aspects
    }
}

fn in_words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if !items.is_empty() => items.iter().map(in_words).collect::<Vec<_>>().join(","),
        Value::Object(fields) => fields.values().map(in_words).collect::<String>().replace(',', "-"),
        Value::Null | Value::Array(_) => "unset".into(),
        other => other.to_string(),
    }
}

fn tags_in_words(tags: &Value) -> String {
    let each = tags.as_object().into_iter().flatten().map(|(name, value)| format!("{name}={}", in_words(value)));
    in_words(&each.collect())
}

fn inputs(section: &Section) -> Vec<(String, String)> {
    let launches = section.settings.launch.iter();
    let named: BTreeSet<PathBuf> =
        launches.flat_map(|launch| launch.arguments.iter().map(|word| launch.directory.join(word))).collect();
    let name =
        |path: &PathBuf| path.file_name().filter(|_| !named.contains(path)).unwrap_or_default().display().to_string();
    let mut inputs = Vec::from_iter(section.inputs.iter().map(|(path, hash)| (hash.clone(), name(path))));
    inputs.sort();
    inputs
}

/// Without the paths for which a hash stands.
fn with_hashes(section: &Section) -> Settings {
    let mut settings = section.settings.clone();
    if let Some(launch) = &mut settings.launch {
        launch.stdin.take_if(|_| section.stdin_sha256.is_some());
        for word in &mut launch.arguments {
            if let Some(hash) = section.inputs.get(&launch.directory.join(&word)) {
                // A program may act on the file's type.
                *word = format!("{hash}.{}", Path::new(word).extension().unwrap_or_default().display());
            }
        }
        if section.program_sha256.is_some() {
            // A program may act on its name.
            launch.program = launch.program.file_name().unwrap_or_default().into();
            launch.look_first_in = None;
        }
    }
    settings
}

/// The keys' values, with `.` for the study's folder, which each machine may keep elsewhere.
fn identity(settings: &Settings) -> BTreeMap<&'static str, Value> {
    fn replace(value: &mut Value, folder: &str) {
        match value {
            Value::String(text) => *text = relative(text, folder),
            Value::Array(items) => items.iter_mut().for_each(|item| replace(item, folder)),
            Value::Object(fields) => fields.values_mut().for_each(|field| replace(field, folder)),
            _ => {}
        }
    }
    let mut values = serde_json::to_value(settings).unwrap_or_default();
    let folder = settings.directory.to_string_lossy();
    if folder.len() > 1 {
        replace(&mut values, &folder);
        replace(&mut values, &globset::escape(&folder));
    }
    KEYS.iter().filter(|key| key.role.is_identity()).map(|key| (key.name, key.value_in(&values).clone())).collect()
}

fn relative(text: &str, folder: &str) -> String {
    let in_name = |c: char| c.is_alphanumeric() || "._-+~".contains(c);
    let mut result = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(folder) {
        let end = start + folder.len();
        if !text[..start].ends_with(in_name) && !text[end..].starts_with(in_name) {
            result.extend([&text[done..start], "."]);
            done = end;
        }
    }
    result + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_name_of_the_folder_is_replaced() {
        assert_eq!(relative("cd /a/b; x --in=/a/b/c /a/b2 /z/a/b", "/a/b"), "cd .; x --in=./c /a/b2 /z/a/b");
    }
}
