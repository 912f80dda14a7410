//! `carolfi report`

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};

use super::{
    options::{Failures, Sources},
    output_file,
    status::Done,
};
use crate::{
    notice,
    report::page::{self, Factor, SourceSearch},
    store::read::Results,
    text,
};

/// Write the findings as one HTML file that works offline
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  carolfi report
  carolfi report --outcome sdc --by program,tag:opt,model --figures paper/figures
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
    #[command(flatten)]
    failures: Failures,
    /// What makes the groups, the bars and the panels of a suite's figure: up to three of program, section, model,
    /// site and tag:NAME [default: the programs, the models, and whatever else varies]
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    by: Vec<Factor>,
    /// Also write each chart into this folder, as an SVG that fits a paper's column
    #[arg(long, value_name = "DIR")]
    figures: Option<PathBuf>,
}

impl Args {
    pub fn execute(self) -> Result<Done> {
        let output = self.output.display();
        for folder in &self.source {
            ensure!(folder.is_dir(), "--source {} is not a folder", folder.display());
        }
        if let Some(folder) = &self.figures {
            ensure!(folder.is_dir() || !folder.exists(), "--figures {} is not a folder", folder.display());
        }
        let resolved = self.output.canonicalize().ok();
        ensure!(
            resolved.is_none() || self.sources.paths.iter().all(|path| path.canonicalize().ok() != resolved),
            "{output} holds the results; give -o another name"
        );
        let results = Results::open(&self.sources.paths)?;
        let options =
            page::Options { outcomes: self.failures.asked(), by: self.by, wants_figures: self.figures.is_some() };
        let page = page::render_with(&results, (!self.no_source).then_some(&SourceSearch(self.source)), &options)?;
        page.notes.iter().for_each(notice::note);
        output_file::write(&self.output, &page.html, page.readers)?;
        writeln!(io::stdout(), "wrote {output}")?;
        if let Some(folder) = &self.figures {
            ensure!(!page.figures.is_empty(), "no run got a fault, so there is no figure to write");
            for (name, svg) in &page.figures {
                output_file::write(&folder.join(name), svg, page.readers)?;
            }
            writeln!(io::stdout(), "wrote {} to {}", text::counted(page.figures.len(), "figure"), folder.display())?;
        }
        Ok(Done::Clean)
    }
}
