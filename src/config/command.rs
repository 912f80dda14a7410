//! Turns a shell-style command line into a [`Launch`], with no shell where none is needed.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{
    Launch, Redirect,
    shell::{self, Kind, Token},
    value,
};

/// First words that only a shell understands.
const SHELL_WORDS: [&str; 17] = [
    "!", "{", ".", ":", "case", "cd", "command", "eval", "exec", "exit", "export", "for", "if", "set", "ulimit",
    "until", "while",
];

/// The `command` key.
pub fn launch(text: &str, directory: &Path) -> Result<Launch> {
    let line = &on_one_line(text)?;
    let tokens = shell::tokens(line)?;
    let (assignments, words) = tokens.split_at(tokens.iter().take_while(|t| t.assignment(line).is_some()).count());
    ensure!(!words.is_empty(), "there is no program here; write one, like ./solver input.dat");
    let mut launch = Launch { directory: directory.to_owned(), ..Launch::default() };
    if SHELL_WORDS.contains(&words[0].text.as_str()) || words.iter().any(|word| word.kind == Kind::Separator) {
        return Ok(through_shell(line, launch));
    }
    if tokens[..=assignments.len()].iter().all(|token| token.kind == Kind::Word)
        && let Some(plain) = with_arguments(&words[1..], launch.clone())
    {
        launch = Launch { program: program(&words[0].text, directory), ..plain };
        let pairs = assignments.iter().filter_map(|token| token.assignment(line));
        launch.environment = pairs.map(|(name, value)| (name.to_owned(), Some(value.to_owned()))).collect();
        return Ok(launch);
    }
    let (before, after) = line.split_at(words[0].span.start);
    Ok(through_shell(&format!("{before}exec {after}"), launch))
}

/// Adds the text of GDB's `set args` to a launch that has its program and directory.
pub fn with_gdb_arguments(text: &str, launch: Launch) -> Result<Launch> {
    Ok(with_arguments(&shell::tokens(text)?, launch.clone()).unwrap_or_else(|| {
        let quote = |path: &Path| shell_words::quote(&path.to_string_lossy()).into_owned();
        let name = quote(&launch.program);
        let script = match launch.look_first_in.as_ref().map(|folder| quote(&folder.join(&launch.program))) {
            Some(nearby) => format!("set -- {nearby}; [ -f \"$1\" ] || set -- {name}; exec \"$1\" {text}"),
            None => format!("exec {name} {text}"),
        };
        through_shell(&script, launch)
    }))
}

/// A bare name stays bare, to be looked up later.
pub fn program(name: &str, directory: &Path) -> PathBuf {
    if name.contains('/') { value::path(name, directory) } else { name.into() }
}

/// The indented lines of a value continue its one command line.
fn on_one_line(text: &str) -> Result<String> {
    let tokens = shell::tokens(text)?;
    let mut line = String::new();
    let mut end = 0;
    for token in tokens.iter().filter(|token| !token.separates("\n")) {
        line.extend([if token.span.start > end && end > 0 { " " } else { "" }, &text[token.span.clone()]]);
        end = token.span.end;
    }
    Ok(line)
}

fn through_shell(script: &str, launch: Launch) -> Launch {
    Launch { program: "/bin/sh".into(), look_first_in: None, arguments: vec!["-c".into(), script.into()], ..launch }
}

/// `None` if the tokens need a shell.
fn with_arguments(tokens: &[Token], mut launch: Launch) -> Option<Launch> {
    let mut tokens = tokens.iter();
    while let Some(token) = tokens.next() {
        if token.kind == Kind::Word {
            launch.arguments.push(token.text.clone());
            continue;
        }
        let target = tokens.next().filter(|target| token.kind == Kind::Redirection && target.kind == Kind::Word)?;
        let path: PathBuf = launch.directory.join(&target.text).components().collect();
        // After `2>&1`, standard error stays where standard output was.
        let stdout_is_free = launch.stdout.is_none() && launch.stderr != Some(Redirect::ToStdout);
        match token.text.as_str() {
            // These name the descriptors of whoever opens them.
            _ if ["/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|own| path.starts_with(own)) => {
                return None;
            }
            "<" | "0<" if launch.stdin.is_none() => launch.stdin = Some(path),
            ">" | "1>" if stdout_is_free => launch.stdout = Some(Redirect::Truncate(path)),
            ">>" | "1>>" if stdout_is_free => launch.stdout = Some(Redirect::Append(path)),
            "2>" if launch.stderr.is_none() => launch.stderr = Some(Redirect::Truncate(path)),
            "2>>" if launch.stderr.is_none() => launch.stderr = Some(Redirect::Append(path)),
            "2>&" if launch.stderr.is_none() && target.text == "1" => launch.stderr = Some(Redirect::ToStdout),
            _ => return None,
        }
    }
    Some(launch)
}
