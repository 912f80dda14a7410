//! The options that several commands share.

use std::{
    ffi::OsString,
    fs,
    io::{self, Seek},
    os::fd::AsFd,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{
    builder::{PossibleValuesParser, RangedU64ValueParser},
    value_parser,
};

use crate::{
    campaign::{self, Length},
    config::{self, Overrides, Settings},
    notice,
    report::kind::Kind,
    sampling::GroupBy,
};

const MOST_ITERATIONS: u64 = 1_000_000_000;
const SMALLEST_MARGIN: f64 = 0.01;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Subject {
    /// The configuration file; each of its sections gets its own runs
    #[arg(short, long, value_name = "FILE")]
    pub conf: Option<PathBuf>,
    /// Instead of a file, the program and its arguments
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Size {
    /// The number of injections for each section
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u64).range(1..=MOST_ITERATIONS))]
    iter: Option<u64>,
    /// Instead of -i, as many as give this margin of error at 95% confidence: 385 for 5
    #[arg(long, value_name = "PERCENT", value_parser = margin)]
    margin: Option<f64>,
}

#[derive(clap::Args)]
pub struct Balancing {
    /// Spend runs evenly over these, and weight them so that totals keep their meaning; --margin then holds for each
    #[arg(long, value_name = "GROUPS", ignore_case = true)]
    pub balance: Option<GroupBy>,
}

#[derive(clap::Args)]
pub struct Options {
    /// Set a configuration key for every section; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// How faults are delivered [default: auto, which takes ptrace unless a section needs GDB]
    #[arg(long, value_parser = ["auto", "ptrace", "gdb"], ignore_case = true)]
    engine: Option<String>,
    /// The file that the program writes when it detects an error (detectFile)
    #[arg(short, long, value_name = "FILE")]
    detect_file: Option<String>,
    /// How many runs go side by side [default: what the cores and memory allow]
    #[arg(short, long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::from(1..=campaign::MAX_JOBS as u64))]
    pub jobs: Option<usize>,
}

#[derive(clap::Args)]
pub struct Storage {
    /// The seed of all random choices [default: random, printed and recorded]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Where the results go; summary-carolfi.log goes beside it
    #[arg(long, value_name = "DIR", default_value = "logs")]
    logs: PathBuf,
}

#[derive(clap::Args)]
pub struct Sources {
    /// Logs folders, single sections as LOGS/SECTION, or summary logs; CAROL-FI's too. PATH@opt=O2 selects by tag
    #[arg(value_name = "PATH", default_value = "logs")]
    pub paths: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct Failures {
    /// The failures that a ranking or a verdict counts; critical is the SDCs in criticalLines [default: all of them]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Kind::CHOICES.map(Kind::name)))]
    outcome: Vec<String>,
}

impl Failures {
    /// Empty if the option is not given.
    pub fn asked(&self) -> Vec<Kind> {
        let is_named = |failure: &Kind| self.outcome.iter().any(|name| name.eq_ignore_ascii_case(failure.name()));
        let is_among_others = |failure: &Kind| *failure == Kind::Critical && is_named(&Kind::SDC);
        Kind::CHOICES.into_iter().filter(|failure| is_named(failure) && !is_among_others(failure)).collect()
    }
}

/// Such as `5` or `5 %`.
pub fn percentage(text: &str) -> Option<f64> {
    text.trim().trim_end_matches('%').trim_end().parse().ok()
}

fn margin(text: &str) -> Result<f64, String> {
    percentage(text)
        .filter(|percent| (SMALLEST_MARGIN..=50.0).contains(percent))
        .ok_or_else(|| format!("a margin is a percentage from {SMALLEST_MARGIN} to 50, such as 5"))
}

impl Size {
    pub fn length(&self, stops_early: bool) -> Option<Length> {
        let by_margin = self.margin.map(if stops_early { Length::UntilMargin } else { Length::Margin });
        self.iter.map(Length::Runs).or(by_margin)
    }
}

impl Options {
    /// As `KEY=VALUE` pairs.
    pub fn overrides(&self) -> Vec<String> {
        let engine = self.engine.iter().map(|engine| format!("engine={engine}"));
        let detect_file = self.detect_file.iter().map(|file| format!("detectFile={file}"));
        self.set.iter().cloned().chain(engine).chain(detect_file).collect()
    }

    pub fn load(&self, conf: &Path) -> Result<Vec<Settings>> {
        Ok(with_warnings(config::load(conf, &Overrides { keys: self.overrides(), is_sweep: false })?))
    }
}

fn with_warnings(loaded: config::Loaded) -> Vec<Settings> {
    loaded.warnings.iter().for_each(notice::warning);
    loaded.sections
}

impl Subject {
    pub fn sections(&self, options: &Options, is_sweep: bool) -> Result<Vec<Settings>> {
        let overrides = Overrides { keys: options.overrides(), is_sweep };
        if let Some(conf) = &self.conf {
            return Ok(with_warnings(config::load(conf, &overrides)?));
        }
        let mut sections = with_warnings(config::for_program(&self.program, &overrides)?);
        let stdin = own_stdin();
        for launch in sections.iter_mut().filter_map(|settings| settings.launch.as_mut()) {
            launch.stdin = launch.stdin.take().or(stdin.clone());
        }
        Ok(sections)
    }
}

/// Our standard input, if it is a file that each run can open for itself.
fn own_stdin() -> Option<PathBuf> {
    let position = fs::File::from(io::stdin().as_fd().try_clone_to_owned().ok()?).stream_position().ok();
    fs::read_link("/proc/self/fd/0").ok().filter(|path| path.is_file() && position == Some(0))
}

impl Storage {
    pub fn logs(&self) -> Result<PathBuf> {
        let logs = path::absolute(&self.logs)?;
        if logs.file_name().is_some() {
            return Ok(logs);
        }
        logs.canonicalize().with_context(|| format!("cannot find the logs folder {}", self.logs.display()))
    }
}
