//! The stored format, which `docs/records.md` describes. Fields may be added; none may change its meaning.

use std::{
    collections::BTreeMap,
    fmt, fs,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::migrate;
use crate::{
    config::{Output, Settings},
    doubt::Doubt,
    fault::{Model, Site},
    outcome::{Death, FailedExit, Outcome, Severity, Shortcut},
};

/// Raised only by a change that older readers would misread.
pub const FORMAT: u32 = 2;

/// What one shard of a campaign set out to do. A campaign that is not split is shard 1/1.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub format: u32,
    /// A UUID, the same in all shards.
    pub campaign: String,
    #[serde(with = "decimal_text")]
    pub seed: u64,
    /// Planned for each section, over all shards.
    pub iterations: u64,
    pub shard: Shard,
    pub started: Start,
    pub resumed: Vec<Start>,
    pub sections: Vec<Section>,
}

/// When, where and by what a campaign was started or resumed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    /// RFC 3339, in local time.
    pub time: String,
    /// Of carolfi.
    pub version: String,
    pub host: Host,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub name: String,
    /// Such as `Linux 6.1.0 x86_64`.
    pub system: String,
    pub cpu: String,
    /// The cores and memory that carolfi was allowed to use.
    pub cores: usize,
    pub memory_bytes: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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
    /// A short hash of each inherited variable that those files name. Format 1 did not store them.
    pub environment: Option<BTreeMap<String, String>>,
    /// What is judged. Empty with `compare = none`.
    pub golds: Vec<GoldFile>,
    /// That of the first of those.
    pub gold_sha256: String,
    pub stdin_sha256: Option<String>,
    pub baseline: Baseline,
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
    /// What was wrong with a run without a fault, until a resume has got past it.
    #[serde(rename = "doubt")]
    pub failed_control: Option<String>,
    /// A checkpoint has failed its control, so a resume does without them.
    pub checkpoints_failed: bool,
}

/// One output that is judged. The hash names its gold's copy beside the header.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GoldFile {
    pub output: Output,
    pub sha256: String,
}

/// The median of the undisturbed runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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
}

impl Section {
    /// Whether its `failed_control` touches this iteration's record.
    pub fn is_spoiled(&self, iteration: u64) -> bool {
        self.failed_control.is_some() && iteration > self.counted_until.unwrap_or(0)
    }

    pub fn add_doubts(&mut self, doubts: impl IntoIterator<Item = Doubt>) {
        for doubt in doubts {
            if !self.doubts.contains(&doubt) {
                self.doubts.push(doubt);
            }
        }
    }

    /// Its `failed_control` and `doubts`, for those who read its results.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let failed =
            self.failed_control.iter().map(|how| format!("{how}, so the runs that this may have spoiled do not count"));
        failed
            .chain(self.doubts.iter().map(Doubt::to_string))
            .map(|text| format!("section {}: {text}", self.settings.section))
    }
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let damaged = || format!("{} is damaged; restore it from a copy", path.display());
        let Version { format } = serde_json::from_slice(&text).with_context(damaged)?;
        ensure!(format <= FORMAT, "{} is in format {format}, which needs a newer carolfi", path.display());
        let mut header = serde_json::from_slice(&text).with_context(damaged)?;
        if format < 2 {
            migrate::from_format_1(&mut header);
        }
        serde_json::from_value(header).with_context(damaged)
    }

    /// The start of the campaign's id, as it appears in its runs' ids.
    pub fn short_id(&self) -> &str {
        self.campaign.get(..8).unwrap_or(&self.campaign)
    }

    /// Such as `3fa85f64-2-17`, for iteration 17 of `sections[1]`.
    pub fn run_id(&self, section: usize, iteration: u64) -> String {
        format!("{}-{}-{iteration}", self.short_id(), section + 1)
    }

    /// How many records each section of this shard has when it is complete.
    pub fn planned(&self) -> u64 {
        self.shard.share(self.iterations)
    }
}

/// Part `index` (from 1) of `count`. Iterations are dealt out in turn, so a larger `-i` extends every part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Default for Shard {
    fn default() -> Self {
        Self { index: 1, count: 1 }
    }
}

impl Shard {
    pub fn index(self) -> u32 {
        self.index
    }

    pub fn count(self) -> u32 {
        self.count
    }

    pub fn holds(self, iteration: u64) -> bool {
        iteration >= 1 && (iteration - 1) % u64::from(self.count) == u64::from(self.index - 1)
    }

    /// How many of the first `iterations` it holds.
    pub fn share(self, iterations: u64) -> u64 {
        iterations.saturating_sub(u64::from(self.index - 1)).div_ceil(self.count.into())
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse().ok();
        let shard =
            text.split_once('/').and_then(|(index, count)| Some(Self { index: number(index)?, count: number(count)? }));
        shard
            .filter(|shard| (1..=shard.count).contains(&shard.index))
            .ok_or_else(|| "a shard is K/N with K from 1 to N, such as 2/8".to_owned())
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// One run. [`Fault`](crate::fault::Fault) and the engines' `Trial` explain the fields that come from them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    pub campaign: String,
    pub section: String,
    pub iteration: u64,
    pub engine: String,
    pub model: Model,
    pub site: Site,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub time: Option<f64>,
    pub thread: Option<u32>,
    pub function: Option<String>,
    pub variable: Option<String>,
    pub expression: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub register: Option<String>,
    pub address: Option<String>,
    pub before: Option<String>,
    pub after: Option<String>,
    pub exit_code: Option<i32>,
    pub signal: Option<String>,
    pub shortcut: Option<Shortcut>,
    /// The saved output, relative to the logs folder.
    pub output: Option<String>,
    pub bits: Option<Vec<u32>>,
    pub value_type: Option<String>,
    pub at_file: Option<String>,
    pub at_line: Option<u32>,
    pub population_bits: Option<u64>,
    pub variables_met: Option<u32>,
    pub optimised_out: Option<u32>,
    pub severity: Option<Severity>,
    pub false_alarm: Option<bool>,
    pub hit: Option<u64>,
    pub draws: u32,
    pub late_draws: u32,
    /// With `shortcuts = audit`: the shortcut that applied, and what it would have said.
    pub audit_shortcut: Option<Shortcut>,
    pub audit_outcome: Option<Outcome>,
    /// The innermost frame at the fatal signal, and the seconds between the fault and that signal.
    pub crash_frame: Option<String>,
    pub crash_latency: Option<f64>,
    /// After a resume, the window's end as measured again: the machine may be another.
    pub window_end: Option<f64>,
    /// For `replay` alone, so `runs` leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub point: Option<String>,
    /// RFC 3339, in local time.
    pub finished: String,
}

impl Record {
    /// One line of JSON, without the fields that are null. A line without its newline is torn, and is no record.
    pub fn to_line(&self) -> Result<Vec<u8>> {
        let mut fields = serde_json::to_value(self)?;
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        let mut line = serde_json::to_vec(&fields)?;
        line.push(b'\n');
        Ok(line)
    }
}

/// Many JSON readers hold numbers as doubles, which would round a seed.
mod decimal_text {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(number)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
