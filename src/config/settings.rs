//! One section's settings, resolved.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::Output;
use crate::fault::{Bits, Lifetime, Model, Site};

/// Paths are absolute, and times are seconds of an undisturbed run.
///
/// It serialises so that [keys](super::KEYS) can compare their values. The stored formats have types of their own.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Settings {
    pub section: String,
    /// The section's name as it is written. Lists make several sections of one, each with a longer name.
    pub written_section: String,
    pub tags: BTreeMap<String, String>,
    /// Where carolfi was started. Scripts and GDB start here.
    pub directory: PathBuf,
    /// What `command` or `gdbInitStrings` says to run. `None` only if the section needs GDB.
    pub launch: Option<Launch>,
    pub engine: EngineChoice,
    pub gdb: Gdb,
    pub gold_file: Option<PathBuf>,
    /// `outputFile`. Empty stands for all that undisturbed runs produce.
    pub outputs: Vec<Output>,
    /// Glob patterns of absolute paths that runs share instead of getting private copies.
    pub shared_files: Vec<String>,
    pub window_start: f64,
    pub window_end: Option<f64>,
    pub max_wait_time: Option<f64>,
    pub inject_at: Option<Place>,
    /// From 1. `None` is a random hit.
    pub inject_hit: Option<u64>,
    /// Each executed instruction of the chosen functions counts as a hit, and each fault there gets one run.
    pub is_sweep: bool,
    pub population: Population,
    pub setup_script: Option<String>,
    pub pre_exec_script: Option<String>,
    pub pos_exec_script: Option<String>,
    pub detect_exit_codes: Vec<i32>,
    /// Glob patterns.
    pub detect_functions: Vec<String>,
    pub detect_file: Option<PathBuf>,
    pub success: Success,
    pub comparison: Comparison,
    pub keep_logs: KeepLogs,
    pub max_saved_bytes: u64,
    pub shortcuts: Shortcuts,
    pub debug: bool,
}

impl Settings {
    /// Whether its moments are hits, and not times.
    pub fn counts_hits(&self) -> bool {
        self.inject_at.is_some() || self.is_sweep
    }

    /// The same, but that runs read this file if there is one.
    pub fn with_stdin(&self, file: Option<&Path>) -> Self {
        let mut settings = self.clone();
        if let Some((launch, file)) = settings.launch.as_mut().zip(file) {
            launch.stdin = Some(file.to_owned());
        }
        settings
    }

    /// The files and folders in `outputFile`.
    pub fn output_paths(&self) -> impl Iterator<Item = &Path> {
        self.outputs.iter().filter_map(Output::path)
    }

    /// The files that must not exist when a run begins, so that what an earlier one left cannot pass for its own.
    pub fn absent_at_start(&self) -> impl Iterator<Item = &Path> {
        let stdout = self.launch.as_ref().and_then(|launch| launch.stdout.as_ref()?.path());
        let stdout = stdout.filter(|path| self.outputs.is_empty() && path.is_file());
        self.output_paths().chain(self.detect_file.as_deref()).chain(stdout).filter(|path| !path.is_dir())
    }
}

/// A program and how to start it. A command line that needs a shell is `/bin/sh -c LINE`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Launch {
    /// Absolute if it was written with a slash; see [`Launch::find_program`].
    pub program: PathBuf,
    /// GDB's `file` looks for a bare name here before it tries `PATH`.
    pub look_first_in: Option<PathBuf>,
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

