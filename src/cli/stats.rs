//! `carolfi stats`

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;

use super::{Done, options::Sources};
use crate::{
    report::{
        export::{self, Sheet},
        groups::{By, Grouping},
        pooling, table,
        tally::Tally,
        tolerance::{self, Rescoring},
    },
    store::read::Results,
    terminal,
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
    /// Show only the first N groups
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
        let (mut total, mut grouping) = (Tally::default(), Grouping::new(&self.by));
        let mut rescoring = self.tolerance.map(Rescoring::new);
        let results = Results::open(&self.sources.paths)?;
        let mut notes = results.each(|mut run| {
            if let Some(rescoring) = &mut rescoring {
                rescoring.apply(&mut run);
            }
            total.add(&run.record);
            grouping.add(&run);
            Ok(())
        })?;
        if !self.by.contains(&By::Campaign) {
            notes.extend(pooling::check_all(&results.sources));
        }
        for note in rescoring.iter().flat_map(Rescoring::notes) {
            terminal::note(&note);
            notes.push(note);
        }
        let mut groups = grouping.groups();
        groups.truncate(self.top.unwrap_or(usize::MAX));
        let rows = groups.iter().map(|group| export::group_json(group, &total));
        let mut out = io::stdout().lock();
        match self.format {
            Format::Table => {
                let title = self.by.iter().map(|by| by.name()).collect::<Vec<_>>().join(" / ");
                let rows: Vec<_> = groups.iter().map(|group| (&*group.name, group.tally.clone())).collect();
                writeln!(out, "{}", table::outcomes(&title, &rows, &total, self.by.iter().any(|by| by.is_ranked())))?;
            }
            Format::Csv => {
                let mut sheet = Sheet::new(out, export::group_columns())?;
                rows.into_iter().try_for_each(|row| sheet.add(&row))?;
                sheet.finish()?;
            }
            Format::Json => {
                let all =
                    json!({"total": total.to_json("total", &total), "groups": Vec::from_iter(rows), "notes": notes});
                writeln!(out, "{all:#}")?;
            }
        }
        Ok(Done::Clean)
    }
}
