//! What a campaign set out to do, and what its baselines showed.

use std::{collections::BTreeMap, path::PathBuf};

use super::shard::Shard;
use crate::{
    config::{Output, Settings},
    doubt::Doubt,
    outcome::{Death, FailedExit},
    sampling::Balance,
    trial::Distrusted,
};

/// Raised only by a change that older readers would misread.
pub const FORMAT: u32 = 2;

/// What one shard of a campaign set out to do. A campaign that is not split is shard 1/1.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Header {
    /// The one that it was read from.
    pub format: u32,
    /// A UUID, the same in all shards.
    pub campaign: String,
    pub seed: u64,
    /// Planned for each section, over all shards. In a sweep each has its own number, and this is the largest.
    pub iterations: u64,
    pub shard: Shard,
    pub started: Start,
    pub resumed: Vec<Start>,
    pub sections: Vec<Section>,
}

/// When, where and by what a campaign was started or resumed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Start {
    /// RFC 3339, in local time.
    pub time: String,
    /// Of carolfi.
    pub version: String,
    pub host: Host,
    /// Format 1 did not store it.
    pub inherited: Option<Inherited>,
}

/// What the runs of one start got from their surroundings, as far as it decides their addresses.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Inherited {
    /// The environment, in its order.
    pub variables: Vec<Variable>,
    /// The hash of each of the sections' system libraries.
    pub libraries: BTreeMap<PathBuf, String>,
    /// The length of the loader's cache, if there was one.
    pub library_cache_bytes: Option<u64>,
    /// `None` is no limit.
    pub stack_limit: Option<u64>,
    /// The block size of the file system that held the private files.
    pub private_block_bytes: u64,
    /// The size of the vDSO and its data, which lie above the libraries.
    pub kernel_mapping_bytes: u64,
    /// Those by which the C library picks its routines.
    pub cpu_features: Vec<String>,
    /// Where the logs folder was. Logs that are still there have not moved with a study.
    pub logs: PathBuf,
    /// The configuration file, and its hash.
    pub configuration: BTreeMap<PathBuf, String>,
}

/// One entry of an environment.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Variable {
    /// Of `NAME=VALUE`.
    pub bytes: usize,
    /// Only if the program may act on it.
    pub name: Option<String>,
    /// Only if it is known to be no secret.
    pub value: Option<String>,
}

/// What undisturbed runs need beside their programs and inputs.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Needs {
    /// The system's libraries, its loader and its locale files.
    pub libraries: Vec<PathBuf>,
    /// The entries of the loader's cache that lead to a library of theirs, in its order.
    pub cached_libraries: Vec<CachedLibrary>,
    /// Outside the system's folders: the links that they follow, each with its target.
    pub links: BTreeMap<PathBuf, String>,
    /// The same for the folders that they list, look at or write in.
    pub folders: Vec<PathBuf>,
    /// The same for the files that they look at, and do not read.
    pub unread: Vec<PathBuf>,
    /// The block sizes of their files, where those are not 4096.
    pub block_bytes: BTreeMap<PathBuf, u64>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CachedLibrary {
    pub name: String,
    pub path: PathBuf,
    /// The loader's code for its architecture.
    pub flags: u32,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Host {
    pub name: String,
    /// Such as `Linux 6.1.0 x86_64`.
    pub system: String,
    pub cpu: String,
    /// The cores and memory that carolfi was allowed to use.
    pub cores: usize,
    pub memory_bytes: u64,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Section {
    pub settings: Settings,
    /// `ptrace` or `gdb`.
    pub engine: String,
    /// `None` for a program that is not on this machine.
    pub program_sha256: Option<String>,
    /// The hash of each executable and library that can take a fault. Format 1 did not store them.
    pub programs: BTreeMap<PathBuf, String>,
    /// The hash of each other file that undisturbed runs read, but for the system's own.
    pub inputs: BTreeMap<PathBuf, String>,
    /// A short hash of each inherited variable that those files name, or the length of what may be a secret. Format 1
    /// did not store them.
    pub environment: Option<BTreeMap<String, String>>,
    /// Format 1 did not store them.
    pub needs: Option<Needs>,
    /// What is judged. Empty with `compare = none`.
    pub golds: Vec<GoldFile>,
    /// That of the first of those.
    pub gold_sha256: String,
    pub stdin_sha256: Option<String>,
    pub baseline: Baseline,
    pub sweep: Option<Sweep>,
    pub early_stop: Option<EarlyStop>,
    /// With `--balance`: this shard's pilot.
    pub balance: Option<Balance>,
    /// Of controls among the faulty runs. Format 1 did not store them.
    pub timings: Vec<Timing>,
    /// Seconds of an undisturbed run, clipped to the baseline's length.
    pub window_start: f64,
    pub window_end: f64,
    /// A run that lasted this many seconds was a hang.
    pub deadline: f64,
    pub jobs: usize,
    /// How runs' files were kept apart.
    pub isolation: String,
    /// The shortcuts in use, and why.
    pub notes: Vec<String>,
    /// What weakens the results.
    pub doubts: Vec<Doubt>,
    /// This shard's iterations up to this one are a fair sample, and a run without a fault went right after them. Later
    /// ones may be on record, but lean to early faults and are unconfirmed. Format 1 did not store it.
    pub counted_until: Option<u64>,
    /// What was wrong with a control or a shortcut, until the runs that this put in doubt are set aside and repeated.
    pub failed_control: Option<String>,
    /// These shortcuts have failed a check, so no run that counts was made with them.
    pub checkpoints_failed: bool,
    pub early_verdicts_failed: bool,
    pub checks: Checks,
}

/// What a sweep has listed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sweep {
    /// Over all shards.
    pub runs: u64,
    /// How many of the chosen functions' instructions an undisturbed run executes.
    pub instructions: u64,
    /// Of the list, so that an iteration means one fault in all shards and resumes.
    pub digest: String,
    /// The other functions that those instructions lead to.
    pub unswept_callees: Vec<String>,
}

/// How far a section has come under `--stop-early`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct EarlyStop {
    /// In percentage points.
    pub margin: f64,
    /// The iteration after which its rates are looked at next, or were last.
    pub look: u64,
    pub has_stopped: bool,
}

