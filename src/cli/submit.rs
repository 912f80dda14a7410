//! `carolfi submit`

use std::{
    ffi::OsString,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, value_parser};

use super::{
    closing::conclude,
    options::{Balancing, Options, Size, Storage},
    progress::Progress,
    status::Done,
};
use crate::{
    campaign::{
        self,
        slurm::{self, Array},
    },
    child,
    notice::{self, Notice},
    seed,
    sys::interrupt,
};

/// Run a campaign as a Slurm job array
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("length").args(["iter", "margin"]).required(true))]
pub struct Args {
    /// The configuration file
    #[arg(short, long, value_name = "FILE")]
    conf: PathBuf,
    #[command(flatten)]
    size: Size,
    #[command(flatten)]
    balancing: Balancing,
    /// The number of tasks in the array
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..))]
    shards: u32,
    /// Wait for all tasks, and show the results
    #[arg(long)]
    wait: bool,
    /// Print the batch script, and do nothing else
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    _progress: Progress,
    /// Options for sbatch, such as a partition, a time limit and CPUs for each task
    #[arg(last = true, value_name = "SBATCH OPTIONS")]
    sbatch: Vec<OsString>,
}

const EXAMPLES: &str = "\
Example:
  carolfi submit -c solver.conf -i 100000 --shards 50 -- --cpus-per-task=8 --time=4:00:00";

impl Args {
    pub fn execute(self) -> Result<Done> {
        let sections = self.options.load(&self.conf)?;
        let length = self.size.length(false).context("give -i or --margin")?;
        let iterations = length.runs();
        ensure!(
            u64::from(self.shards) <= iterations,
            "{iterations} runs cannot fill {} shards; ask for fewer",
            self.shards
        );
        let balance = self.balancing.balance;
        campaign::check_balance(balance, &sections)?;
        // Even one task gets only a number of runs.
        campaign::check_margin(balance.and(length.runs_for_margin()).is_some(), self.shards.max(2))?;
        let seed = self.storage.seed.unwrap_or_else(seed::random);
        let mut options = vec![format!("--iter={iterations}"), format!("--seed={seed}")];
        options.extend(balance.map(|by| format!("--balance={}", by.name())));
        options.extend(self.options.jobs.map(|jobs| format!("--jobs={jobs}")));
        options.extend(self.options.overrides().iter().map(|pair| format!("--set={pair}")));
        let campaign = uuid::Uuid::new_v4().to_string();
        let array = Array { campaign, shards: self.shards, logs: self.storage.logs()?, options };
        if self.dry_run {
            let options = shell_words::join(self.sbatch.iter().map(|word| word.to_string_lossy()));
            notice::info(format_args!("would submit this script with: sbatch {options}"));
            write!(io::stdout(), "{}", array.script(&self.conf)?)?;
            return Ok(Done::Clean);
        }

        let sbatch = slurm::find_sbatch()?;
        interrupt::catch()?;
        let script = array.prepare(&self.conf, &sections)?;
        let logs = array.logs.display().to_string();
        notice::send(&Notice::CampaignStarted { campaign: &array.campaign, seed, shard: None, logs });
        let status = slurm::submit(&sbatch, &script, &self.sbatch, self.wait).inspect_err(|_| {
            notice::info("tasks that were submitted go on; squeue shows them, and scancel stops them");
        })?;
        let failure = || {
            format!(
                "sbatch or a task failed ({status}); tasks write their errors to slurm-*.out, and `sbatch {}` runs \
                 what is missing",
                child::quoted(&script)
            )
        };
        if self.wait {
            // A task's status does not tell a failed audit from a failed sbatch, and its records do.
            return conclude(&array.results().with_context(failure)?);
        }
        ensure!(status.success(), failure());
        Ok(Done::Clean)
    }
}
