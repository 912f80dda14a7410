//! The table of keys.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{EngineChoice, KeepLogs, Output, OutputFormat, Settings, Shortcuts, command, gdb_init, kills, value};
use crate::fault::Site;

pub struct Key {
    pub name: &'static str,
    pub(super) syntax: Syntax,
    /// Where its value goes in [`Settings`], as a JSON pointer.
    field: &'static str,
    /// Never gets an empty value: that stands for the default.
    pub(super) apply: fn(&str, &mut Settings) -> Result<()>,
}

impl Key {
    /// Its value among settings that were turned into JSON.
    pub fn value_in<'a>(&self, settings: &'a serde_json::Value) -> Option<&'a serde_json::Value> {
        settings.pointer(self.field)
    }

    /// Whether its value is made of numbers, names and patterns, so that it can hold no secret.
    pub fn is_plain(&self) -> bool {
        matches!(self.syntax, Syntax::Word | Syntax::List)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// A number or a name from a fixed list. A comment may follow it.
    Word,
    /// One line, in which `#` and `;` are text.
    Line,
    List,
    Script,
}

macro_rules! keys {
    ($($name:literal, $syntax:ident, $field:literal, |$text:pat_param, $settings:pat_param| $store:expr;)*) => {
        &[$(Key {
            name: $name,
            syntax: Syntax::$syntax,
            field: $field,
            apply: |$text, $settings| {
                $store;
                Ok(())
            },
        }),*]
    };
}

pub const KEYS: &[Key] = keys! {
    "command", Script, "/launch", |v, s| s.launch = Some(command::launch(v, &s.directory)?);
    "gdbInitStrings", Script, "/gdb/commands", |v, s| gdb_init::apply(value::unquoted(v), s)?;
    "setupScript", Script, "/setup_script", |v, s| s.setup_script = Some(v.into());
    "preExecScript", Script, "/pre_exec_script", |v, s| s.pre_exec_script = Some(v.into());
    "posExecScript", Script, "/pos_exec_script", |v, s| s.pos_exec_script = Some(v.into());
    "sharedFiles", List, "/shared_files", |v, s| s.shared_files = value::path_globs(v, &s.directory)?;

    "faultSite", Word, "/population/site", |v, s| set_site(value::choice(v, &Site::ALL.map(named_site))?, s);
    "faultModel", Word, "/population/model", |v, s| s.population.model = value::model(v)?;
    "bits", Word, "/population/bits", |v, s| s.population.bits = value::bits(v)?;
    "onlyVariables", List, "/population/variables/only", |v, s| s.population.variables.only = value::globs(v)?;
    "skipVariables", List, "/population/variables/skip", |v, s| s.population.variables.skip = value::globs(v)?;
    "onlyFunctions", List, "/population/functions/only", |v, s| s.population.functions.only = value::globs(v)?;
    "skipFunctions", List, "/population/functions/skip", |v, s| s.population.functions.skip = value::globs(v)?;
    "onlyFiles", List, "/population/files/only", |v, s| s.population.files.only = value::globs(v)?;
    "skipFiles", List, "/population/files/skip", |v, s| s.population.files.skip = value::globs(v)?;
    "onlyRegisters", List, "/population/registers/only", |v, s| s.population.registers.only = value::globs(v)?;
    "skipRegisters", List, "/population/registers/skip", |v, s| s.population.registers.skip = value::globs(v)?;
    "systemLibraries", Word, "/population/system_libraries", |v, s| s.population.system_libraries = value::boolean(v)?;

    "initSignal", Word, "/window_start", |v, s| s.window_start = value::seconds(v)?;
    "endSignal", Word, "/window_end", |v, s| s.window_end = Some(value::seconds(v)?);
    "injectAt", Line, "/inject_at", |v, s| s.inject_at = Some(value::place(value::unquoted(v))?);
    "injectHit", Word, "/inject_hit", |v, s| s.inject_hit = hit(v)?;
    "maxWaitTime", Word, "/max_wait_time", |v, s| s.max_wait_time = Some(wait(v)?);

    "outputFile", List, "/outputs", |v, s| s.outputs = outputs(v, s);
    "goldFile", Line, "/gold_file", |v, s| s.gold_file = file(v, s);
    "compare", Word, "/comparison/format", |v, s| s.comparison.format = value::choice(v, FORMATS)?;
    "tolerance", Word, "/comparison/tolerance", |v, s| s.comparison.tolerance = value::number(v)?;
    "absTolerance", Word, "/comparison/abs_tolerance", |v, s| s.comparison.abs_tolerance = value::number(v)?;
    "ignoreLines", Line, "/comparison/ignore_lines", |v, s| s.comparison.ignore_lines = Some(value::regex(v)?);
    "ignoreText", Line, "/comparison/ignore_text", |v, s| s.comparison.ignore_text = Some(value::regex(v)?);
    "compareCmd", Script, "/comparison/command", |v, s| s.comparison.command = Some(v.into());
    "detectExitCode", Word, "/detect_exit_codes", |v, s| s.detect_exit_codes = value::exit_codes(v)?;
    "detectFunction", List, "/detect_functions", |v, s| s.detect_functions = value::globs(v)?;
    "detectFile", Line, "/detect_file", |v, s| s.detect_file = file(v, s);

    "engine", Word, "/engine", |v, s| s.engine = value::choice(v, ENGINES)?;
    "shortcuts", Word, "/shortcuts", |v, s| s.shortcuts = value::choice(v, SHORTCUTS)?;
    "keepLogs", Word, "/keep_logs", |v, s| s.keep_logs = value::choice(v, KEPT_LOGS)?;
    "maxSavedBytes", Word, "/max_saved_bytes", |v, s| s.max_saved_bytes = value::bytes(v)?;
    "debug", Word, "/debug", |v, s| s.debug = value::boolean(v)?;

    "gdbExecName", Line, "/gdb/executable", |v, s| set_gdb(value::unquoted(v), s);
    "signalCmd", Script, "/gdb/signal_command", |v, s| s.gdb.signal_command = signal_command(v)?;
    "killStrs", Script, "/gdb/kill_commands", |v, s| s.gdb.kill_commands = kills::without_local_kills(v)?;
    "seqSignals", Word, "/ignored", |_, _| {};
    "numThreadsFI", Word, "/ignored", |_, _| {};
};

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

/// The keys whose values differ, and `the working directory` if that does.
pub fn differing_keys(old: &Settings, new: &Settings) -> Vec<&'static str> {
    let [before, after] = [old, new].map(|settings| serde_json::to_value(settings).unwrap_or_default());
    let differing = KEYS.iter().filter(|key| before.pointer(key.field) != after.pointer(key.field));
    let uses_command = old.gdb.commands.is_empty() || new.gdb.commands.is_empty();
    let names = differing.map(|key| key.name).filter(|&name| name != "command" || uses_command);
    (old.directory != new.directory).then_some("the working directory").into_iter().chain(names).collect()
}

fn named_site(site: Site) -> (&'static str, Site) {
    (site.name(), site)
}

fn file(text: &str, settings: &Settings) -> Option<PathBuf> {
    Some(value::path(value::unquoted(text), &settings.directory))
}

/// An upset does not spare the time in system libraries. Their variables are no part of the source program.
fn set_site(site: Site, settings: &mut Settings) {
    settings.population.site = site;
    settings.population.system_libraries = site != Site::Variable;
}

/// One a line, since a path may hold commas.
fn outputs(text: &str, settings: &Settings) -> Vec<Output> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(|line| Output::parse(value::unquoted(line), &settings.directory)).collect()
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