impl Launch {
    /// The executable's absolute path. It need not exist until `setupScript` has run.
    pub fn find_program(&self) -> Result<PathBuf> {
        let name = self.program.display();
        let nearby = self.look_first_in.as_ref().map(|folder| folder.join(&self.program)).filter(|path| path.is_file());
        let program = nearby.as_ref().unwrap_or(&self.program);
        if program.is_absolute() {
            ensure!(
                program.exists(),
                "the program {name} does not exist; correct its path, quote it if it has spaces, or build it in setupScript"
            );
            return which::which(program)
                .ok()
                .with_context(|| format!("{name} is not an executable file; see chmod +x"));
        }
        let own_path = self.environment.iter().rfind(|(variable, _)| variable == "PATH").and_then(|(_, to)| to.clone());
        let path =
            own_path.filter(|_| self.look_first_in.is_none()).map(OsString::from).or_else(|| env::var_os("PATH"));
        let found = which::which_in(program, path, &self.directory).ok();
        found.with_context(|| format!("the program {name} is not in PATH; give its path, such as ./{name}"))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Redirect {
    Truncate(PathBuf),
    Append(PathBuf),
    /// `2>&1`
    ToStdout,
}

impl Redirect {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Truncate(path) | Self::Append(path) => Some(path),
            Self::ToStdout => None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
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

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Function(String),
    Line(String, u32),
    /// So many bytes after a function's first.
    Offset(String, u64),
    /// As in the executable's file.
    Address(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Function(name) => f.write_str(name),
            Self::Line(file, line) => write!(f, "{file}:{line}"),
            Self::Offset(function, offset) => write!(f, "{function}+{offset:#x}"),
            Self::Address(address) => write!(f, "*{address:#x}"),
        }
    }
}

/// What a fault must never bring about. Either is enough.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Success {
    pub pattern: Option<String>,
    pub exit_codes: Vec<i32>,
}

impl Success {
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }
}

/// What a fault may hit, and how.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Population {
    pub site: Site,
    pub model: Model,
    pub lifetime: Lifetime,
    /// The faults in a run.
    pub count: u32,
    /// Empty allows every bit.
    pub bits: Vec<Bits>,
    pub variables: Filter,
    pub functions: Filter,
    pub files: Filter,
    pub registers: Filter,
    pub instructions: Filter,
    pub members: Filter,
    pub programs: Filter,
    pub ranks: RankFilter,
    pub system_libraries: bool,
}

impl Default for Population {
    fn default() -> Self {
        Self {
            site: Site::default(),
            model: Model::default(),
            lifetime: Lifetime::default(),
            count: 1,
            bits: vec![],
            variables: Filter::default(),
            functions: Filter::default(),
            files: Filter::default(),
            registers: Filter::default(),
            instructions: Filter::default(),
            members: Filter::default(),
            programs: Filter::default(),
            ranks: RankFilter::default(),
            system_libraries: false,
        }
    }
}

impl Population {
    /// Whether it matters which instruction a timed stop falls on, so that the stop must be [scattered](crate::sampling::scatter).
    pub fn goes_by_instruction(&self) -> bool {
        self.site == Site::Instruction || self.instructions != Filter::default()
    }
}

/// Glob patterns. An empty `only` keeps everything.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Filter {
    pub only: Vec<String>,
    pub skip: Vec<String>,
}

/// The first and the last MPI rank of each range. An empty `only` keeps everything.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct RankFilter {
    pub only: Vec<(u32, u32)>,
    pub skip: Vec<(u32, u32)>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Comparison {
    pub format: OutputFormat,
    pub tolerance: f64,
    pub abs_tolerance: f64,
    pub only_lines: Option<String>,
    pub ignore_lines: Option<String>,
    pub ignore_text: Option<String>,
    /// It changes no outcome, and only tells SDCs apart.
    pub critical_lines: Option<String>,
    pub command: Option<String>,
}

impl Comparison {
    /// `criticalLines`, unless the outputs are not compared as lines.
    pub fn critical_pattern(&self) -> Option<&str> {
        let has_lines = self.command.is_none() && matches!(self.format, OutputFormat::Exact | OutputFormat::Text);
        self.critical_lines.as_deref().filter(|_| has_lines)
    }

    /// Those of its keys that leave text out.
    pub fn filters(&self) -> Vec<&'static str> {
        let keys =
            [("onlyLines", &self.only_lines), ("ignoreLines", &self.ignore_lines), ("ignoreText", &self.ignore_text)];
        keys.into_iter().filter(|(_, pattern)| pattern.is_some()).map(|(key, _)| key).collect()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OutputFormat {
    #[default]
    Exact,
    Text,
    F32,
    F64,
    /// Only the way that a run ends is judged.
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineChoice {
    #[default]
    Auto,
    Ptrace,
    Gdb,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum KeepLogs {
    #[default]
    All,
    Failures,
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Shortcuts {
    #[default]
    On,
    Off,
    Audit,
}
