//! `carolfi stats`

use std::io::{self, Write};

use anyhow::Result;

use super::{options::Sources, status::Done};
use crate::{
    notice,
    report::{
        export::{self, Sheet},
        groups::By,
        overview::Overview,
        tolerance,
    },
    store::read::Results,
    text,
};

/// Count outcomes, with rates and 95% intervals
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  carolfi stats
  carolfi stats logs/solver --by variable --top 10
  carolfi stats --tolerance 1e-3 --format json")]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// What to group by; join several with commas
    #[arg(long, value_delimiter = ',', default_value = "section", ignore_case = true)]
    by: Vec<By>,
    /// Show only the first N groups of each experiment
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Count an SDC as masked if its largest relative error is at most X
    #[arg(long, value_name = "X", value_parser = tolerance::parse, allow_negative_numbers = true)]
    tolerance: Option<f64>,
    /// How to print the result
    #[arg(long, default_value = "table", ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

impl Args {
    pub fn execute(self) -> Result<Done> {
        let mut overview = Overview::new(&Results::open(&self.sources.paths)?, &self.by, self.tolerance)?;
        overview.keep_first(self.top.unwrap_or(usize::MAX));
        overview.notes.iter().for_each(notice::note);
        let mut out = io::stdout().lock();
        match self.format {
            Format::Table => {
                writeln!(out, "{}", overview.to_table())?;
                for (id, checked) in overview.checked() {
                    writeln!(out, "{}", text::printable(&format!("{id}: checked by {checked}")))?;
                }
                // They belong to the table, wherever it is sent.
                overview.warnings.iter().try_for_each(|text| writeln!(out, "note: {}", text::printable(text)))?;
            }
            Format::Csv => {
                overview.warnings.iter().for_each(notice::note);
                let mut sheet = Sheet::new(out, export::group_columns())?;
                overview.rows().try_for_each(|row| sheet.add(&row))?;
                sheet.finish()?;
            }
            Format::Json => {
                overview.warnings.iter().for_each(notice::note);
                writeln!(out, "{:#}", overview.to_json())?;
            }
        }
        Ok(Done::Clean)
    }
}
