//! A scratch folder in which a test builds programs and runs the real binary.
#![allow(dead_code, reason = "each test binary uses its own part")]

mod background;
pub mod chance;
pub mod dwarf;
pub mod fscheck;
pub mod gdb;
pub mod made_up;
pub mod stats;
pub mod storage;
pub mod study;

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

#[allow(unused_imports, reason = "each test binary uses its own part")]
pub use self::background::{Background, wait_until};

pub const CAROLFI: &str = env!("CARGO_BIN_EXE_carolfi");

/// What a fault in each global of `oracle.c` causes.
pub const ORACLE: [(&str, &str); 9] = [
    ("kept", "sdc"),
    ("stamp", "sdc"),
    ("unused", "masked"),
    ("scratch", "masked"),
    ("guard", "crash"),
    ("status", "crash"),
    ("spin", "hang"),
    ("sleeper", "hang"),
    ("skip", "no-output"),
];

const NOBODY: u32 = 65534;

/// A path in the checkout.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Whether checkpoints pay is measured, so a test of them has to see that it got some.
#[track_caller]
pub fn assert_checkpoints(runs: &[Value]) {
    assert!(runs.iter().any(|run| run["origin"] == "checkpoint"), "no run came from a checkpoint: {runs:?}");
}

pub struct Lab(TempDir);

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard output or error holds the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let all = format!("{}\n{}", self.stdout, self.stderr);
        assert!(all.contains(text), "no {text:?} in:\n{all}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }
}

impl Default for Lab {
    fn default() -> Self {
        Self::new()
    }
}

impl Lab {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("lab-").tempdir().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        Self(folder)
    }

    /// A new lab that holds one program; see [`Self::build`].
    #[track_caller]
    pub fn with(compiler: &str, source: &str) -> Self {
        let lab = Self::new();
        lab.build(compiler, source);
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// Writes an executable shell script.
    pub fn script(&self, name: &str, body: &str) -> &Self {
        self.write("draft", format!("#!/bin/sh\n{body}\n"));
        // A file that this process wrote could still be open in another test's child, and so not executable.
        Ran::of(self.command("install").args(["draft", name])).exits(0);
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// A command that starts in the folder.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// Builds `tests/programs/SOURCE` with a compiler and flags such as `cc -g -O0`, and names it after its stem.
    #[track_caller]
    pub fn build(&self, compiler: &str, source: &str) -> &Self {
        let source = project("tests/programs").join(source);
        let words = shell_words::split(compiler).unwrap();
        let name = source.file_stem().unwrap();
        Ran::of(self.command(&words[0]).arg(&source).args(&words[1..]).arg("-o").arg(name)).exits(0);
        self
    }

    /// Runs carolfi with arguments split as a shell would.
    pub fn carolfi(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.carolfi_command(arguments))
    }

    /// The command behind [`Self::carolfi`].
    pub fn carolfi_command(&self, arguments: &str) -> Command {
        let mut command = self.command(CAROLFI);
        command.args(shell_words::split(arguments).unwrap());
        command
    }

    /// Runs carolfi as an unprivileged user, under a default container's restrictions.
    pub fn carolfi_confined(&self, arguments: &str) -> Ran {
        Ran::of(self.confined().args(shell_words::split(arguments).unwrap()))
    }

    /// The command behind [`Self::carolfi_confined`].
    pub fn confined(&self) -> Command {
        if !self.path("confined").exists() {
            // The checkout may be out of that user's reach.
            Ran::of(self.build("cc", "confined.c").command("cp").args([CAROLFI, "carolfi"])).exits(0);
        }
        let mut command = self.unprivileged("./confined");
        command.arg("./carolfi");
        command
    }

    pub fn unprivileged(&self, program: &str) -> Command {
        let mut command = self.command(program);
        if nix::unistd::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// The records of a logs folder.
    #[track_caller]
    pub fn runs(&self, logs: &str) -> Vec<Value> {
        let listed = self.carolfi(&format!("runs {logs} --format jsonl")).exits(0);
        listed.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
