//! `carolfi fscheck`

use std::{io, path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use clap::{builder::PossibleValuesParser, value_parser};

use super::{
    progress::Progress,
    status::{Done, print_result},
};
use crate::{
    fscheck::{self, Baseline, Options, PJDFSTEST_GROUPS, Profile, Suite, Task, Verdict},
    seed,
    sys::interrupt,
};

const MOST_OPERATIONS: u64 = 1_000_000_000;
const LONGEST_LIMIT: u64 = 30 * 24 * 3600;

const EXAMPLES: &str = "\
Examples:
  carolfi fscheck /mnt/share
  carolfi fscheck /mnt/share --only probe
  carolfi fscheck /mnt/share --profile full --baseline /var/tmp --out share-results

Exits 1 if anything fails only on DIR, and 2 if a failure could not be compared or a step checked nothing.";

/// Check a mounted file system, and report what fails there but not on a baseline
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A writable folder on the file system to check; only scratch folders inside it are touched
    dir: PathBuf,
    /// The reference folder [default: the first of $TMPDIR, /tmp, /var/tmp and /dev/shm on another type of file system]
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// Run on DIR alone, and count every failure as a finding
    #[arg(long, conflicts_with = "baseline")]
    no_baseline: bool,
    /// How much to run
    #[arg(long, value_enum, ignore_case = true, default_value = "smoke")]
    profile: Profile,
    /// Run only these suites, separated by commas
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',', value_name = "SUITES")]
    only: Vec<Suite>,
    /// The results folder [default: stats/fscheck-DATE-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The seed of both sides [default: random, printed and recorded]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Operations in each fsx configuration [default: 10000; full: 100000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MOST_OPERATIONS))]
    fsx_ops: Option<u64>,
    /// Operations in each stress step, scaled down for the costly stressors [default: 4000; full: 40000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MOST_OPERATIONS))]
    stress_ops: Option<u64>,
    /// Run only these groups of pjdfstest, separated by commas
    #[arg(long, value_name = "GROUPS", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(PJDFSTEST_GROUPS))]
    pjdfstest_groups: Vec<String>,
    /// The time limit of each step on each side [default: 300; full: 3600]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=LONGEST_LIMIT))]
    timeout: Option<u64>,
    #[command(flatten)]
    _progress: Progress,
    /// Makes this process one of the children that touch the mount.
    #[arg(long, value_enum, hide = true)]
    internal_task: Option<Task>,
}

impl Args {
    pub fn execute(self) -> Result<Done> {
        if let Some(task) = self.internal_task {
            return fscheck::perform(task, &self.dir, &mut io::stdout()).map(|()| Done::Clean);
        }
        interrupt::catch()?;
        let summary = fscheck::run(&self.options())?;
        interrupt::check()?;
        print_result(summary.text() + "\n")?;
        match summary.verdict() {
            Verdict::Passed => Ok(Done::Clean),
            Verdict::Findings => Ok(Done::Found),
            Verdict::Inconclusive => bail!("no verdict: {}", summary.doubts().join(". Also, ")),
        }
    }

    fn options(self) -> Options {
        let profile = self.profile;
        let baseline = match self.baseline {
            Some(folder) => Baseline::Given(folder),
            None if self.no_baseline => Baseline::None,
            None => Baseline::Default,
        };
        Options {
            dir: self.dir,
            baseline,
            out: self.out,
            profile,
            only: self.only,
            seed: self.seed.unwrap_or_else(seed::random),
            fsx_ops: self.fsx_ops.unwrap_or(profile.pick(10_000, 100_000)),
            stress_ops: self.stress_ops.unwrap_or(profile.pick(4000, 40_000)),
            pjdfstest_groups: self.pjdfstest_groups.iter().map(|group| group.to_lowercase()).collect(),
            limit: Duration::from_secs(self.timeout.unwrap_or(profile.pick(300, 3600))),
        }
    }
}
