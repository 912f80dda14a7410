//! `carolfi stats`

use anyhow::{Result, bail};

use super::Done;

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn execute(self) -> Result<Done> {
        bail!("unfinished")
    }
}
