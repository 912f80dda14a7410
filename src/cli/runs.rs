//! `carolfi runs`

use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{options::Sources, status::Done};
use crate::{
    notice,
    outcome::Outcome,
    report::{
        columns::Columns,
        export::{self, Sheet},
        kind::Kind,
    },
    store::read::{Results, Run, Source},
};

/// List the runs, one row each
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  carolfi runs --format csv > runs.csv
  carolfi runs logs/solver --outcome sdc,crash
  carolfi runs --success")]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// List only the runs with these outcomes; critical is the SDCs in criticalLines
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = kind())]
    outcome: Vec<Kind>,
    /// List only the successes: the runs that showed successPattern or successExitCode
    #[arg(long)]
    success: bool,
    /// How to print the rows
    #[arg(long, default_value = "jsonl", ignore_case = true)]
    format: Format,
    /// Only check that the paths hold results, for the Python package
    #[arg(long, hide = true)]
    only_open: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Jsonl,
    Csv,
    // For the Python package.
    #[value(hide = true)]
    Columns,
}

fn kind() -> impl TypedValueParser<Value = Kind> {
    let all = || Outcome::ALL.map(Kind::Of).into_iter().chain([Kind::Critical]);
    let named = move |name: String| all().find(|kind| name.eq_ignore_ascii_case(kind.name())).ok_or("no such outcome");
    PossibleValuesParser::new(all().map(Kind::name)).try_map(named)
}

impl Args {
    pub fn execute(self) -> Result<Done> {
        let results = Results::open(&self.sources.paths)?;
        if self.only_open {
            return Ok(Done::Clean);
        }
        let settings = || results.sources.iter().flat_map(Source::sections).map(|section| &section.settings);
        ensure!(
            !self.success || settings().next().is_none() || settings().any(|settings| settings.success.is_set()),
            "no section here defines a success, so none was looked for; run it with successPattern or successExitCode"
        );
        ensure!(
            !self.outcome.contains(&Kind::Critical) || settings().any(|it| it.comparison.critical_pattern().is_some()),
            "no section here has criticalLines, so no SDC was judged for that; run it with that key"
        );
        let wanted = |Run { record, .. }: &Run| {
            (self.outcome.is_empty() || self.outcome.iter().any(|kind| kind.holds(record)))
                && (!self.success || record.success == Some(true))
        };
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        let survey = match self.format {
            Format::Jsonl => {
                let fields = export::run_fields()?;
                results.each(
                    |run, id| if wanted(&run) { export::write_run(&mut out, &run, id, &fields) } else { Ok(()) },
                )?
            }
            Format::Csv => {
                let mut sheet = Sheet::new(&mut out, export::run_columns()?)?;
                let survey = results
                    .each(|run, id| if wanted(&run) { sheet.add(&export::run_json(&run, id)?) } else { Ok(()) })?;
                sheet.finish().map(|()| survey)?
            }
            Format::Columns => {
                let fields = export::run_fields()?;
                let (columns, survey) = results.gather(|columns: &mut Columns, run| {
                    if wanted(&run) {
                        columns.add(&run, &fields);
                    }
                })?;
                columns.write(&mut out, &fields, &survey.experiments).map(|()| survey)?
            }
        };
        out.flush()?;
        survey.notes.iter().chain(&survey.warnings()).for_each(notice::note);
        Ok(Done::Clean)
    }
}
