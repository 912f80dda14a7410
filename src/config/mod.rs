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
mod value;

use std::{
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
    Comparison, EngineChoice, Filter, Gdb, KeepLogs, Launch, OutputFormat, Place, Population, Redirect, Settings,
    Shortcuts,
};
pub(crate) use value::{before_comment, logged_seconds, path as absolute_path};

use crate::text::printable;

/// Each line repeats the name of its section, so all of them could fill the memory.
const LISTED_UNKNOWN_KEYS: usize = 20;

pub struct Loaded {
    pub sections: Vec<Settings>,
    pub warnings: Vec<String>,
}

/// Reads and validates a whole file. `overrides` are `KEY=VALUE` pairs that apply to every section.
pub fn load(file: &Path, overrides: &[String]) -> Result<Loaded> {
    let origin = printable(&file.to_string_lossy());
    let mut bytes = vec![];
    File::open(file)
        .and_then(|file| file.take(ini::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the configuration {origin} (`carolfi init` writes one)"))?;
    parse(&bytes, &origin, &working_directory()?, overrides)
}

/// The same for a file's content. `origin` names it in messages, and relative paths start at `directory`.
pub fn parse(bytes: &[u8], origin: &str, directory: &Path, overrides: &[String]) -> Result<Loaded> {
    resolve_all(&ini::parse(bytes, origin)?, origin, directory, None, overrides)
}

/// One section, named after the program.
pub fn for_program(words: &[OsString], overrides: &[String]) -> Result<Loaded> {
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
    overrides: &[String],
) -> Result<Loaded> {
    let overrides = parse_overrides(overrides)?;
    let expander = Expander::default();
    let mut warnings = vec![];
    let sections = ini.sections.iter().map(|section| {
        let layers = [&overrides, section, &ini.defaults];
        Resolver { origin, directory, layers, program, warnings: &mut warnings }.settings(&expander)
    });
    let sections: Vec<_> = sections.collect();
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
    match (sections.into_iter().collect::<Result<_>>(), unknown.first()) {
        (Ok(sections), None) => Ok(Loaded { sections, warnings }),
        (Ok(_), Some(_)) => {
            bail!("{}\nCorrect or remove it; a key of your own must be used as %(key)s", unknown.join("\n"))
        }
        // A misspelt key is often the cause.
        (Err(error), Some(misspelt)) => bail!("{error:#}\nnote: {misspelt}"),
        (Err(error), None) => Err(error),
    }
}

fn parse_overrides(pairs: &[String]) -> Result<Section> {
    let entry = |pair: &String| {
        let problem = || format!("--set {} is not KEY=VALUE; write it like --set faultModel=zero", value::quoted(pair));
        let (key, value) = pair.split_once('=').with_context(problem)?;
        Ok((key.trim().to_lowercase(), Entry { key: key.trim().into(), value: value.into(), line: 0 }))
    };
    Ok(Section { entries: pairs.iter().map(entry).collect::<Result<_>>()?, ..Section::default() })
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
