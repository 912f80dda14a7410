//! The children that are copies of this program.

use std::{env, path::Path, process::Command};

use anyhow::{Context, Result};

/// Our own code that touches a mount, and so runs in a copy of this program.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Task {
    Locate,
    Probe,
}

impl Task {
    pub(super) fn command(self, folder: &Path) -> Result<Command> {
        let mut command = Command::new(env::current_exe().context("cannot find the carolfi program itself")?);
        let name = match self {
            Self::Locate => "locate",
            Self::Probe => "probe",
        };
        command.args(["fscheck", "--internal-task", name, "--"]).arg(folder);
        Ok(command)
    }
}
