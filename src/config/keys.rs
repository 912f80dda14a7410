//! The table of keys, with the part that each has in an experiment's identity.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::Value;

use self::Role::{Bookkeeping, Indirect, Label, Method, Program, Rule, Scope};
use super::{EngineChoice, KeepLogs, Output, OutputFormat, Settings, Shortcuts, command, gdb_init, kills, value};
use crate::fault::{Lifetime, Model, Site};

pub struct Key {
    pub name: &'static str,
    pub(super) syntax: Syntax,
    pub role: Role,
    affects: Affects,
    /// Where its value goes in [`Settings`], as a JSON pointer.
    field: &'static str,
    /// Never gets an empty value: that stands for the default.
    pub(super) apply: fn(&str, &mut Settings) -> Result<()>,
}

impl Key {
    /// Its value among settings that were turned into JSON.
    pub fn value_in<'a>(&self, settings: &'a Value) -> &'a Value {
        settings.pointer(self.field).unwrap_or(&Value::Null)
    }

    /// Whether its value is made of numbers, names and patterns, so that it can hold no secret.
    pub fn is_plain(&self) -> bool {
        matches!(self.syntax, Syntax::Word | Syntax::List | Syntax::Merged)
    }

    /// What stands between several values in one line, if it takes several.
    pub(super) fn separator(&self) -> Option<&'static str> {
        match self.name {
            "forEach" => Some(";"),
            "outputFile" => None,
            "faultSite" | "faultModel" | "bits" | "onlyRanks" | "skipRanks" | "detectExitCode" | "successExitCode"
            | "tags" => Some(","),
            _ => (self.syntax == Syntax::List).then_some(","),
        }
    }
}

/// What a key says of an experiment. Pooling and `compare` derive from this.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// What runs, what it produces, and how it reports an error. That is what `compare` compares.
    Program,
    /// Where and when in the program faults fall.
    Scope,
    /// What is measured, so `compare` refuses two sides that differ. The clause says how they do.
    Measure(&'static str),
    /// How outputs are compared. `compare` notes a difference.
    Rule,
    /// How else a run comes by its outcome. `compare` notes a difference.
    Method,
    /// What the user calls it. That sets it apart, and changes no outcome.
    Label,
    /// Only what it leads to matters: the engine that ran, or the gold's hash.
    Indirect,
    /// It changes no outcome.
    Bookkeeping,
}

impl Role {
    /// Whether two sections that differ in such a key are different experiments.
    pub fn is_identity(self) -> bool {
        match self {
            Self::Program | Self::Scope | Self::Measure(_) | Self::Rule | Self::Method | Self::Label => true,
            Self::Indirect | Self::Bookkeeping => false,
        }
    }
}

const BITS: Role = Role::Measure("their faults touch different bits");
const COUNT: Role = Role::Measure("their runs have different numbers of faults");
const DURATION: Role = Role::Measure("their faults last for different times");
const INSTRUCTIONS: Role = Role::Measure("their faults hit different kinds of instruction");
const LIBRARIES: Role = Role::Measure("only one of them includes system libraries");
const MODEL: Role = Role::Measure("their faults follow different models");
const REGISTERS: Role = Role::Measure("their faults hit different registers");
const SITE: Role = Role::Measure("their faults hit different sites");
const TOLERANCE: Role = Role::Measure("they forgive different errors in the output");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Affects {
    /// Also what a golden run does, what is measured of it, or what is kept as its gold.
    AllRuns,
    Trials,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// A number or a name from a fixed list. A comment may follow it.
    Word,
    /// One line, in which `#` and `;` are text.
    Line,
    List,
    /// A list of names with values, which adds to those of less specific layers.
    Merged,
    Script,
}

macro_rules! keys {
    ($($name:literal, $syntax:ident, $role:expr, $affects:ident, $field:literal,
       |$text:pat_param, $settings:pat_param| $store:expr;)*) => {
        &[$(Key {
            name: $name,
            syntax: Syntax::$syntax,
            role: $role,
            affects: Affects::$affects,
            field: $field,
            apply: |$text, $settings| {
                $store;
                Ok(())
            },
        }),*]
    };
}

