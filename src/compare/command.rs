//! `compareCmd`, the user's own check.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use tempfile::NamedTempFile;

use super::{bytes, source::Source};
use crate::{
    child::{self, Finished},
    config::{
        Settings, absolute_path,
        shell::{self, Kind, Token},
    },
    doubt::Doubt,
    outcome::Severity,
    sys::interrupt::suspension,
    text, workspace,
};

const TIME_LIMIT: Duration = Duration::from_secs(600);
/// For the outputs that are wrong on purpose. A check that is stuck on one has not accepted it.
const WRONG_OUTPUT_LIMIT: Duration = Duration::from_secs(60);
const SUSPENSIONS: u32 = 10;
const GOLD: &str = "CAROLFI_GOLD";
const OUTPUT: &str = "CAROLFI_OUTPUT";

pub struct UserCheck {
    script: String,
    directory: PathBuf,
    shared_files: Vec<String>,
}

impl UserCheck {
    pub fn new(command: &str, settings: &Settings) -> Result<Self> {
        let mut script = with_variable(command, settings.gold_file.as_deref(), GOLD, &settings.directory)?;
        for path in settings.output_paths() {
            let told = with_variable(&script, Some(path), OUTPUT, &settings.directory)?;
            ensure!(
                told == script || (settings.outputs.len() == 1 && !path.is_dir()),
                "it names {}, but is run once for each file that is judged; use \"${GOLD}\" and \"${OUTPUT}\"",
                path.display()
            );
            script = told;
        }
        Ok(Self {
            script: told_of_the_output(script, settings)?,
            directory: settings.directory.clone(),
            shared_files: settings.shared_files.clone(),
        })
    }

    /// Fails if the check itself has stopped working.
    pub fn difference(&self, gold: &Path, output: &Path) -> Result<Option<Severity>> {
        let mut finished = self.run(gold, output, TIME_LIMIT)?;
        if !has_decided(&finished) {
            self.accept_gold(gold)?;
            // It may have been killed from outside.
            if finished.status.is_some() {
                finished = self.run(gold, output, TIME_LIMIT)?;
            }
        }
        let is_lost = output.metadata()?.len() == 0 && gold.metadata()?.len() > 0;
        if finished.succeeded() && !is_lost {
            return Ok(None);
        }
        let in_bytes = bytes::difference([Source::in_blocks(gold)?, Source::in_blocks(output)?])?;
        let mut severity = in_bytes.unwrap_or_else(|| Severity {
            differences: 0,
            ..Severity::unforgivable("compareCmd rejected the output, though the bytes are the same".into())
        });
        if !has_decided(&finished) {
            severity.first += &format!("; compareCmd broke on it ({})", finished.ending());
        }
        if let Some(said) = first_line(&finished) {
            severity.first += &format!("; compareCmd said: {said}");
        }
        Ok(Some(severity))
    }

