//! Arguments, exit status, and all that is printed. One file a command.

mod campaign;
mod check;
mod closing;
mod compare;
mod fscheck;
mod header;
mod init;
mod iofault;
mod manual;
mod options;
mod output_file;
mod pack;
mod powercut;
mod progress;
mod replay;
mod report;
mod run;
mod runs;
mod stats;
mod status;
mod storage;
mod submit;
mod sweep;

use std::{env, ffi::OsString, process::ExitCode};

use anyhow::{Result, anyhow};
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::{progress::Format, status::Done};

/// A fault injector for Linux programs
#[derive(Parser)]
#[command(name = "carolfi", version, arg_required_else_help = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  carolfi run -i 400 -- ./solver input.dat
  carolfi -c solver.conf -i 1000      (`run` may be left out)
  carolfi stats --by variable";

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Sweep(sweep::Args),
    Check(check::Args),
    Init(init::Args),
    Header(header::Args),
    Stats(stats::Args),
    Runs(runs::Args),
    Report(report::Args),
    Compare(compare::Args),
    Replay(replay::Args),
    Pack(pack::Args),
    Submit(submit::Args),
    Powercut(powercut::Args),
    Iofault(iofault::Args),
    Fscheck(fscheck::Args),
    Completions(manual::Completions),
    Man(manual::Man),
}

pub fn main() -> ExitCode {
    let words = with_default_command(env::args_os().collect());
    let parsed = Cli::command().try_get_matches_from(&words);
    match parsed.and_then(|matches| Ok((format_of(&matches), Cli::from_arg_matches(&matches)?))) {
        Ok((format, Cli { command })) => {
            format.install();
            status::exit(dispatch(command))
        }
        Err(error) if error.use_stderr() && progress::asks_for_json(&words) => {
            Format::Json.install();
            status::exit(Err(anyhow!("{}", error.to_string().trim_start_matches("error: ").trim_end())))
        }
        Err(error) => error.exit(),
    }
}

/// The commands that run a job have `--progress`.
fn format_of(matches: &ArgMatches) -> Format {
    let asked = matches.subcommand().and_then(|(_, own)| own.try_get_one(progress::ID).ok()?);
    asked.copied().unwrap_or_default()
}

fn dispatch(command: Command) -> Result<Done> {
    match command {
        Command::Run(args) => args.execute(),
        Command::Sweep(args) => args.execute(),
        Command::Check(args) => args.execute(),
        Command::Init(args) => args.execute(),
        Command::Header(args) => args.execute(),
        Command::Stats(args) => args.execute(),
        Command::Runs(args) => args.execute(),
        Command::Report(args) => args.execute(),
        Command::Compare(args) => args.execute(),
        Command::Replay(args) => args.execute(),
        Command::Pack(args) => args.execute(),
        Command::Submit(args) => args.execute(),
        Command::Powercut(args) => args.execute(),
        Command::Iofault(args) => args.execute(),
        Command::Fscheck(args) => args.execute(),
        Command::Completions(args) => args.execute(Cli::command()),
        Command::Man(args) => args.execute(Cli::command()),
    }
}

/// CAROL-FI has no commands, so a line that starts with an option means `run`.
fn with_default_command(mut words: Vec<OsString>) -> Vec<OsString> {
    let first = words.get(1).and_then(|word| word.to_str());
    if first.is_some_and(|word| word.starts_with('-') && !["-h", "--help", "-V", "--version"].contains(&word)) {
        words.insert(1, "run".into());
    }
    words
}
