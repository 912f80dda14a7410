//! `carolfi run`, and the options that `check` and `submit` share with it.

use std::{
    ffi::OsString,
    fs,
    io::{self, Write},
    os::unix::fs::FileTypeExt,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{ArgGroup, builder::RangedU64ValueParser, value_parser};

use super::Done;
use crate::{
    campaign::{self, Finished, Request, Tally},
    config::{self, Settings},
    outcome::Outcome,
    report::closing_table,
    stats,
    store::record::Shard,
    sys::interrupt,
    terminal::{self, printable},
};

const MOST_ITERATIONS: u64 = 1_000_000_000;
const SMALLEST_MARGIN: f64 = 0.01;

/// Inject faults into a program, one a run, and record what each causes
#[derive(clap::Args)]
#[command(override_usage = USAGE)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("length").args(["iter", "margin", "resume"]).multiple(true).required(true))]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    size: Size,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    storage: Storage,
    /// Continue the matching campaign in the logs folder; a larger -i extends it
    #[arg(long)]
    resume: bool,
    /// Run only part K of N; give every part the same --seed
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// The id that `submit` gives all of its tasks
    #[arg(long, hide = true)]
    campaign: Option<uuid::Uuid>,
}

const USAGE: &str = "\
carolfi run [OPTIONS] -i <N> -c <FILE>
       carolfi run [OPTIONS] -i <N> -- <PROGRAM> [ARGUMENT]...";

const EXAMPLES: &str = "\
Examples:
  carolfi run -i 400 -- ./solver input.dat
  carolfi run --margin 5 --set faultSite=register -- sort < words.txt
  carolfi run -c solver.conf -i 10000 --resume";

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Subject {
    /// The configuration file; each of its sections gets its own runs
    #[arg(short, long, value_name = "FILE")]
    conf: Option<PathBuf>,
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

fn margin(text: &str) -> Result<f64, String> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse().ok();
    percent
        .filter(|percent| (SMALLEST_MARGIN..=50.0).contains(percent))
        .ok_or_else(|| format!("a margin is a percentage from {SMALLEST_MARGIN} to 50, such as 5"))
}

impl Size {
    pub fn iterations(&self) -> Option<u64> {
        self.iter.or(self.margin.map(stats::runs_for_margin))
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
        Ok(with_warnings(config::load(conf, &self.overrides())?))
    }
}

fn with_warnings(loaded: config::Loaded) -> Vec<Settings> {
    loaded.warnings.iter().for_each(|warning| terminal::notice(format_args!("warning: {warning}")));
    loaded.sections
}

impl Subject {
    pub fn sections(&self, options: &Options) -> Result<Vec<Settings>> {
        if let Some(conf) = &self.conf {
            return options.load(conf);
        }
        let mut sections = with_warnings(config::for_program(&self.program, &options.overrides())?);
        let stdin = own_stdin();
        for launch in sections.iter_mut().filter_map(|settings| settings.launch.as_mut()) {
            launch.stdin = launch.stdin.take().or(stdin.clone());
        }
        Ok(sections)
    }
}

/// Our standard input, if it is a file that each run can open for itself.
fn own_stdin() -> Option<PathBuf> {
    const LINK: &str = "/proc/self/fd/0";
    let kind = fs::metadata(LINK).ok()?.file_type();
    let path = fs::read_link(LINK).ok().filter(|path| kind.is_file() && path.is_file());
    if path.is_none() && (kind.is_file() || kind.is_fifo()) {
        terminal::notice("standard input can be read only once, so runs get none; to give them some, use `< FILE`");
    }
    path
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

impl Args {
    pub fn execute(self) -> Result<Done> {
        let request = Request {
            sections: self.subject.sections(&self.options)?,
            iterations: self.size.iterations(),
            seed: self.storage.seed,
            jobs: self.options.jobs,
            logs: self.storage.logs()?,
            shard: self.shard.unwrap_or_default(),
            resume: self.resume,
            campaign: self.campaign.map(|id| id.to_string()),
        };
        interrupt::catch()?;
        conclude(&campaign::run(&request)?)
    }
}

pub fn conclude(Finished { header, tallies }: &Finished) -> Result<Done> {
    let sections = || header.sections.iter().map(|stored| &stored.settings).zip(tallies);
    for (settings, tally) in sections() {
        if let Some(reason) = tally.commonest_failure() {
            let (section, failed, runs) = (&settings.section, tally.count(Outcome::Failed), tally.runs());
            terminal::notice(format_args!("{section}: {failed} of {runs} runs failed, mostly: {}", printable(reason)));
        }
    }
    let counts: Vec<_> = sections().map(|(settings, tally)| (settings.section.clone(), tally.counts)).collect();
    let audited = sections().filter(|(settings, _)| settings.shortcuts == config::Shortcuts::Audit);
    let audits: String = audited.map(|(settings, tally)| audit(&settings.section, tally)).collect();
    let written = writeln!(io::stdout(), "{}{audits}", closing_table(&counts));
    if tallies.iter().any(|tally| !tally.disagreements.is_empty()) {
        return Ok(Done::Found);
    }
    written?;
    Ok(Done::Clean)
}

fn audit(section: &str, Tally { audited, disagreements, .. }: &Tally) -> String {
    let name = |shortcut| serde_json::json!(shortcut).as_str().unwrap_or_default().to_owned();
    let kinds: Vec<_> = audited.iter().map(|(shortcut, count)| format!("{count} {}", name(*shortcut))).collect();
    let kinds = if kinds.is_empty() { String::new() } else { format!(" ({})", kinds.join(", ")) };
    let (total, wrong) = (audited.values().sum::<u64>(), disagreements.len());
    let mut text = format!("\n{section}: audited {total} early verdicts{kinds}, disagreements: {wrong}");
    for run in disagreements {
        let (shortcut, said) =
            (run.audit_shortcut.map(name).unwrap_or_default(), run.audit_outcome.map_or("", Outcome::name));
        let hit = printable(run.expression.as_deref().or(run.register.as_deref()).unwrap_or("memory"));
        text +=
            &format!("\n  run {} ({hit}): {shortcut} said {said}, the whole run gave {}", run.id, run.outcome.name());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        engine::Trial,
        outcome::{Shortcut, Verdict},
        store::{
            record::{Header, Section},
            write::record_of,
        },
    };

    #[test]
    fn an_audit_names_each_disagreement_and_counts_as_a_finding() {
        let header = Header { campaign: "0123abcd-".into(), sections: vec![Section::default()], ..Header::default() };
        let mut tally = Tally::default();
        for (iteration, outcome) in [(1, Outcome::Masked), (2, Outcome::Sdc)] {
            let audited = Some((Shortcut::NeverRead, Outcome::Masked));
            tally.add(&record_of(&header, 0, &Trial { audited, ..Trial::new(iteration, Verdict::new(outcome)) }));
        }
        assert_eq!(
            audit("lud", &tally),
            "\nlud: audited 2 early verdicts (2 never-read), disagreements: 1\
             \n  run 0123abcd-1-2 (memory): never-read said masked, the whole run gave sdc"
        );
        assert!(matches!(conclude(&Finished { header, tallies: vec![tally] }), Ok(Done::Found)));
    }
}
