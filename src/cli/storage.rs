//! What `powercut` and `iofault` have in common on the command line.

use std::{
    ffi::{OsStr, OsString},
    fmt::Display,
    io::{self, BufReader},
    path::PathBuf,
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::value_parser;
use serde::Serialize;

use super::{
    progress::Progress,
    status::{Done, print_result},
};
use crate::{
    arch,
    storage::{channel::Channel, options::Options},
    sys::interrupt,
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Shell command that prepares the root; what it leaves there is durable
    #[arg(long, value_name = "CMD", display_order = 0)]
    pub setup: Option<OsString>,
    /// Shell command that exits non-zero in a broken state; its input is what had been printed by then
    #[arg(long, value_name = "CMD", required_unless_present = "pytest_plugin", display_order = 0)]
    pub check: Option<OsString>,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Chooses what to try where there is too much to try all
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// How many to try at once [default: the number of cores]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// A check that takes longer counts as broken
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    timeout: Duration,
    /// Where to keep a broken state for each cause [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where to run the workload and build the states [default: the temporary folder and /dev/shm]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    #[command(flatten)]
    _progress: Progress,
    #[arg(long, hide = true, conflicts_with_all = ["setup", "check", "workload"])]
    pytest_plugin: bool,
    /// The program and its arguments
    #[arg(last = true, required_unless_present = "pytest_plugin")]
    pub workload: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Far more than any check is given, and small enough to add to.
const LONGEST: Duration = Duration::from_secs(u32::MAX as u64);

fn seconds(text: &str) -> Result<Duration> {
    let limit = Duration::try_from_secs_f64(text.trim().parse()?)?;
    ensure!(!limit.is_zero(), "it must be above zero");
    Ok(limit.min(LONGEST))
}

pub fn is_blank(script: &OsStr) -> bool {
    script.as_encoded_bytes().trim_ascii().is_empty()
}

impl Args {
    pub fn begin(&self, command: &str) -> Result<Options> {
        arch::ensure_ported(command)?;
        interrupt::catch()?;
        ensure!(!self.check.as_deref().is_some_and(is_blank), "--check is empty, so it would pass every state");
        Ok(Options {
            jobs: self.jobs.map_or_else(|| thread::available_parallelism().map_or(1, usize::from), usize::from),
            timeout: self.timeout,
            scratch: self.scratch.clone(),
            out: self.out.clone(),
        })
    }

    pub fn print(&self, report: &(impl Display + Serialize), broken: usize) -> Result<Done> {
        print_result(match self.format {
            Format::Text => report.to_string(),
            Format::Json => serde_json::to_string_pretty(report)? + "\n",
        })?;
        Ok(if broken > 0 { Done::Found } else { Done::Clean })
    }
}

pub fn serve_plugin(serve: impl FnOnce(&Channel) -> Result<()>) -> Result<Done> {
    serve(&Channel::open(&mut BufReader::new(io::stdin()), &mut io::stdout())?).map(|()| Done::Clean)
}
