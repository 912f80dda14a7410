//! `carolfi completions` and `carolfi man`, which describe the other commands.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

use super::status::Done;

/// Print a shell's completions for carolfi
#[derive(clap::Args)]
#[command(after_help = "Example:\n  carolfi completions bash >> ~/.bash_completion")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn execute(self, mut carolfi: Command) -> Result<Done> {
        // The generator panics on a closed pipe.
        let mut script = vec![];
        clap_complete::generate(self.shell, &mut carolfi, "carolfi", &mut script);
        io::stdout().write_all(&script)?;
        Ok(Done::Clean)
    }
}

/// Print the man page, or write one for each command
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  carolfi man | man -l -\n  carolfi man ~/.local/share/man/man1")]
pub struct Man {
    /// Where to write the pages
    folder: Option<PathBuf>,
}

impl Man {
    pub fn execute(self, carolfi: Command) -> Result<Done> {
        match &self.folder {
            None => clap_mangen::Man::new(carolfi).render(&mut io::stdout())?,
            Some(folder) => fs::create_dir_all(folder)
                .and_then(|()| clap_mangen::generate_to(carolfi, folder))
                .with_context(|| format!("cannot write to {}", folder.display()))?,
        }
        Ok(Done::Clean)
    }
}
