//! `carolfi report`

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};

use super::{options::Sources, status::Done};
use crate::{
    notice,
    report::page::{self, SourceSearch},
    store::read::Results,
};

/// Write the findings as one HTML file that works offline
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  carolfi report
  carolfi report logs/solver --source ~/src/solver -o solver.html")]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "stats/report.html")]
    output: PathBuf,
    /// Look for the program's source files below this folder first (repeatable)
    #[arg(long, value_name = "DIR")]
    source: Vec<PathBuf>,
    /// Leave the program's source out of the page
    #[arg(long, conflicts_with = "source")]
    no_source: bool,
}

impl Args {
    pub fn execute(self) -> Result<Done> {
        let output = self.output.display();
        for folder in &self.source {
            ensure!(folder.is_dir(), "--source {} is not a folder", folder.display());
        }
        let resolved = self.output.canonicalize().ok();
        ensure!(
            resolved.is_none() || self.sources.paths.iter().all(|path| path.canonicalize().ok() != resolved),
            "{output} holds the results; give -o another name"
        );
        let results = Results::open(&self.sources.paths)?;
        let page = page::render(&results, (!self.no_source).then_some(&SourceSearch(self.source)))?;
        page.notes.iter().for_each(notice::note);
        let write = || {
            self.output.parent().map_or(Ok(()), fs::create_dir_all)?;
            page.readers.create(&self.output)?.write_all(page.html.as_bytes())
        };
        write().with_context(|| format!("cannot write {output}"))?;
        writeln!(io::stdout(), "wrote {output}")?;
        Ok(Done::Clean)
    }
}
