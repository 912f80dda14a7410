//! The GDB commands that set a run up, and which of them must be repeated for each run.

use std::{ffi::OsString, path::Path};

use anyhow::{Context, Result, ensure};

use crate::{
    child::quoted,
    config::{Launch, Redirect, Settings},
};

const WRAPPER: &str = "set exec-wrapper env";

/// Commands whose effect lasts from one run to the next.
const LASTING: [&str; 10] =
    ["add-symbol-file", "cd", "dir", "directory", "exec-file", "file", "handle", "path", "symbol-file", "unset"];
/// The same, after `set`. Any other word there may be a variable of the program.
const SETTINGS: &str = "arch architecture arg args auto-solib-add breakpoint confirm cwd debug-file-directory \
    disable-randomization endian env environment exec-wrapper height inferior-tty osabi pagination print remote \
    remotetimeout serial solib-absolute-prefix solib-search-path startup-with-shell substitute-path sysroot tcp width";
/// Commands that act outside GDB, and leave nothing in it that would disturb the next run.
const REPEATABLE: [&str; 4] = ["load", "monitor", "shell", "target"];

pub struct Init {
    pub commands: Vec<String>,
    /// A command may leave anything behind in GDB, so each run gets a new one.
    pub needs_new_gdb: Option<String>,
    pub reconnects: bool,
}

/// What a `target` command connects to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link<'a> {
    /// `| gdbserver …`, which starts the program on this machine.
    LocalServer(&'a str),
    /// `| COMMAND`
    Pipe(&'a str),
    /// A host and port, a socket or a device.
    Address(&'a str),
}

impl<'a> Link<'a> {
    pub fn of(command: &'a str) -> Option<Self> {
        let (verb, rest) = first_word(command);
        if verb.len() < 3 || !"target".starts_with(verb) || matches!(rest, "native" | "") {
            return None;
        }
        let Some((_, line)) = rest.split_once('|') else { return Some(Self::Address(first_word(rest).1)) };
        let program = Path::new(line.split_whitespace().find(|word| *word != "exec").unwrap_or_default());
        Some(if program.ends_with("gdbserver") { Self::LocalServer(line) } else { Self::Pipe(line) })
    }
}

impl Init {
    pub fn new(settings: &Settings) -> Result<Self> {
        let commands = match &settings.launch {
            Some(launch) if settings.gdb.commands.is_empty() => commands_for(launch)?,
            _ => settings.gdb.commands.clone(),
        };
        let is_repeatable = |command: &str| REPEATABLE.contains(&first_word(command).0) || command.starts_with('!');
        let needs_new_gdb = commands.iter().find(|command| !lasts(command) && !is_repeatable(command)).cloned();
        // A server that stays between runs may still be started, or killed, by the commands around each run.
        let link_lasts = |command: &String| {
            command.starts_with("target extended-remote")
                && settings.gdb.kill_commands.is_empty()
                && (command.contains('|') || settings.pre_exec_script.is_none())
        };
        let reconnects = commands.iter().any(|command| !lasts(command) && !link_lasts(command));
        Ok(Self { commands, needs_new_gdb, reconnects })
    }

    pub fn link(&self) -> Option<Link<'_>> {
        self.commands.iter().rev().find_map(|command| Link::of(command))
    }

    /// What a GDB that has made a run must be told before the next.
    pub fn repeated(&self) -> impl Iterator<Item = &String> {
        self.commands.iter().filter(|command| self.reconnects && !lasts(command))
    }

    /// The operand of the last `set NAME`.
    pub fn setting(&self, name: &str) -> Option<&str> {
        let settings = self.commands.iter().filter_map(|command| Some(first_word(command.strip_prefix("set ")?)));
        settings.rev().find(|(key, _)| *key == name).map(|(_, value)| value)
    }
}

/// A wrapper that sets one of the variables would override GDB's own environment, so it gets them all.
pub fn with_variables(command: &str, variables: &[(&str, OsString)]) -> String {
    if !command.starts_with(WRAPPER) || variables.iter().all(|(name, _)| !command.contains(name)) {
        return command.to_owned();
    }
    let assignments = variables.iter().map(|(name, value)| format!("{name}={}", value.to_string_lossy()));
    format!("{command} {}", shell_words::join(assignments))
}

fn lasts(command: &str) -> bool {
    let (verb, rest) = first_word(command);
    LASTING.contains(&verb) || (verb == "set" && SETTINGS.split_whitespace().any(|name| name == first_word(rest).0))
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// For a section that has `command` instead of `gdbInitStrings`.
fn commands_for(launch: &Launch) -> Result<Vec<String>> {
    let (program, arguments) = match launch.arguments.as_slice() {
        [flag, script] if launch.program == Path::new("/bin/sh") && flag == "-c" => {
            let (program, arguments) = first_word(script.strip_prefix("exec ").unwrap_or_default());
            ensure!(
                !program.is_empty() && !program.contains(['$', '`', '\'', '"', '\\', '*', '?']),
                "the gdb engine runs one program, and this command needs a shell; move the rest into preExecScript \
                 and posExecScript, or use engine = ptrace"
            );
            (program.to_owned(), arguments.to_owned())
        }
        _ => {
            let program = launch.find_program()?;
            (program.to_str().context("GDB needs a program whose path is UTF-8")?.to_owned(), shell_arguments(launch))
        }
    };
    // GDB splits this operand itself, and takes a backslash for an escape even inside single quotes.
    let file = format!("file \"{}\"", program.replace('\\', "\\\\").replace('"', "\\\""));
    let mut commands = vec![file, format!("set args {arguments}")];
    // `set environment` trims values, and gives an empty one a notice; `env` takes them as they are.
    let assignments = launch.environment.iter().filter_map(|(name, value)| Some(format!("{name}={}", value.as_ref()?)));
    if !launch.environment.is_empty() {
        commands.push(format!("{WRAPPER} {}", shell_words::join(assignments)));
    }
    Ok(commands)
}

fn shell_arguments(launch: &Launch) -> String {
    let mut line = shell_words::join(&launch.arguments);
    line.extend(launch.stdin.as_deref().map(|path| format!(" <{}", quoted(path))));
    for (descriptor, redirect) in [(1, &launch.stdout), (2, &launch.stderr)] {
        line.extend(redirect.as_ref().map(|redirect| match redirect {
            Redirect::Truncate(path) => format!(" {descriptor}>{}", quoted(path)),
            Redirect::Append(path) => format!(" {descriptor}>>{}", quoted(path)),
            Redirect::ToStdout => " 2>&1".to_owned(),
        }));
    }
    line
}