    /// Tries the check on outputs that are wrong on purpose. Gives the doubts of one that is not blind.
    pub fn refuse_blind(&self, gold: &Path) -> Result<Vec<Doubt>> {
        self.accept_gold(gold)?;
        let accepts =
            |output: NamedTempFile| anyhow::Ok(self.run(gold, output.path(), WRONG_OUTPUT_LIMIT)?.succeeded());
        let accepts_altered = accepts(output_from(File::open(gold)?, altered)?)?;
        // A script with a path of its own inside it may read a stale file.
        ensure!(
            !(accepts_altered && accepts(output_from(&b"no result\n"[..], |byte| byte)?)?),
            "compareCmd accepts any output, so no SDC could be seen. It runs as `{}`; have it compare \"${OUTPUT}\" \
             with \"${GOLD}\", and exit with 1 if they differ",
            text::printable(&self.script)
        );
        let accepts_empty = accepts(output_from(io::empty(), |byte| byte)?)?;
        let has_figures = Source::in_blocks(gold)?.window()?.iter().any(u8::is_ascii_digit);
        let with_wrong_figures = |byte: u8| if byte.is_ascii_digit() { altered(byte) } else { byte };
        let accepts_figures =
            has_figures && !accepts_altered && accepts(output_from(File::open(gold)?, with_wrong_figures)?)?;
        let doubts = [
            (accepts_figures, "compareCmd accepts an output in which every figure is wrong"),
            (accepts_altered, "compareCmd accepts an output in which every letter and digit is wrong"),
            (accepts_empty, "compareCmd accepts an empty output, so it may take one that ends early for masked"),
        ];
        Ok(doubts
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, text)| Doubt::new("lenient-check", text))
            .collect())
    }

    fn accept_gold(&self, gold: &Path) -> Result<()> {
        let finished = self.run(gold, output_from(File::open(gold)?, |byte| byte)?.path(), TIME_LIMIT)?;
        if !finished.succeeded() {
            bail!(
                "compareCmd must exit with 0 (same) or 1 (different), but does not accept the gold itself ({}). Correct \
                 it, or name the file that it is meant for in outputFile. {}",
                finished.ending(),
                first_line(&finished).unwrap_or_default()
            );
        }
        Ok(())
    }

    /// A suspension may have used up its time, or a limit of its own.
    fn run(&self, gold: &Path, output: &Path, limit: Duration) -> Result<Finished> {
        for _ in 0..SUSPENSIONS {
            let before = suspension::count();
            let finished = self.run_once(gold, output, limit)?;
            if suspension::count() == before {
                return Ok(finished);
            }
        }
        bail!("compareCmd was suspended {SUSPENSIONS} times in a row; once that has stopped, use --resume")
    }

    fn run_once(&self, gold: &Path, output: &Path, limit: Duration) -> Result<Finished> {
        let gold = std::path::absolute(gold)?;
        let output = std::path::absolute(output)?;
        let mut command = child::shell(&self.script);
        command.arg("compareCmd").args([&gold, &output]).envs([(GOLD, &gold), (OUTPUT, &output)]);
        command.current_dir(&self.directory);
        workspace::run_privately(command, &self.shared_files, limit)
    }
}

fn has_decided(finished: &Finished) -> bool {
    matches!(finished.status.and_then(|status| status.code()), Some(0 | 1))
}

fn first_line(finished: &Finished) -> Option<String> {
    finished.output.lines().next().map(|line| text::printable(&line.chars().take(200).collect::<String>()))
}

fn output_from(source: impl Read, change: fn(u8) -> u8) -> Result<NamedTempFile> {
    let write = || -> io::Result<NamedTempFile> {
        let mut file = BufWriter::new(NamedTempFile::new()?);
        BufReader::new(source).bytes().try_for_each(|byte| file.write_all(&[change(byte?)]))?;
        Ok(file.into_inner()?)
    };
    write().context("cannot write a temporary file; set TMPDIR to a writable folder with enough room")
}

/// Another byte of the same kind. Blanks and punctuation stay, so that a text keeps its shape.
fn altered(byte: u8) -> u8 {
    match byte {
        b'0'..=b'9' => b'0' + (byte - b'0' + 5) % 10,
        b'a'..=b'z' => b'a' + (byte - b'a' + 13) % 26,
        b'A'..=b'Z' => b'A' + (byte - b'A' + 13) % 26,
        _ if byte.is_ascii_whitespace() || byte.is_ascii_punctuation() => byte,
        _ => byte ^ 0x55,
    }
}

/// Puts a variable in place of each word, or each `--option=` value, that names a configured file.
fn with_variable(command: &str, file: Option<&Path>, variable: &str, directory: &Path) -> Result<String> {
    let mut script = command.to_owned();
    let names_file = |text: &str| {
        file.is_some_and(|file| {
            let path = absolute_path(text, directory);
            path == file || workspace::Relocation::current().real(&path) == file
        })
    };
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