pub const KEYS: &[Key] = keys! {
    "command", Script, Program, AllRuns, "/launch", |v, s| s.launch = Some(command::launch(v, &s.directory)?);
    "gdbInitStrings", Script, Program, AllRuns, "/gdb/commands", |v, s| gdb_init::apply(value::unquoted(v), s)?;
    "setupScript", Script, Program, AllRuns, "/setup_script", |v, s| s.setup_script = Some(v.into());
    "preExecScript", Script, Program, AllRuns, "/pre_exec_script", |v, s| s.pre_exec_script = Some(v.into());
    "posExecScript", Script, Program, AllRuns, "/pos_exec_script", |v, s| s.pos_exec_script = Some(v.into());
    "sharedFiles", List, Program, AllRuns, "/shared_files", |v, s| s.shared_files = value::path_globs(v, &s.directory)?;

    "faultSite", Word, SITE, Trials, "/population/site", |v, s| set_site(value::site(v)?, s);
    "faultModel", Word, MODEL, Trials, "/population/model", |v, s| set_model(value::model(v)?, s);
    "faultDuration", Word, DURATION, Trials, "/population/lifetime", |v, s| s.population.lifetime = value::lifetime(v)?;
    "faultCount", Word, COUNT, Trials, "/population/count",
        |v, s| s.population.count = value::whole(v, 1..=MOST_FAULTS)? as u32;
    "bits", Word, BITS, Trials, "/population/bits", |v, s| s.population.bits = value::bits(v)?;
    "onlyVariables", List, Scope, Trials, "/population/variables/only",
        |v, s| s.population.variables.only = value::globs(v)?;
    "skipVariables", List, Scope, Trials, "/population/variables/skip",
        |v, s| s.population.variables.skip = value::globs(v)?;
    "onlyMembers", List, Scope, Trials, "/population/members/only",
        |v, s| s.population.members.only = value::globs(v)?;
    "skipMembers", List, Scope, Trials, "/population/members/skip",
        |v, s| s.population.members.skip = value::globs(v)?;
    "onlyFunctions", List, Scope, Trials, "/population/functions/only",
        |v, s| s.population.functions.only = value::globs(v)?;
    "skipFunctions", List, Scope, Trials, "/population/functions/skip",
        |v, s| s.population.functions.skip = value::globs(v)?;
    "onlyFiles", List, Scope, Trials, "/population/files/only", |v, s| s.population.files.only = value::globs(v)?;
    "skipFiles", List, Scope, Trials, "/population/files/skip", |v, s| s.population.files.skip = value::globs(v)?;
    "onlyPrograms", List, Scope, Trials, "/population/programs/only",
        |v, s| s.population.programs.only = value::globs(v)?;
    "skipPrograms", List, Scope, Trials, "/population/programs/skip",
        |v, s| s.population.programs.skip = value::globs(v)?;
    "onlyRanks", Word, Scope, Trials, "/population/ranks/only",
        |v, s| s.population.ranks.only = value::ranks(v)?;
    "skipRanks", Word, Scope, Trials, "/population/ranks/skip",
        |v, s| s.population.ranks.skip = value::ranks(v)?;
    "onlyRegisters", List, REGISTERS, Trials, "/population/registers/only",
        |v, s| s.population.registers.only = value::globs(v)?;
    "skipRegisters", List, REGISTERS, Trials, "/population/registers/skip",
        |v, s| s.population.registers.skip = value::globs(v)?;
    "onlyInstructions", List, INSTRUCTIONS, Trials, "/population/instructions/only",
        |v, s| s.population.instructions.only = value::globs(v)?;
    "skipInstructions", List, INSTRUCTIONS, Trials, "/population/instructions/skip",
        |v, s| s.population.instructions.skip = value::globs(v)?;
    "systemLibraries", Word, LIBRARIES, Trials, "/population/system_libraries",
        |v, s| s.population.system_libraries = value::boolean(v)?;

    "initSignal", Word, Scope, Trials, "/window_start", |v, s| s.window_start = value::seconds(v)?;
    "endSignal", Word, Scope, Trials, "/window_end", |v, s| s.window_end = Some(value::seconds(v)?);
    "injectAt", Line, Scope, AllRuns, "/inject_at", |v, s| s.inject_at = Some(value::place(value::unquoted(v))?);
    "injectHit", Word, Scope, AllRuns, "/inject_hit", |v, s| s.inject_hit = hit(v)?;
    "maxWaitTime", Word, Method, AllRuns, "/max_wait_time", |v, s| s.max_wait_time = Some(wait(v)?);

    "outputFile", List, Program, AllRuns, "/outputs", |v, s| s.outputs = outputs(v, s);
    "goldFile", Line, Indirect, AllRuns, "/gold_file", |v, s| s.gold_file = file(v, s);
    "compare", Word, Rule, AllRuns, "/comparison/format", |v, s| s.comparison.format = value::choice(v, FORMATS)?;
    "tolerance", Word, TOLERANCE, AllRuns, "/comparison/tolerance", |v, s| s.comparison.tolerance = value::number(v)?;
    "absTolerance", Word, TOLERANCE, AllRuns, "/comparison/abs_tolerance",
        |v, s| s.comparison.abs_tolerance = value::number(v)?;
    "onlyLines", Line, Rule, AllRuns, "/comparison/only_lines",
        |v, s| s.comparison.only_lines = Some(value::regex(v)?);
    "ignoreLines", Line, Rule, AllRuns, "/comparison/ignore_lines",
        |v, s| s.comparison.ignore_lines = Some(value::regex(v)?);
    "ignoreText", Line, Rule, AllRuns, "/comparison/ignore_text",
        |v, s| s.comparison.ignore_text = Some(value::regex(v)?);
    "criticalLines", Line, Rule, AllRuns, "/comparison/critical_lines",
        |v, s| s.comparison.critical_lines = Some(value::regex(v)?);
    "compareCmd", Script, Rule, AllRuns, "/comparison/command", |v, s| s.comparison.command = Some(v.into());
    "detectExitCode", Word, Program, AllRuns, "/detect_exit_codes", |v, s| s.detect_exit_codes = value::exit_codes(v)?;
    "detectFunction", List, Program, AllRuns, "/detect_functions", |v, s| s.detect_functions = value::globs(v)?;
    "detectFile", Line, Program, AllRuns, "/detect_file", |v, s| s.detect_file = file(v, s);
    "successPattern", Line, Rule, AllRuns, "/success/pattern", |v, s| s.success.pattern = Some(value::regex(value::unquoted(v))?);
    "successExitCode", Word, Rule, AllRuns, "/success/exit_codes", |v, s| s.success.exit_codes = value::exit_codes(v)?;

    // The layers of these two add up, so `resolve` and `variants` read them.
    "tags", Merged, Label, Trials, "/tags", |_, _| {};
    "forEach", Merged, Bookkeeping, Trials, "/ignored", |_, _| {};

    "engine", Word, Indirect, Trials, "/engine", |v, s| s.engine = value::choice(v, ENGINES)?;
    "shortcuts", Word, Method, AllRuns, "/shortcuts", |v, s| s.shortcuts = value::choice(v, SHORTCUTS)?;
    "keepLogs", Word, Bookkeeping, Trials, "/keep_logs", |v, s| s.keep_logs = value::choice(v, KEPT_LOGS)?;
    "maxSavedBytes", Word, Bookkeeping, Trials, "/max_saved_bytes", |v, s| s.max_saved_bytes = value::bytes(v)?;
    "debug", Word, Bookkeeping, AllRuns, "/debug", |v, s| s.debug = value::boolean(v)?;

    "gdbExecName", Line, Program, AllRuns, "/gdb/executable", |v, s| set_gdb(value::unquoted(v), s);
    "signalCmd", Script, Program, AllRuns, "/gdb/signal_command", |v, s| s.gdb.signal_command = signal_command(v)?;
    "killStrs", Script, Program, AllRuns, "/gdb/kill_commands",
        |v, s| s.gdb.kill_commands = kills::without_local_kills(v)?;
    "seqSignals", Word, Bookkeeping, Trials, "/ignored", |_, _| {};
    "numThreadsFI", Word, Bookkeeping, Trials, "/ignored", |_, _| {};
};

