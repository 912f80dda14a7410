//! What `gdbInitStrings` says to run, and whether that takes GDB.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Launch, Settings, command, value};

pub fn apply(text: &str, settings: &mut Settings) -> Result<()> {
    let mut session = Session { directory: settings.directory.clone(), ..Session::default() };
    for line in text.split([';', '\n']).map(str::trim).filter(|line| !line.is_empty()) {
        let mut line = line.to_owned();
        if !session.follow(&mut line).with_context(|| value::quoted(&line))? {
            settings.gdb.needed_because.get_or_insert_with(|| format!("gdbInitStrings has {}", value::quoted(&line)));
        }
        settings.gdb.commands.push(line);
    }
    let Session { mut launch, directory, inferior_directory, arguments } = session;
    if launch.program.as_os_str().is_empty() {
        ensure!(settings.gdb.needed_because.is_some(), "there is no program here; add `file PROGRAM;` at the start");
        return Ok(());
    }
    launch.directory = value::path(&inferior_directory, &directory);
    let launch = command::with_gdb_arguments(&arguments, launch).context("`set args` (every ; ends a command)")?;
    settings.launch = Some(launch);
    Ok(())
}

/// The state that GDB would be in.
#[derive(Default)]
struct Session {
    launch: Launch,
    directory: PathBuf,
    inferior_directory: String,
    arguments: String,
}

impl Session {
    /// `false` if only GDB knows what the command does.
    fn follow(&mut self, line: &mut String) -> Result<bool> {
        let (verb, rest) = first_word(line);
        let (noun, operand) = first_word(rest);
        let is_environment = noun.len() >= 3 && "environment".starts_with(noun);
        match (verb, noun) {
            ("file", _) if !rest.is_empty() && !rest.starts_with('-') => *line = self.file(rest)?,
            ("cd", _) => self.directory = value::path(if rest.is_empty() { "~" } else { rest }, &self.directory),
            ("set", "cwd") => self.inferior_directory = operand.to_owned(),
            ("set", "arg" | "args") => self.arguments = operand.to_owned(),
            ("set", _) if is_environment => {
                let (name, rest) = operand.split_at(operand.find([' ', '\t', '=']).unwrap_or(operand.len()));
                ensure!(!name.is_empty(), "no variable is named; write `set environment NAME=VALUE`");
                let value = rest.trim_start().strip_prefix('=').unwrap_or(rest).trim_start();
                self.launch.environment.push((name.to_owned(), Some(value.to_owned())));
            }
            ("unset", _) if is_environment && operand.is_empty() => {
                self.launch.clear_environment = true;
                self.launch.environment.clear();
            }
            ("unset", _) if is_environment => self.launch.environment.push((operand.to_owned(), None)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Gives the command as GDB needs it: a path with spaces must be quoted there.
    fn file(&mut self, operand: &str) -> Result<String> {
        let words = shell_words::split(operand).ok().context("a quote is never closed; close it")?;
        let (name, for_gdb) = match words.as_slice() {
            [name] => (name.as_str(), operand.to_owned()),
            _ => (operand, shell_words::quote(operand).into_owned()),
        };
        self.launch.program = command::program(name, &self.directory);
        self.launch.look_first_in = self.launch.program.is_relative().then(|| self.directory.clone());
        Ok(format!("file {for_gdb}"))
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}