/// The checks of one section of one shard that leave no record.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Checks {
    /// Undisturbed runs with no tracer that matched the gold.
    pub untraced_runs: u64,
    /// Why the latest start could make none.
    pub why_not_untraced: Option<String>,
    pub controls: u64,
    /// Runs that were made again because something outside had touched them.
    pub disturbed_runs: u64,
    /// Runs that were set aside because they were made with a shortcut that proved wrong.
    pub distrusted_runs: u64,
}

/// The length of an undisturbed run, and the time that a fixed piece of work took beside it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Timing {
    pub seconds: f64,
    pub speed_test_seconds: f64,
}

/// One output that is judged. The hash names its gold's copy beside the header.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GoldFile {
    pub output: Output,
    pub sha256: String,
}

/// The median of the undisturbed runs.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Baseline {
    /// The seconds of each run.
    pub lengths: Vec<f64>,
    pub exit_code: i32,
    /// The processes that die of a signal without any fault.
    pub deaths: Vec<Death>,
    pub failed_exits: Vec<FailedExit>,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub peak_memory_bytes: u64,
    pub written_bytes: u64,
    pub threads: u32,
    pub hits: Option<u64>,
    pub seconds_from_first_hit: Option<f64>,
    /// If the program marks windows: the median of its seconds in them, and those of each run.
    pub seconds_in_window: Option<f64>,
    pub lengths_in_window: Vec<f64>,
}

impl Section {
    /// Whether its `failed_control` touches this iteration's record.
    pub fn sets_aside(&self, iteration: u64) -> bool {
        self.failed_control.is_some() && iteration > self.counted_until.unwrap_or(0)
    }

    pub fn distrusted(&self) -> Distrusted {
        Distrusted { checkpoints: self.checkpoints_failed, early_verdicts: self.early_verdicts_failed }
    }

    pub fn distrust(&mut self, shortcuts: Distrusted) {
        self.checkpoints_failed |= shortcuts.checkpoints;
        self.early_verdicts_failed |= shortcuts.early_verdicts;
    }

    /// A resume rewrites the header, but cannot add what that format did not store.
    pub fn began_in_format_1(&self) -> bool {
        self.environment.is_none()
    }

    pub fn add_doubts(&mut self, doubts: impl IntoIterator<Item = Doubt>) {
        for doubt in doubts {
            if !self.doubts.contains(&doubt) {
                self.doubts.push(doubt);
            }
        }
    }

    /// Its `failed_control` and `doubts`, a clause each.
    pub fn doubts_in_words(&self) -> impl Iterator<Item = String> {
        let failed = self.failed_control.iter();
        let failed = failed.map(|how| format!("{how}, so the runs that this may have affected do not count"));
        failed.chain(self.doubts.iter().map(Doubt::to_string))
    }

    /// The same, each with the section's name.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.doubts_in_words().map(|text| format!("section {}: {text}", self.settings.section))
    }
}

impl Header {
    /// The start of the campaign's id, as it appears in its runs' ids.
    pub fn short_id(&self) -> &str {
        self.campaign.get(..8).unwrap_or(&self.campaign)
    }

    /// Such as `3fa85f64-2-17`, for iteration 17 of `sections[1]`.
    pub fn run_id(&self, section: usize, iteration: u64) -> String {
        format!("{}-{}-{iteration}", self.short_id(), section + 1)
    }

    /// Planned for one of its sections, over all shards. One that has stopped early plans no more.
    pub fn iterations_of(&self, section: &Section) -> u64 {
        let stopped_at = section.early_stop.filter(|stop| stop.has_stopped).map(|stop| stop.look);
        section.sweep.as_ref().map(|sweep| sweep.runs).or(stopped_at).unwrap_or(self.iterations)
    }

    /// How many records that section has in this shard when it is complete.
    pub fn planned(&self, section: &Section) -> u64 {
        self.shard.share(self.iterations_of(section))
    }
}
