//! Takes local kills by name out of `signalCmd` and `killStrs`: they would hit other runs and the user's own processes.

use anyhow::Result;

use super::shell::{self, Kind, Token};

const KILLERS: [&str; 4] = ["killall", "killall5", "pkill", "skill"];
const FINDERS: [&str; 3] = ["pidof", "pgrep", "ps"];
/// Words after which another command of this machine follows.
const PREFIXES: [&str; 25] = [
    "!", "{", "busybox", "chrt", "command", "do", "doas", "elif", "else", "env", "exec", "if", "ionice", "nice",
    "nohup", "setsid", "stdbuf", "sudo", "taskset", "then", "time", "timeout", "until", "while", "xargs",
];
/// Words of those prefixes after which a value follows.
const WITH_VALUE: [&str; 7] = ["timeout", "-u", "-g", "-s", "-I", "--user", "--signal"];
/// These take a script as an argument.
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ksh", "zsh", "su", "eval"];

/// The commands that remain, of those that `;` joins.
pub fn without_local_kills(script: &str) -> Result<Vec<String>> {
    let tokens = shell::tokens(script)?;
    let script_finds = finds_by_name(&tokens, script);
    let mut depth = 0;
    let commands = tokens.split(|token| {
        depth += i32::from(token.separates("(")) - i32::from(token.separates(")"));
        depth == 0 && (token.separates(";") || token.separates("\n"))
    });
    Ok(commands.filter_map(|command| disarmed(command, script, script_finds)).collect())
}

/// The command with `true` in place of each kill, or `None` if it does nothing else.
fn disarmed(command: &[Token], script: &str, script_finds: bool) -> Option<String> {
    let mut text = String::new();
    let mut copied = command.first()?.span.start;
    let mut does_more = false;
    for pipeline in pipelines(command) {
        let (Some(first), Some(last)) = (pipeline.first(), pipeline.last()) else { continue };
        if kills_by_name(pipeline, script, script_finds) {
            text.extend([&script[copied..first.span.start], "true"]);
            copied = last.span.end;
        } else {
            does_more |= !["true", ":"].contains(&first.text.as_str());
        }
    }
    text.push_str(&script[copied..command.last()?.span.end]);
    does_more.then_some(text)
}

fn pipelines(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    tokens.split(|token| token.kind == Kind::Separator && token.text != "|")
}

fn kills_by_name(pipeline: &[Token], script: &str, script_finds: bool) -> bool {
    // As in `pids=$(pidof app); kill $pids`.
    let is_variable = |word: &Token| word.kind == Kind::Expansion && !word.text.contains(['(', '`']);
    let lists = finds_by_name(pipeline, script) || (script_finds && pipeline.iter().any(is_variable));
    programs(pipeline, script).any(|(program, arguments)| {
        let inner_kills = |argument: &Token| {
            let Ok(inner) = shell::tokens(&argument.text) else { return false };
            let finds = finds_by_name(&inner, &argument.text) || lists;
            pipelines(&inner).any(|inner| kills_by_name(inner, &argument.text, finds))
        };
        KILLERS.contains(&program)
            || (program == "kill" && lists)
            || (SHELLS.contains(&program) && arguments.iter().any(inner_kills))
    })
}

fn finds_by_name(tokens: &[Token], script: &str) -> bool {
    let mut substituted = (tokens.iter().filter(|token| token.kind == Kind::Expansion))
        .flat_map(|token| token.text.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)));
    substituted.any(|word| FINDERS.contains(&word))
        || programs(tokens, script).any(|(program, _)| FINDERS.contains(&program))
}

/// The name and arguments of each program that the tokens start on this machine.
fn programs<'a>(tokens: &'a [Token], script: &'a str) -> impl Iterator<Item = (&'a str, &'a [Token])> {
    tokens.split(|token| token.kind == Kind::Separator).filter_map(|words| {
        let mut is_operand = false;
        words.iter().enumerate().find_map(|(at, word)| {
            let name = word.text.rsplit('/').next().unwrap_or_default();
            let skipped = (is_operand && name != "kill" && !KILLERS.contains(&name))
                || word.kind == Kind::Redirection
                || word.assignment(script).is_some()
                || word.text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || PREFIXES.contains(&name);
            is_operand = word.kind == Kind::Redirection || WITH_VALUE.contains(&word.text.as_str());
            (!skipped).then(|| (name, &words[at + 1..]))
        })
    })
}
