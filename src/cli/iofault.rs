//! `carolfi iofault`

use std::collections::BTreeSet;

use anyhow::Result;
use clap::{ValueEnum, value_parser};

use super::{status::Done, storage};
use crate::iofault::{self, Error, Limits};

const EXAMPLE: &str = "\
Example:
  carolfi iofault --check 'if grep -q saved; then grep -qx hello note; fi' \\
      -- sh -c 'echo hello > note; echo saved'

All three commands start in a scratch root ($CAROLFI_ROOT); the folder that you are in is $CAROLFI_CWD.
Exit status: 0 no broken run found, 1 a run is broken, 2 an error.";

/// Check that a program copes with a disk that is full or failing
///
/// Runs the workload once for each of its file calls and each error, and then the check. What the workload prints is
/// its promises. A run is broken if the check fails, or if the workload dies of a signal or hangs.
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The errors to try, separated by commas: eio, enospc, short, fsync [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = error)]
    errors: Vec<Error>,
    /// The most runs to make
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    max_runs: u32,
    #[command(flatten)]
    common: storage::Args,
}

fn error(text: &str) -> Result<Error, &'static str> {
    Error::from_str(text.trim(), true).map_err(|_| "the errors are eio, enospc, short and fsync")
}

impl Args {
    pub fn execute(self) -> Result<Done> {
        let common = &self.common;
        let options = common.begin("iofault")?;
        let errors = if self.errors.is_empty() { Error::value_variants() } else { &self.errors };
        let errors = BTreeSet::from_iter(errors).into_iter().copied().collect();
        let limits = Limits { errors, runs: self.max_runs as usize, seed: common.seed };
        let Some(check) = &common.check else {
            return storage::serve_plugin(|channel| iofault::plugin::serve(channel, &limits, &options));
        };
        let report = iofault::command::run(common.setup.as_deref(), &common.workload, check, &limits, &options)?;
        common.print(&report, report.broken)
    }
}
