//! Configuration files, read into validated settings.

mod command;
mod conflicts;
mod gdb_init;
mod ini;
mod keys;
mod kills;
mod output;
mod resolve;
mod settings;
pub(crate) mod shell;
mod tags;
mod value;
mod variants;
mod written;

use std::{
    collections::{HashMap, HashSet},
    env,
    ffi::OsString,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use ini::{Entry, Expander, Ini, Section};
pub use keys::{KEYS, Key, Role, differing_keys, have_same_golden_runs, keys_that_differ};
pub use output::Output;
use resolve::Resolver;
pub use settings::{
    Comparison, EngineChoice, Filter, Gdb, KeepLogs, Launch, OutputFormat, Place, Population, RankFilter, Redirect,
    Settings, Shortcuts, Success,
};
pub(crate) use value::{before_comment, logged_seconds, model as parse_model, path as absolute_path};
use written::Written;

use crate::text::printable;

/// Each line repeats the name of its section, so all of them could fill the memory.
const LISTED_UNKNOWN_KEYS: usize = 20;

/// What the command line adds to every section.
#[derive(Default)]
pub struct Overrides {
    /// Each is `KEY=VALUE`.
    pub keys: Vec<String>,
    pub is_sweep: bool,
}

pub struct Loaded {
    pub sections: Vec<Settings>,
    pub warnings: Vec<String>,
}

/// Reads and validates a whole file.
pub fn load(file: &Path, overrides: &Overrides) -> Result<Loaded> {
    let origin = printable(&file.to_string_lossy());
    let mut bytes = vec![];
    File::open(file)
        .and_then(|file| file.take(ini::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the configuration {origin} (`carolfi init` writes one)"))?;
    parse(&bytes, &origin, &working_directory()?, overrides)
}

/// The same for a file's content. `origin` names it in messages, and relative paths start at `directory`.
pub fn parse(bytes: &[u8], origin: &str, directory: &Path, overrides: &Overrides) -> Result<Loaded> {
    resolve_all(&ini::parse(bytes, origin)?, origin, directory, None, overrides)
}

/// One written section, named after the program.
pub fn for_program(words: &[OsString], overrides: &Overrides) -> Result<Loaded> {
    let words = as_text(words)?;
    let (program, arguments) = words.split_first().context("no program is named; write it after --")?;
    let directory = working_directory()?;
    let launch = Launch {
        program: command::program(program, &directory),
        arguments: arguments.to_vec(),
        directory: directory.clone(),
        ..Launch::default()
    };
    let name = Path::new(program).file_name().with_context(|| format!("{} is no program", value::quoted(program)))?;
    let section = Section { name: printable(&name.to_string_lossy()), ..Section::default() };
    let ini = Ini { sections: vec![section], ..Ini::default() };
    resolve_all(&ini, "the command line", &directory, Some(&launch), overrides)
}

/// Settings are stored as JSON, which holds only Unicode.
fn as_text(words: &[OsString]) -> Result<Vec<String>> {
    let text = |word: &OsString| {
        let problem = || format!("{} is not UTF-8; rename it, or start the program from a script", word.display());
        word.to_str().map(str::to_owned).with_context(problem)
    };
    words.iter().map(text).collect()
}

fn working_directory() -> Result<PathBuf> {
    let directory = env::current_dir().context("cannot find the working directory; change to one that exists")?;
    ensure!(directory.to_str().is_some(), "the path {} is not UTF-8; work in another folder", directory.display());
    Ok(directory)
}

fn resolve_all(
    ini: &Ini,
    origin: &str,
    directory: &Path,
    program: Option<&Launch>,
    overrides: &Overrides,
) -> Result<Loaded> {
    let is_sweep = overrides.is_sweep;
    let overrides = parse_overrides(&overrides.keys)?;
    let expander = Expander::default();
    let mut warnings = vec![];
    let mut room = ini::MAX_SECTIONS;
    let mut resolve = |section| -> Result<Vec<Settings>> {
        let written = &Written { origin, layers: [&overrides, section, &ini.defaults], has_file: program.is_none() };
        let variants = variants::all(written, &expander, &mut room)?;
        let settings = |variant| {
            Resolver { written, variant, directory, program, is_sweep, warnings: &mut warnings }.settings(&expander)
        };
        variants.iter().map(settings).collect()
    };
    let sections: Vec<_> = ini.sections.iter().map(&mut resolve).collect();
    let mut seen = HashSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));
    // A value that a more specific one replaces is never expanded, and still uses its keys.
    let written = [&ini.defaults].into_iter().chain(&ini.sections).flat_map(|section| &section.entries);
    written.filter(|(key, _)| keys::find(key).is_some()).for_each(|(_, entry)| expander.note_uses(&entry.value, ini));
    if let Some(entry) = unknown_keys(&overrides, &expander).first() {
        bail!("--set {}", unknown_key(entry));
    }
    let mut entries = [&ini.defaults]
        .into_iter()
        .chain(&ini.sections)
        .flat_map(|section| unknown_keys(section, &expander).into_iter().map(|entry| (&section.name, entry)));
    let located = |(name, entry): (_, &Entry)| format!("{origin}:{}: [{name}] {}", entry.line, unknown_key(entry));
    let mut unknown: Vec<_> = entries.by_ref().take(LISTED_UNKNOWN_KEYS).map(located).collect();
    if let more @ 1.. = entries.count() {
        unknown.push(format!("{origin}: more unknown keys, not listed: {more}"));
    }
    match (sections.into_iter().collect::<Result<Vec<_>>>(), unknown.first()) {
        (Ok(sections), None) => Ok(Loaded { sections: with_distinct_names(sections.concat(), origin)?, warnings }),
        (Ok(_), Some(_)) => {
            bail!("{}\nCorrect or remove it; a key of your own must be used as %(key)s", unknown.join("\n"))
        }
        // A misspelt key is often the cause.
        (Err(error), Some(misspelt)) => bail!("{error:#}\nnote: {misspelt}"),
        (Err(error), None) => Err(error),
    }
}

/// A name must lead to one section, or to all those of one written section.
fn with_distinct_names(sections: Vec<Settings>, origin: &str) -> Result<Vec<Settings>> {
    let mut owners: HashMap<_, _> = sections.iter().map(|it| (&it.written_section, &it.written_section)).collect();
    for Settings { section, written_section, .. } in sections.iter().filter(|it| it.section != it.written_section) {
        if let Some(other) = owners.insert(section, written_section) {
            bail!(
                "{origin}: the lists of [{written_section}] make a section named {section}, a name that [{other}] has \
                 or makes too; rename a section or a value"
            );
        }
    }
    Ok(sections)
}

fn parse_overrides(pairs: &[String]) -> Result<Section> {
    let mut overrides = Section::default();
    for pair in pairs {
        let problem = || format!("--set {} is not KEY=VALUE; write it like --set faultModel=zero", value::quoted(pair));
        let (key, value) = pair.split_once('=').with_context(problem)?;
        let entry = Entry { key: key.trim().into(), value: value.into(), line: 0 };
        if let Some(first) = overrides.entries.insert(entry.key.to_lowercase(), entry) {
            bail!(given_twice(&first, value));
        }
    }
    Ok(overrides)
}

fn given_twice(first: &Entry, second: &str) -> String {
    let key = keys::find(&first.key);
    let name = key.map_or_else(|| printable(&first.key), |key| key.name.to_owned());
    let values = [first.value.trim(), second.trim()];
    let separator = key.and_then(Key::separator).filter(|_| values[0] != values[1] && !values.contains(&""));
    let remedy = match (name.as_str(), separator) {
        (_, Some(separator)) => {
            let both = printable(&format!("{name}={}", values.join(separator)));
            let is_plain = both.chars().all(|c| c.is_alphanumeric() || "=,-_.".contains(c));
            format!(
                "for both values, write --set {}",
                if is_plain { both.as_str().into() } else { shell_words::quote(&both) }
            )
        }
        ("engine", _) => "--engine sets it too, so keep one".into(),
        ("detectFile", _) => "-d sets it too, so keep one".into(),
        ("outputFile", _) => "for several files, give it once with one on each line".into(),
        _ => "keep one".into(),
    };
    format!("--set: {name} is given twice on the command line; {remedy}")
}

/// In the order of their lines. A key that `%(key)s` uses is the file's own variable.
fn unknown_keys<'a>(section: &'a Section, expander: &Expander) -> Vec<&'a Entry> {
    let unknown = section.entries.iter().filter(|(key, _)| keys::find(key).is_none() && !expander.has_used(key));
    let mut found: Vec<_> = unknown.map(|(_, entry)| entry).collect();
    found.sort_by_key(|entry| (entry.line, &entry.key));
    found
}

fn unknown_key(Entry { key, .. }: &Entry) -> String {
    format!("{} is an unknown key; did you mean {}?", value::quoted(key), keys::nearest(key))
}