const MOST_FAULTS: u64 = 1000;
const FORMATS: &[(&str, OutputFormat)] = &[
    ("exact", OutputFormat::Exact),
    ("text", OutputFormat::Text),
    ("f32", OutputFormat::F32),
    ("f64", OutputFormat::F64),
    ("none", OutputFormat::None),
];
const ENGINES: &[(&str, EngineChoice)] =
    &[("auto", EngineChoice::Auto), ("ptrace", EngineChoice::Ptrace), ("gdb", EngineChoice::Gdb)];
const SHORTCUTS: &[(&str, Shortcuts)] = &[("on", Shortcuts::On), ("off", Shortcuts::Off), ("audit", Shortcuts::Audit)];
const KEPT_LOGS: &[(&str, KeepLogs)] =
    &[("all", KeepLogs::All), ("failures", KeepLogs::Failures), ("none", KeepLogs::None)];

pub(super) fn find(name: &str) -> Option<&'static Key> {
    KEYS.iter().find(|key| key.name.eq_ignore_ascii_case(name))
}

pub(super) fn nearest(unknown: &str) -> &'static str {
    let unknown: String = unknown.to_lowercase().chars().take(40).collect();
    let likeness = KEYS.iter().map(|key| (strsim::jaro_winkler(&unknown, &key.name.to_lowercase()), key.name));
    likeness.max_by(|a, b| a.0.total_cmp(&b.0)).map_or("", |(_, name)| name)
}

