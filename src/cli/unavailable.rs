//! Stands in for the commands that need the tracer, on platforms without it.

use std::{env::consts::ARCH, ffi::OsString};

use anyhow::{Result, bail};

use super::status::Done;

/// Not available on this platform: it needs x86-64 Linux
#[derive(clap::Args)]
pub struct Args {
    #[arg(hide = true, allow_hyphen_values = true)]
    ignored: Vec<OsString>,
}

impl Args {
    pub fn execute(self) -> Result<Done> {
        bail!("this command needs x86-64 Linux, and this machine is {ARCH}")
    }
}
