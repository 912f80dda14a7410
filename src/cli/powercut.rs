//! `carolfi powercut`

use std::ffi::OsString;

use anyhow::{Result, ensure};
use clap::value_parser;

use super::{status::Done, storage};
use crate::powercut::{self, Commands, Limits, Model};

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
    /// Shell command that runs the program's recovery before each check. The power is cut during it too
    #[arg(long, value_name = "CMD", conflicts_with = "pytest_plugin")]
    recover: Option<OsString>,
    /// Which file system's states count
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    model: Model,
    /// The most states to try at one cut
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = value_parser!(u32).range(1..=1_000_000))]
    limit_per_cut: u32,
    /// The most states to try in all
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    max_states: u32,
    #[command(flatten)]
    common: storage::Args,
}

impl Args {
    pub fn execute(self) -> Result<Done> {
        let Self { recover, model, common, .. } = &self;
        let options = common.begin("powercut")?;
        let limits =
            Limits { per_cut: self.limit_per_cut as usize, total: self.max_states as usize, seed: common.seed };
        let Some(check) = &common.check else {
            return storage::serve_plugin(|channel| powercut::plugin::serve(channel, *model, limits, &options));
        };
        let recover = recover.as_deref();
        ensure!(!recover.is_some_and(storage::is_blank), "--recover is empty; name a command, or leave it out");
        let commands = Commands { setup: common.setup.as_deref(), workload: &common.workload, recover, check };
        let report = powercut::run(&commands, *model, limits, &options)?;
        common.print(&report, report.broken)
    }
}
