//! One section's settings, resolved.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::fault::{Bits, Model, Site};

/// Paths are absolute, and times are seconds of an undisturbed run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub section: String,
    /// Where carolfi was started. Scripts and GDB start here.
    pub directory: PathBuf,
    /// What `command` or `gdbInitStrings` says to run. `None` only if the section needs GDB.
    pub launch: Option<Launch>,
    pub engine: EngineChoice,
    pub gdb: Gdb,
    pub gold_file: Option<PathBuf>,
    /// `None` is standard output.
    pub output_file: Option<PathBuf>,
    /// Glob patterns of absolute paths that runs share instead of getting private copies.
    pub shared_files: Vec<String>,
    pub window_start: f64,
    pub window_end: Option<f64>,
    pub max_wait_time: Option<f64>,
    pub inject_at: Option<Place>,
    /// From 1. `None` is a random hit.
    pub inject_hit: Option<u64>,
    pub population: Population,
    pub setup_script: Option<String>,
    pub pre_exec_script: Option<String>,
    pub pos_exec_script: Option<String>,
    pub detect_exit_code: Option<i32>,
    pub detect_file: Option<PathBuf>,
    pub comparison: Comparison,
    pub keep_logs: KeepLogs,
    pub max_saved_bytes: u64,
    pub shortcuts: Shortcuts,
    pub debug: bool,
}

/// A program and how to start it. A command line that needs a shell is `/bin/sh -c LINE`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// Absolute if it was written with a slash; a bare name is looked up in `PATH` after `setupScript` has run.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub directory: PathBuf,
    /// `unset environment` with no name.
    pub clear_environment: bool,
    /// In order. `None` unsets.
    pub environment: Vec<(String, Option<String>)>,
    pub stdin: Option<PathBuf>,
    pub stdout: Option<Redirect>,
    pub stderr: Option<Redirect>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Redirect {
    Truncate(PathBuf),
    Append(PathBuf),
    /// `2>&1`
    ToStdout,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gdb {
    pub executable: String,
    /// `gdbInitStrings`, split and trimmed. Empty when the section uses `command`.
    pub commands: Vec<String>,
    /// Why only GDB can run this section.
    pub needed_because: Option<String>,
    /// `signalCmd` and `killStrs`, without their local kills by name.
    pub signal_command: Option<String>,
    pub kill_commands: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Function(String),
    Line(String, u32),
}

/// What a fault may hit, and how.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Population {
    pub site: Site,
    pub model: Model,
    /// Empty allows every bit.
    pub bits: Vec<Bits>,
    pub variables: Filter,
    pub functions: Filter,
    pub files: Filter,
    pub registers: Filter,
    pub system_libraries: bool,
}

/// Glob patterns. An empty `only` keeps everything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    pub only: Vec<String>,
    pub skip: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Comparison {
    pub format: OutputFormat,
    pub tolerance: f64,
    pub abs_tolerance: f64,
    pub ignore_lines: Option<String>,
    pub command: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OutputFormat {
    #[default]
    Exact,
    Text,
    F32,
    F64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineChoice {
    #[default]
    Auto,
    Ptrace,
    Gdb,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeepLogs {
    #[default]
    All,
    Failures,
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shortcuts {
    #[default]
    On,
    Off,
    Audit,
}
