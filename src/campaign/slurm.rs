//! A campaign as a Slurm job array, one task for each shard.

use std::{
    env,
    ffi::OsString,
    fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::{Finished, Tally, piped, setup};
use crate::{
    child::Child,
    config::Settings,
    notice,
    store::{
        layout,
        read::{Experiment, Results},
        readers::Readers,
    },
    sys::tree::remove_tree,
};

const RELAY_EVERY: Duration = Duration::from_millis(100);

pub struct Array {
    pub campaign: String,
    pub shards: u32,
    pub logs: PathBuf,
    /// The options of `carolfi run` that all tasks share, but for the configuration file.
    pub options: Vec<String>,
}

pub(super) fn setup_folder(logs: &Path, campaign: &str) -> PathBuf {
    logs.join(layout::RECORDS).join(campaign).join("setup")
}

pub fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not UTF-8; rename it", path.display()))
}

impl Array {
    /// Users' words appear only in quotes, below the lines that Slurm reads.
    pub fn script(&self, conf: &Path) -> Result<String> {
        let Self { campaign, shards, .. } = self;
        let carolfi = env::current_exe()?;
        let directory = env::current_dir()?;
        let conf = format!("--conf={}", text(conf)?);
        let logs = format!("--logs={}", text(&self.logs)?);
        let words = [text(&carolfi)?, "run", &conf, &logs].into_iter().chain(self.options.iter().map(String::as_str));
        // A task finds out whether the program would have read it.
        let input = if piped::own_input()?.is_some() { " --lacks-input <<END\n\nEND" } else { "" };
        Ok(format!(
            "#!/bin/sh\n\
             #SBATCH --job-name=carolfi\n\
             #SBATCH --array=1-{shards}\n\
             #SBATCH --requeue\n\
             #SBATCH --open-mode=append\n\
             cd {} || exit 2\n\
             exec {} --campaign={campaign} --shard=\"$SLURM_ARRAY_TASK_ID/{shards}\" --resume{input}\n",
            shell_words::quote(text(&directory)?),
            shell_words::join(words),
        ))
    }

    /// Runs `setupScript` here, where its errors are seen at once, and stores the batch script. Tasks may start days
    /// later, so they read a copy of the configuration.
    pub fn prepare(&self, conf: &Path, sections: &[Settings]) -> Result<PathBuf> {
        let folder = self.logs.join(layout::RECORDS).join(&self.campaign);
        let copy = folder.join("campaign.conf");
        let path = folder.join("job.sh");
        let store = || -> Result<()> {
            setup::open_shared(sections, &setup_folder(&self.logs, &self.campaign), true)?;
            let script = self.script(&copy)?;
            let write = || {
                fs::create_dir_all(&folder)?;
                let readers = Readers::of(conf);
                readers.create(&copy)?.write_all(&fs::read(conf)?)?;
                readers.create(&path)?.write_all(script.as_bytes())
            };
            write().with_context(|| format!("cannot write in {}; choose another folder with --logs", folder.display()))
        };
        store().inspect_err(|_| drop(remove_tree(&folder)))?;
        Ok(path)
    }

    /// Fails unless every run is on record.
    pub fn results(&self) -> Result<Finished> {
        let mut results = Results::open(&[self.logs.join(layout::RECORDS)])?;
        results.sources.retain(|source| source.header.campaign == self.campaign);
        let header = results.sources.first().context("no task has stored anything")?.header.clone();
        let mut tallies: Vec<_> = header.sections.iter().map(|_| Tally::default()).collect();
        let survey = results.each(|run, _| {
            let section = header.sections.iter().position(|stored| stored.settings.section == run.record.section);
            section.filter(|_| run.counts()).into_iter().for_each(|section| tallies[section].add(&run.record));
            Ok(())
        })?;
        survey.notes.iter().chain(&survey.warnings()).for_each(notice::note);
        let is_uniform = survey.experiments.len() == header.sections.len();
        ensure!(is_uniform, "the tasks ran unlike programs or inputs; `carolfi stats` gives the rates of each");
        ensure!(tallies.iter().all(|tally| tally.runs() >= header.iterations), "the campaign is incomplete");
        let checked = survey.experiments.iter().map(Experiment::checked).collect();
        Ok(Finished { header, tallies, checked })
    }
}

pub fn find_sbatch() -> Result<PathBuf> {
    which::which("sbatch").ok().context(
        "sbatch is not in PATH; submit from a machine of the Slurm cluster, or start the shards yourself with \
         `carolfi run --shard K/N`",
    )
}

/// What `sbatch` says on standard error comes as notices.
pub fn submit(sbatch: &Path, script: &Path, options: &[OsString], wait: bool) -> Result<ExitStatus> {
    let (reader, writer) = io::pipe()?;
    fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    let mut command = Command::new(sbatch);
    command.args(wait.then_some("--wait")).args(options).arg(script).stdin(Stdio::null()).stderr(writer);
    let mut child = Child::spawn(&mut command)?;
    let mut said = Vec::new();
    loop {
        let ended = child.wait(Some(RELAY_EVERY)).transpose();
        // It fails when nothing more has come.
        let _ = (&reader).read_to_end(&mut said);
        let whole_lines = said.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let rest = said.split_off(if ended.is_some() { said.len() } else { whole_lines });
        String::from_utf8_lossy(&said).lines().for_each(notice::info);
        if let Some(status) = ended {
            return status;
        }
        said = rest;
    }
}
