//! The steps of a run: how to start each suite, and how to read what it wrote.

mod fsstress;
mod fsx;
pub mod pjdfstest;
mod stress_ng;

use std::{
    fmt,
    fs::File,
    io::{BufRead, BufReader},
    path::{self, Path},
    process::{Command, ExitStatus},
};

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;

use super::{Options, Task, check::Check, probe};
use crate::child;

/// The scratch folder, as a suite sees it. The name is the same on both sides, short enough for a socket's address,
/// free of odd characters, and open to the other users that pjdfstest acts as, whatever the folders above allow.
const SCRATCH: &str = "/proc/self/cwd";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Suite {
    Probe,
    Pjdfstest,
    Fsx,
    StressNg,
    Fsstress,
    Git,
    Sqlite,
    Tar,
}

impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Suite {
    /// The program that the suite needs, and how to get it.
    fn program(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Self::Probe => return None,
            Self::Pjdfstest => ("pjdfstest", "apt install libacl1-dev && cargo install pjdfstest --version 0.2.2"),
            Self::Fsx => ("fsx", "cargo install fsx --version 0.3.2"),
            Self::StressNg => ("stress-ng", "apt install stress-ng"),
            Self::Fsstress => ("fsstress", "run make in a checkout of xfstests, and put its ltp/fsstress on PATH"),
            Self::Git => ("git", "apt install git"),
            Self::Sqlite => ("sqlite3", "apt install sqlite3"),
            Self::Tar => ("tar", "apt install tar"),
        })
    }
}

pub struct Step {
    pub name: String,
    pub suite: Suite,
    job: Job,
}

enum Job {
    Probe,
    Pjdfstest(pjdfstest::Selection),
    Fsx(&'static fsx::Configuration),
    StressNg(&'static stress_ng::Stressor),
    Fsstress,
    /// A script that gets the program, the seed and a size.
    Workload(&'static str),
}

/// What a suite's output says.
#[derive(Debug, Default)]
pub struct Reading {
    pub checks: Vec<Check>,
    /// Why the checks are not all there.
    pub cut_short: Option<String>,
}

pub fn plan(options: &Options) -> Vec<Step> {
    let whole = |suite: Suite, job| vec![Step { name: suite.to_string(), suite, job }];
    let part = |suite, name, job| Step { name: format!("{suite}-{name}"), suite, job };
    let wanted = Suite::value_variants().iter().filter(|suite| options.only.is_empty() || options.only.contains(suite));
    let steps = wanted.flat_map(|&suite| match suite {
        Suite::Probe => whole(suite, Job::Probe),
        Suite::Pjdfstest => pjdfstest::steps(options),
        Suite::Fsx => fsx::chosen(options.profile).iter().map(|one| part(suite, one.name, Job::Fsx(one))).collect(),
        Suite::StressNg => {
            stress_ng::chosen(options.profile).iter().map(|one| part(suite, one.name, Job::StressNg(one))).collect()
        }
        Suite::Fsstress => whole(suite, Job::Fsstress),
        Suite::Git => whole(suite, Job::Workload(include_str!("../workloads/git.sh"))),
        Suite::Sqlite => whole(suite, Job::Workload(include_str!("../workloads/sqlite.sh"))),
        Suite::Tar => whole(suite, Job::Workload(include_str!("../workloads/tar.sh"))),
    });
    steps.collect()
}

impl Step {
    /// A step that repeats some checks, if their failure may be chance. pjdfstest compares clock readings; in the
    /// other suites a failure that comes and goes is a race in the file system, and counts.
    pub fn again(&self, round: u32, checks: Vec<String>) -> Option<Self> {
        let Job::Pjdfstest(selection) = &self.job else { return None };
        let name = format!("{}-again-{round}", self.name);
        (!checks.is_empty()).then(|| Self { name, suite: self.suite, job: Job::Pjdfstest(selection.only(checks)) })
    }

    /// The command to run inside the scratch folder, or what is missing for it. The step's own files go outside the
    /// mount, under names that begin with `stem`.
    pub fn command(&self, stem: &Path, options: &Options) -> Result<Result<Command, String>> {
        let Some((name, remedy)) = self.suite.program() else { return Task::Probe.command(Path::new(".")).map(Ok) };
        let Ok(program) = which::which(name) else { return Ok(Err(format!("{name} is not installed: {remedy}"))) };
        let program = path::absolute(program)?;
        let mut command = Command::new(&program);
        match &self.job {
            Job::Probe => {}
            Job::Pjdfstest(selection) => {
                let Some(users) = pjdfstest::spare_users() else { return Ok(Err(pjdfstest::NO_USERS.to_owned())) };
                selection.prepare(&mut command, stem, options, &users)?;
            }
            Job::Fsx(configuration) => configuration.prepare(&mut command, stem, options)?,
            Job::StressNg(stressor) => stressor.prepare(&mut command, stem, options),
            Job::Fsstress => fsstress::prepare(&mut command, options),
            Job::Workload(script) => {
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
        let mut reading = match (&self.job, status) {
            (Job::Probe, _) => read_probe(lines),
            (Job::Pjdfstest(selection), _) => selection.narrow(pjdfstest::read(lines), options),
            (_, None) => Reading::default(),
            (Job::Fsstress, _) => fsstress::read(lines, fsstress::planned(options)),
            (Job::Fsx(_), Some(status)) => fsx::read(lines, status).into(),
            (Job::StressNg(stressor), Some(status)) => stressor.read(lines, log, status, options).into(),
            (Job::Workload(_), Some(status)) if status.success() => Check::passed("workload").into(),
            (Job::Workload(_), Some(status)) => Check::failed("workload", last_words(log, status)?).into(),
        };
        if let (Some(why), Some(status)) = (&mut reading.cut_short, status) {
            *why = format!("{why}; {}", last_words(log, status)?);
        }
        Ok(reading)
    }
}

impl From<Check> for Reading {
    fn from(check: Check) -> Self {
        Self { checks: vec![check], cut_short: None }
    }
}

fn read_probe(lines: impl Iterator<Item = String>) -> Reading {
    let checks: Vec<Check> = lines.filter_map(|line| serde_json::from_str(&line).ok()).collect();
    let cut_short = (checks.len() < probe::COUNT).then(|| format!("stopped after {} checks", checks.len()));
    Reading { checks, cut_short }
}

fn last_words(log: &Path, status: ExitStatus) -> Result<String> {
    let end = child::tail(&mut File::open(log)?, 4096)?;
    let lines: Vec<_> = end.lines().collect();
    Ok(format!("{} ({status})", lines[lines.len().saturating_sub(2)..].join("; ")))
}

#[cfg(test)]
mod tests;
