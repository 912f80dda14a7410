//! What to run, where, and how much of it.

use std::{fmt, path::PathBuf, time::Duration};

use clap::ValueEnum;
use serde::Serialize;

pub struct Options {
    pub dir: PathBuf,
    pub baseline: Baseline,
    pub out: Option<PathBuf>,
    pub profile: Profile,
    /// Empty means every suite.
    pub only: Vec<Suite>,
    pub seed: u64,
    pub fsx_ops: u64,
    pub stress_ops: u64,
    /// Empty means every group.
    pub pjdfstest_groups: Vec<String>,
    /// For each step on each side.
    pub limit: Duration,
}

pub enum Baseline {
    None,
    /// The first temporary folder that can show DIR's faults.
    Default,
    Given(PathBuf),
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// Every suite, briefly
    Smoke,
    /// More configurations, workers and operations
    Full,
}

impl Profile {
    pub fn pick<T>(self, smoke: T, full: T) -> T {
        if self == Self::Smoke { smoke } else { full }
    }
}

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
