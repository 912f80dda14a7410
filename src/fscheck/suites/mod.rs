//! The steps of a run: how to start each suite, and how to read what it wrote.

mod fsstress;
mod fsx;
pub mod pjdfstest;
mod reading;
mod stress_ng;

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{self, Path},
    process::{Command, ExitStatus},
};

use anyhow::Result;
use clap::ValueEnum;

pub use self::reading::Reading;
use super::{Options, Suite, Task, check::Check, probe};
use crate::child;

/// The program that the suite needs, and how to get it.
fn program_of(suite: Suite) -> Option<(&'static str, &'static str)> {
    Some(match suite {
        Suite::Probe => return None,
        Suite::Pjdfstest => ("pjdfstest", "apt install libacl1-dev && cargo install pjdfstest --version 0.2.2"),
        Suite::Fsx => ("fsx", "cargo install fsx --version 0.3.2"),
        Suite::StressNg => ("stress-ng", "apt install stress-ng"),
        Suite::Fsstress => ("fsstress", "run make in a checkout of xfstests, and put its ltp/fsstress on PATH"),
        Suite::Git => ("git", "apt install git"),
        Suite::Sqlite => ("sqlite3", "apt install sqlite3"),
        Suite::Tar => ("tar", "apt install tar"),
    })
}

pub struct Step {
    pub name: String,
    pub suite: Suite,
    runner: Runner,
}

enum Runner {
    Probe,
    Pjdfstest(pjdfstest::Selection),
    Fsx(&'static fsx::Configuration),
    StressNg(&'static stress_ng::Stressor),
    Fsstress,
    /// A script that gets the program, the seed and a size.
    Workload(&'static str),
}

pub fn plan(options: &Options) -> Vec<Step> {
    let whole = |suite: Suite, runner| vec![Step { name: suite.to_string(), suite, runner }];
    let part = |suite, name, runner| Step { name: format!("{suite}-{name}"), suite, runner };
    let wanted = Suite::value_variants().iter().filter(|suite| options.only.is_empty() || options.only.contains(suite));
    let steps = wanted.flat_map(|&suite| match suite {
        Suite::Probe => whole(suite, Runner::Probe),
        Suite::Pjdfstest => {
            let step =
                |(name, selection): (&str, _)| Step { name: name.into(), suite, runner: Runner::Pjdfstest(selection) };
            pjdfstest::selections(options).into_iter().map(step).collect()
        }
        Suite::Fsx => fsx::chosen(options.profile).iter().map(|one| part(suite, one.name, Runner::Fsx(one))).collect(),
        Suite::StressNg => {
            stress_ng::chosen(options.profile).iter().map(|one| part(suite, one.name, Runner::StressNg(one))).collect()
        }
        Suite::Fsstress => whole(suite, Runner::Fsstress),
        Suite::Git => whole(suite, Runner::Workload(include_str!("../workloads/git.sh"))),
        Suite::Sqlite => whole(suite, Runner::Workload(include_str!("../workloads/sqlite.sh"))),
        Suite::Tar => whole(suite, Runner::Workload(include_str!("../workloads/tar.sh"))),
    });
    steps.collect()
}

impl Step {
    /// A step that repeats some checks, if their failure may be chance. pjdfstest compares clock readings; in the
    /// other suites a failure that comes and goes is a race in the file system, and counts.
    pub fn again(&self, round: u32, checks: Vec<String>) -> Option<Self> {
        let Runner::Pjdfstest(selection) = &self.runner else { return None };
        let name = format!("{}-again-{round}", self.name);
        (!checks.is_empty()).then(|| Self {
            name,
            suite: self.suite,
            runner: Runner::Pjdfstest(selection.only(checks)),
        })
    }

    /// The command to run inside the scratch folder, or what is missing for it. The step's own files go outside the
    /// mount, under names that begin with `stem`.
    pub fn command(&self, stem: &Path, options: &Options) -> Result<Result<Command, String>> {
        let Some((name, remedy)) = program_of(self.suite) else { return Task::Probe.command(Path::new(".")).map(Ok) };
        let Ok(program) = which::which(name) else { return Ok(Err(format!("{name} is not installed: {remedy}"))) };
        let program = path::absolute(program)?;
        let mut command = Command::new(&program);
        match &self.runner {
            Runner::Probe => {}
            Runner::Pjdfstest(selection) => {
                let Some(users) = pjdfstest::spare_users() else { return Ok(Err(pjdfstest::NO_USERS.to_owned())) };
                selection.prepare(&mut command, stem, options, &users)?;
            }
            Runner::Fsx(configuration) => configuration.prepare(&mut command, stem, options)?,
            Runner::StressNg(stressor) => stressor.prepare(&mut command, stem, options),
            Runner::Fsstress => fsstress::prepare(&mut command, options),
            Runner::Workload(script) => {
                command = child::shell(script);
                command.arg(&self.name).arg(program);
                command.args([options.seed % 1_000_000, options.profile.pick(5, 100)].map(|n| n.to_string()));
            }
        }
        Ok(Ok(command))
    }

    /// `status` is `None` after the time limit; what was checked until then still counts.
    pub fn read(&self, log: &Path, status: Option<ExitStatus>, options: &Options) -> Result<Reading> {
        let lines = BufReader::new(File::open(log)?).split(b'\n').map_while(Result::ok);
        let lines = lines.map(|line| String::from_utf8_lossy(&line).into_owned());
        let mut reading = match (&self.runner, status) {
            (Runner::Probe, _) => read_probe(lines),
            (Runner::Pjdfstest(selection), _) => selection.narrow(pjdfstest::read(lines), options),
            (_, None) => Reading::default(),
            (Runner::Fsstress, _) => fsstress::read(lines, fsstress::planned(options)),
            (Runner::Fsx(_), Some(status)) => fsx::read(lines, status).into(),
            (Runner::StressNg(stressor), Some(status)) => stressor.read(lines, log, status, options).into(),
            (Runner::Workload(_), Some(status)) if status.success() => Check::passed("workload").into(),
            (Runner::Workload(_), Some(status)) => Check::failed("workload", last_lines(log, status)?).into(),
        };
        if let (Some(why), Some(status)) = (&mut reading.cut_short, status) {
            *why = format!("{why}; {}", last_lines(log, status)?);
        }
        Ok(reading)
    }
}

fn read_probe(lines: impl Iterator<Item = String>) -> Reading {
    let checks: Vec<Check> = lines.filter_map(|line| serde_json::from_str(&line).ok()).collect();
    let cut_short = (checks.len() < probe::COUNT).then(|| format!("stopped after {} checks", checks.len()));
    Reading { checks, cut_short }
}

fn last_lines(log: &Path, status: ExitStatus) -> Result<String> {
    let end = child::tail(&mut File::open(log)?, 4096)?;
    let lines: Vec<_> = end.lines().collect();
    Ok(format!("{} ({status})", lines[lines.len().saturating_sub(2)..].join("; ")))
}

#[cfg(test)]
mod tests;
