//! `carolfi compare`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::{
    options::{Failures, percentage},
    output_file,
    status::{Done, print_result},
};
use crate::{
    notice,
    report::comparison::{
        self, Comparison,
        sweeps::{self, Sweeps},
    },
    store::read::{Results, split_id},
    text,
};

/// Say whether B is more reliable than A, allowing for its run time and size
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  carolfi compare logs/plain logs/hardened --outcome sdc
  carolfi compare logs@opt=O0 logs@opt=O2 -o builds.svg
  carolfi compare before/logs after/logs --fail-if-worse --threshold 25")]
pub struct Args {
    /// The reference: a logs folder, LOGS/SECTION, or the name of a section in --logs; @ID or @TAG=VALUE after it picks experiments
    a: PathBuf,
    /// The program to judge, named in the same way
    b: PathBuf,
    #[command(flatten)]
    failures: Failures,
    /// Exit with 1 if the overall verdict is `worse`, and with 2 if no verdict is possible
    #[arg(long)]
    fail_if_worse: bool,
    /// Let --fail-if-worse, which this implies, allow B to be so much worse
    #[arg(long, value_name = "PERCENT", value_parser = threshold, allow_negative_numbers = true)]
    threshold: Option<f64>,
    /// List the first N variables of each pair; of sweeps, N places of each kind
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Also draw the ratios, at the width of a paper's column
    #[arg(short, long, value_name = "FILE.svg")]
    output: Option<PathBuf>,
    /// Where to look for a section that is given by its name alone
    #[arg(long, value_name = "DIR", default_value = "logs")]
    logs: PathBuf,
    /// How to print the result
    #[arg(long, default_value = "table", ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

fn threshold(text: &str) -> Result<f64, &'static str> {
    percentage(text)
        .filter(|percent| (0.0..=1e6).contains(percent))
        .ok_or("a threshold is a percentage from 0 up, such as 25")
}

impl Args {
    pub fn execute(self) -> Result<Done> {
        if let Some(output) = &self.output {
            let is_svg = output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
            ensure!(is_svg, "-o writes a chart, so its name must end in .svg; redirect the output to keep the table");
        }
        let a = self.open(&self.a)?;
        let b = self.open(&self.b)?;
        let threshold = self.threshold.or(self.fail_if_worse.then_some(0.0));
        let comparison = Comparison::new((&a, &self.a), (&b, &self.b), &self.failures.asked(), threshold)?;
        let sweeps = Sweeps::new(&comparison, !self.failures.asked().is_empty())?;
        ensure!(
            sweeps.is_none() || self.output.is_none(),
            "-o draws ratios with their intervals, and sweeps have neither; leave it out, or see carolfi report"
        );
        match self.format {
            Format::Table => {
                let [a, b] = [&self.a, &self.b].map(|path| text::printable(&path.to_string_lossy()));
                let text = match &sweeps {
                    Some(sweeps) => sweeps::to_text(sweeps, self.top),
                    None => comparison::to_text(&comparison, self.top),
                };
                print_result(format_args!("A is {a}, and B is {b}.\n\n{text}\n"))?
            }
            Format::Json => {
                comparison.notes.iter().for_each(notice::note);
                let json = sweeps.as_ref().map_or_else(|| comparison::to_json(&comparison), sweeps::to_json);
                print_result(format_args!("{json:#}\n"))?
            }
        }
        if let Some(output) = &self.output {
            let svg = comparison::to_svg(&comparison, self.top)?;
            output_file::write(output, &svg, a.readers()?.and(b.readers()?))?;
            notice::info(format_args!("wrote {}", output.display()));
        }
        if sweeps.as_ref().map_or_else(|| comparison.fails_the_guard(), Sweeps::fails_the_guard) {
            return Ok(Done::Found);
        }
        if let Some(obstacle) = sweeps.as_ref().map_or_else(|| comparison.guards_obstacle(), Sweeps::guards_obstacle) {
            bail!("--fail-if-worse needs a verdict, and none is possible. {obstacle}");
        }
        Ok(Done::Clean)
    }

    /// A section is often named like its program, which may lie in the working directory.
    fn open(&self, name: &Path) -> Result<Results> {
        let is_bare_name = name.iter().count() == 1 && self.logs.is_dir();
        let as_section = || Results::open(&[self.logs.join(name)]);
        match name.metadata().or_else(|error| split_id(name).ok_or(error)?.0.metadata()) {
            Err(_) if is_bare_name => as_section(),
            Ok(file) if is_bare_name && file.is_file() => as_section().or_else(|_| Results::open(&[name.into()])),
            _ => Results::open(&[name.into()]),
        }
    }
}
