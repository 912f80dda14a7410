//! `carolfi header`.

use std::io::{self, Write};

use anyhow::Result;

use super::status::Done;

/// Print carolfi.h, with which a C or C++ program names its buffers and marks its windows
#[derive(clap::Args)]
#[command(after_help = "Example:\n  carolfi header > carolfi.h")]
pub struct Args {}

impl Args {
    pub fn execute(self) -> Result<Done> {
        io::stdout().write_all(include_bytes!("../../include/carolfi.h"))?;
        Ok(Done::Clean)
    }
}
