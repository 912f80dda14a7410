//! `compareCmd`, the user's own check.

use std::{
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use anyhow::{Result, bail};
use regex::Regex;

use super::{bytes, source::Source, warn_once};
use crate::{
    child::{self, Finished},
    config::{
        Settings, absolute_path,
        shell::{self, Kind, Token},
    },
    outcome::Severity,
    terminal,
};

const TIME_LIMIT: Duration = Duration::from_secs(600);
const GOLD: &str = "CAROLFI_GOLD";
const OUTPUT: &str = "CAROLFI_OUTPUT";

pub struct UserCheck {
    script: String,
    directory: PathBuf,
    tried_on_nothing: Once,
}

impl UserCheck {
    pub fn new(command: &str, settings: &Settings) -> Result<Self> {
        let script = with_variable(command, settings.gold_file.as_deref(), GOLD, &settings.directory)?;
        let script = with_variable(&script, settings.output_paths().next(), OUTPUT, &settings.directory)?;
        let script = told_of_the_output(script, settings)?;
        Ok(Self { script, directory: settings.directory.clone(), tried_on_nothing: Once::new() })
    }

    pub fn difference(&self, gold: &Path, output: &Path) -> Result<Option<Severity>> {
        let finished = self.run(gold, output)?;
        let said: String = finished.output.lines().next().unwrap_or_default().chars().take(200).collect();
        let said = terminal::printable(&said);
        match finished.status {
            Some(status) if status.success() => {
                self.tried_on_nothing.call_once(|| self.warn_if_blind(gold));
                Ok(None)
            }
            Some(status) if status.code() == Some(1) => {
                let in_bytes = bytes::difference([Source::in_blocks(gold)?, Source::in_blocks(output)?])?;
                let mut severity = in_bytes.unwrap_or_else(|| Severity {
                    unit: "bytes".into(),
                    first: "compareCmd exited with 1, though the bytes are the same".into(),
                    ..Severity::default()
                });
                if !said.is_empty() {
                    severity.first += &format!("; compareCmd said: {said}");
                }
                Ok(Some(severity))
            }
            Some(status) => {
                bail!("compareCmd must exit with 0 (same) or 1 (different), but ended with {status}. {said}")
            }
            None => bail!("compareCmd did not end within {} s", TIME_LIMIT.as_secs()),
        }
    }

    fn run(&self, gold: &Path, output: &Path) -> Result<Finished> {
        let (gold, output) = (std::path::absolute(gold)?, std::path::absolute(output)?);
        let mut command = child::shell(&self.script);
        command.arg("compareCmd").args([&gold, &output]).envs([(GOLD, &gold), (OUTPUT, &output)]);
        child::run(command.current_dir(&self.directory), Some(TIME_LIMIT))
    }

    /// A script with a path of its own inside it may read a stale file, and would then call every run masked.
    fn warn_if_blind(&self, gold: &Path) {
        let Ok(empty) = tempfile::NamedTempFile::new() else { return };
        let has_content = gold.metadata().is_ok_and(|gold| gold.len() > 0);
        if has_content && self.run(gold, empty.path()).is_ok_and(|finished| finished.succeeded()) {
            warn_once(format!(
                "compareCmd accepts even an empty output, so `{}` may see no SDC; have it read \"${OUTPUT}\"",
                self.script
            ));
        }
    }
}

/// Puts a variable in place of each word, or each `--option=` value, that names a configured file.
fn with_variable(command: &str, file: Option<&Path>, variable: &str, directory: &Path) -> Result<String> {
    let mut script = command.to_owned();
    let names_file = |text: &str| file.is_some_and(|file| absolute_path(text, directory) == file);
    for token in shell::tokens(command)?.iter().rev() {
        let option = command[token.span.clone()].split_once('=').map(|(name, _)| format!("{name}="));
        let mut prefixes = [String::new()].into_iter().chain(option);
        if let Some(prefix) = prefixes.find(|prefix| token.text.strip_prefix(prefix).is_some_and(names_file)) {
            script.replace_range(token.span.clone(), &format!("{prefix}\"${variable}\""));
        }
    }
    Ok(script)
}

/// Finds a way to give this run's output to a script that does not ask for it.
fn told_of_the_output(script: String, settings: &Settings) -> Result<String> {
    let tokens = shell::tokens(&script)?;
    let expands = |names: &[&str]| {
        let uses = |token: &Token| token.kind == Kind::Expansion && names.iter().any(|name| token.text.contains(name));
        tokens.iter().any(uses)
    };
    if script.contains(OUTPUT) || expands(&["$2", "${2", "$@", "$*"]) {
        return Ok(script);
    }
    if let Some(file) = settings.output_paths().next() {
        let spellings = [file, file.strip_prefix(&settings.directory).unwrap_or(file)];
        let [absolute, relative] = spellings.map(|path| regex::escape(&path.to_string_lossy()));
        let inside_word = Regex::new(&format!(r#"([\s'"(<=])(?:{absolute}|(?:\./)?{relative})([\s'"`);|&]|$)"#))?;
        // As in `python3 -c "open('out')"`. A descriptor's path needs no quoting in any language.
        if inside_word.is_match(&script) {
            return Ok(format!("exec 9<\"$2\"; {}", inside_word.replace_all(&script, "${1}/dev/fd/9${2}")));
        }
    }
    let Some(last) = tokens.last().filter(|_| tokens.iter().all(|token| token.kind != Kind::Separator)) else {
        return Ok(script);
    };
    let gold = if script.contains(GOLD) || expands(&["$1", "${1"]) { "" } else { " \"$1\"" };
    Ok(format!("{}{gold} \"$2\"", &script[..last.span.end]))
}