pub fn keys_that_differ(a: &Settings, b: &Settings) -> impl Iterator<Item = &'static Key> + use<> {
    // `gdbInitStrings` fills in the launch too.
    let uses_command = a.gdb.commands.is_empty() || b.gdb.commands.is_empty();
    let [a, b] = [a, b].map(|settings| serde_json::to_value(settings).unwrap_or_default());
    KEYS.iter().filter(move |key| key.value_in(&a) != key.value_in(&b) && (key.name != "command" || uses_command))
}

/// What keeps a campaign from being resumed: the keys whose values differ, and `the working directory` if that does.
/// Keys outside the identity count too, since a campaign has one header and could not honour their change.
pub fn differing_keys(old: &Settings, new: &Settings) -> Vec<&'static str> {
    let directory = (old.directory != new.directory).then_some("the working directory");
    let command = (old.is_sweep != new.is_sweep).then_some("whether it is a sweep");
    directory.into_iter().chain(command).chain(keys_that_differ(old, new).map(|key| key.name)).collect()
}

/// Whether two sections differ only in what they do to their trials, provided that they come to one engine.
pub fn have_same_golden_runs(a: &Settings, b: &Settings) -> bool {
    // A sweep's golden runs count the instructions of its functions.
    let swept = |it: &Settings| it.is_sweep.then(|| (it.population.functions.clone(), it.population.system_libraries));
    (&a.directory, &a.launch, swept(a)) == (&b.directory, &b.launch, swept(b))
        && keys_that_differ(a, b).all(|key| key.affects == Affects::Trials)
}

fn file(text: &str, settings: &Settings) -> Option<PathBuf> {
    Some(value::path(value::unquoted(text), &settings.directory))
}

/// An upset does not spare the time in system libraries. Their variables are no part of the source program.
pub(super) fn set_site(site: Site, settings: &mut Settings) {
    settings.population.site = site;
    settings.population.system_libraries = site != Site::Variable;
}

fn set_model(model: Model, settings: &mut Settings) {
    settings.population.model = model;
    settings.population.lifetime = if model.is_stuck() { Lifetime::Permanent } else { Lifetime::Once };
}

/// One a line, since a path may hold commas.
fn outputs(text: &str, settings: &Settings) -> Vec<Output> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(|line| value::output(value::unquoted(line), &settings.directory)).collect()
}

fn hit(text: &str) -> Result<Option<u64>> {
    (!text.eq_ignore_ascii_case("random")).then(|| value::whole(text, 1..=u64::MAX)).transpose()
}

fn wait(text: &str) -> Result<f64> {
    let seconds = value::seconds(text)?;
    ensure!(seconds > 0.0, "0 would make every run a hang; write a run's length in seconds, or remove the key");
    Ok(seconds)
}

fn set_gdb(executable: &str, settings: &mut Settings) {
    settings.gdb.executable = executable.to_owned();
    if executable != "gdb" {
        settings.gdb.needed_because.get_or_insert_with(|| format!("gdbExecName is {}", value::quoted(executable)));
    }
}

fn signal_command(text: &str) -> Result<Option<String>> {
    Ok(Some(kills::without_local_kills(text)?.join("; ")).filter(|command| !command.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Launch;

    /// Otherwise it could differ between experiments that pool.
    #[test]
    fn every_setting_belongs_to_a_key() {
        let settings = Settings { launch: Some(Launch::default()), ..Settings::default() };
        let mut open = vec![(String::new(), serde_json::to_value(settings).unwrap())];
        let mut keyless = vec![];
        while let Some((path, value)) = open.pop() {
            match value {
                _ if KEYS.iter().any(|key| key.field == path) => {}
                Value::Object(fields) => open.extend(fields.into_iter().map(|(name, v)| (format!("{path}/{name}"), v))),
                _ => keyless.push(path),
            }
        }
        keyless.sort();
        assert_eq!(keyless, ["/directory", "/gdb/needed_because", "/is_sweep", "/section", "/written_section"]);
    }
}
