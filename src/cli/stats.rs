//! `carolfi stats`

use anyhow::Result;

use super::{
    options::{Failures, Sources},
    status::{Done, print_result},
};
use crate::{
    notice,
    report::{
        export::Sheet,
        groups::Dimension,
        guard::Limit,
        overview::{Overview, Question},
        tolerance::{self, Rule},
    },
    store::{read::Results, record::Checked},
    text,
};

/// Beyond this many experiments, the table sums up how they were checked.
const CHECKS_LISTED: usize = 8;

/// Count outcomes, with rates and 95% intervals
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  carolfi stats
  carolfi stats logs/solver --by variable --outcome sdc --top 10
  carolfi stats logs@opt=O2 --by program,model
  carolfi stats --by variable,bit --outcome critical
  carolfi stats --fail-above sdc=5
  carolfi stats --tolerance 1e-3 --format json
  carolfi stats --tolerance 1e-6 --only-lines '^energy'")]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// What to group by: section, campaign, program, model, site, tag:NAME, variable, member, function, line,
    /// register, instruction, mnemonic, type, bit, time, rank, thread or signal; join several with commas
    #[arg(long, value_name = "KEY", value_delimiter = ',', default_value = "section")]
    by: Vec<Dimension>,
    #[command(flatten)]
    failures: Failures,
    /// Exit with 1 if a rate's whole interval lies above its limit in any experiment, as with sdc=5, critical=1, failures=20% or success=0
    #[arg(long, value_name = "OUTCOME=PERCENT", value_delimiter = ',')]
    fail_above: Vec<Limit>,
    /// Show only the first N values of the last key, for each value of the keys before it
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Count an SDC as masked if its largest relative error is at most X
    #[arg(long, value_name = "X", value_parser = tolerance::parse, allow_negative_numbers = true)]
    tolerance: Option<f64>,
    /// Judge the saved outputs of SDCs again, by the lines that match alone
    #[arg(long, value_name = "REGEX", value_parser = tolerance::parse_lines)]
    only_lines: Option<String>,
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
        let question = Question {
            by: self.by,
            rule: Rule::new(self.tolerance, self.only_lines),
            outcomes: self.failures.asked(),
            limits: self.fail_above,
        };
        let mut overview = Overview::new(&Results::open(&self.sources.paths)?, question)?;
        self.top.into_iter().for_each(|count| overview.keep_first(count));
        overview.notes.iter().for_each(notice::note);
        let result = match self.format {
            Format::Table => with_notes(&overview),
            Format::Csv => {
                let mut bytes = vec![];
                let mut sheet = Sheet::new(&mut bytes, overview.columns())?;
                overview.rows().try_for_each(|row| sheet.add(&row))?;
                sheet.finish()?;
                String::from_utf8(bytes)?
            }
            Format::Json => format!("{:#}\n", overview.to_json()),
        };
        print_result(result)?;
        if !matches!(self.format, Format::Table) {
            overview.warnings.iter().for_each(notice::note);
            overview.guard.lines().iter().for_each(notice::info);
        }
        Ok(if overview.guard.is_exceeded()? { Done::Found } else { Done::Clean })
    }
}

/// They belong to the table, wherever it is sent.
fn with_notes(overview: &Overview) -> String {
    let checked = Vec::from_iter(overview.checked());
    let mut lines = Vec::from_iter(checked.iter().map(|(id, checked)| format!("{id}: checked by {checked}")));
    if checked.len() > CHECKS_LISTED {
        let all = Checked::in_words(&Vec::from_iter(checked.iter().map(|(_, checked)| *checked)));
        lines = Vec::from_iter(all.map(|all| format!("checked by {all}")));
    }
    lines.extend(overview.warnings.iter().map(|text| format!("note: {text}")));
    lines.extend(overview.hints.iter().cloned().chain(overview.guard.lines()));
    lines.iter().fold(overview.to_table() + "\n", |all, line| all + &text::printable(line) + "\n")
}
