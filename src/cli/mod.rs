//! Arguments and exit status. One file a command.

mod check;
mod closing;
mod compare;
mod fscheck;
mod init;
mod manual;
mod options;
#[cfg_attr(not(target_arch = "x86_64"), path = "unavailable.rs")]
mod powercut;
#[cfg_attr(not(target_arch = "x86_64"), path = "unavailable.rs")]
mod replay;
mod report;
mod run;
mod runs;
mod stats;
mod submit;

use std::{
    env,
    ffi::OsString,
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::{notice, sys::interrupt::Interrupted};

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
    Check(check::Args),
    Init(init::Args),
    Stats(stats::Args),
    Runs(runs::Args),
    Report(report::Args),
    Compare(compare::Args),
    Replay(replay::Args),
    Submit(submit::Args),
    Powercut(powercut::Args),
    Fscheck(fscheck::Args),
    Completions(manual::Completions),
    Man(manual::Man),
}

/// How a command that did its job ends.
pub enum Done {
    Clean,
    /// A check found what it looks for.
    Found,
}

pub fn main() -> ExitCode {
    match dispatch(Cli::parse_from(with_default_command(env::args_os().collect())).command) {
        Ok(Done::Clean) => ExitCode::SUCCESS,
        Ok(Done::Found) => ExitCode::from(1),
        Err(error) => report_error(&error),
    }
}

fn dispatch(command: Command) -> Result<Done> {
    match command {
        Command::Run(args) => args.execute(),
        Command::Check(args) => args.execute(),
        Command::Init(args) => args.execute(),
        Command::Stats(args) => args.execute(),
        Command::Runs(args) => args.execute(),
        Command::Report(args) => args.execute(),
        Command::Compare(args) => args.execute(),
        Command::Replay(args) => args.execute(),
        Command::Submit(args) => args.execute(),
        Command::Powercut(args) => args.execute(),
        Command::Fscheck(args) => args.execute(),
        Command::Completions(args) => args.execute(),
        Command::Man(args) => args.execute(),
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

/// Prints a result that decides the exit status. A reader that has seen enough must not turn a finding into a pass.
fn print_verdict(text: impl Display) -> io::Result<()> {
    match write!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

fn report_error(error: &anyhow::Error) -> ExitCode {
    if let Some(Interrupted { signal }) = error.downcast_ref() {
        notice::info("carolfi: interrupted");
        return ExitCode::from(128 + *signal as u8);
    }
    // Whoever read our output has seen enough.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    notice::info(format_args!("carolfi: error: {error:#}"));
    ExitCode::from(2)
}
