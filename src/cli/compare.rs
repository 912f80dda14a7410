//! `carolfi compare`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{
    options::Failures,
    status::{Done, print_result},
};
use crate::{
    notice,
    report::comparison::{Comparison, Verdict},
    store::read::{Results, split_id},
    text,
};

/// Say whether B is more reliable than A, allowing for its run time and size
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  carolfi compare logs/plain logs/hardened --outcome sdc
  carolfi compare before/logs after/logs --fail-if-worse")]
pub struct Args {
    /// The reference: a logs folder, LOGS/SECTION, or the name of a section in --logs; @ID after it picks an experiment
    a: PathBuf,
    /// The program to judge, named in the same way
    b: PathBuf,
    #[command(flatten)]
    failures: Failures,
    /// Exit with 1 if the overall verdict is `worse`, and with 2 if no verdict is possible
    #[arg(long)]
    fail_if_worse: bool,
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

impl Args {
    pub fn execute(self) -> Result<Done> {
        let a = self.open(&self.a)?;
        let b = self.open(&self.b)?;
        let comparison = Comparison::new((&a, &self.a), (&b, &self.b), &self.failures.asked())?;
        match self.format {
            Format::Table => {
                let [a, b] = [&self.a, &self.b].map(|path| text::printable(&path.to_string_lossy()));
                print_result(format_args!("A is {a}, and B is {b}.\n\n{}\n", comparison.to_text()))?
            }
            Format::Json => {
                comparison.notes().iter().for_each(notice::note);
                print_result(format_args!("{:#}\n", comparison.to_json()))?
            }
        }
        if self.fail_if_worse && comparison.verdict() == Verdict::Worse {
            return Ok(Done::Found);
        }
        if let Some(obstacle) = comparison.obstacle().filter(|_| self.fail_if_worse) {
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
