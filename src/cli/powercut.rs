//! `carolfi powercut`

use std::{
    ffi::OsString,
    io::{self, BufReader},
    path::PathBuf,
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::value_parser;

use super::{
    progress::Progress,
    status::{Done, print_result},
};
use crate::{
    arch,
    powercut::{self, Limits, Model, Options},
    sys::interrupt,
};

const EXAMPLE: &str = "\
Example:
  carolfi powercut --check 'if grep -q saved; then grep -qx hello note; fi' \\
      -- sh -c 'echo hello > note; echo saved'

All three commands start in a scratch root ($CAROLFI_ROOT); the folder that you are in is $CAROLFI_CWD.
Exit status: 0 no broken state found, 1 a state is broken, 2 an error.";

/// Check that a program's files survive a power cut
///
/// Runs the workload once and records its file operations, rebuilds the states that a cut at any point could
/// leave, and runs the check in each. What the workload prints is its promises.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Shell command that prepares the root; what it leaves there is durable
    #[arg(long, value_name = "CMD")]
    setup: Option<OsString>,
    /// Shell command that exits non-zero in a broken state; its input is what was printed before the cut
    #[arg(long, value_name = "CMD", required_unless_present = "pytest_plugin")]
    check: Option<OsString>,
    /// Which file system's states count
    #[arg(long, value_enum, default_value_t)]
    model: Model,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// The most states to try at one cut
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = value_parser!(u32).range(1..=1_000_000))]
    limit_per_cut: u32,
    /// The most states to try in all
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    max_states: u32,
    /// Chooses the states where there are too many to try all
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Checks to run at once [default: the number of cores]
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
    workload: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn seconds(text: &str) -> Result<Duration> {
    let limit = Duration::try_from_secs_f64(text.trim().parse()?)?;
    ensure!(!limit.is_zero(), "it must be above zero");
    Ok(limit)
}

impl Args {
    pub fn execute(self) -> Result<Done> {
        arch::ensure_ported("powercut")?;
        interrupt::catch()?;
        let options = Options {
            model: self.model,
            limits: Limits { per_cut: self.limit_per_cut as usize, total: self.max_states as usize, seed: self.seed },
            jobs: self.jobs.map_or_else(|| thread::available_parallelism().map_or(1, usize::from), usize::from),
            timeout: self.timeout,
            scratch: self.scratch,
            out: self.out,
            show_progress: !self.pytest_plugin,
        };
        let Some(check) = self.check else {
            return powercut::plugin::serve(&options, BufReader::new(io::stdin()), io::stdout()).map(|()| Done::Clean);
        };
        ensure!(!check.as_encoded_bytes().trim_ascii().is_empty(), "--check is empty, so it would pass every state");
        let report = powercut::run(self.setup.as_deref(), &self.workload, &check, &options)?;
        let text = match self.format {
            Format::Text => report.to_string(),
            Format::Json => serde_json::to_string_pretty(&report)? + "\n",
        };
        print_result(text)?;
        Ok(if report.broken > 0 { Done::Found } else { Done::Clean })
    }
}
