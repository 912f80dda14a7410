//! The one way to run a child process that is not traced.

mod process_tree;

use std::{
    ffi::OsStr,
    fs::File,
    io::{Read, Seek, SeekFrom},
    os::unix::process::CommandExt,
    path::Path,
    process::{self, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::{
    sys::{
        signal::{Signal, killpg},
        wait::{Id, WaitPidFlag, WaitStatus, waitid},
    },
    unistd::Pid,
};

pub use self::process_tree::ProcessTree;
use crate::sys::{interrupt, orphan};

/// How much of the end of a child's output [`run`] keeps.
pub const KEPT_OUTPUT: u64 = 64 << 10;
/// How long a killed child may take to go. One that is stuck in a dead mount never does.
const PATIENCE: Duration = Duration::from_secs(2);

/// A command for `/bin/sh`, with no standard input.
pub fn shell(script: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(script).stdin(Stdio::null());
    command
}

/// A path as one word of a script.
pub fn quoted(path: &Path) -> String {
    shell_words::quote(&path.to_string_lossy()).into_owned()
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

/// A child in a process group of its own. Dropping it kills the group, and the child dies with the thread that
/// started it.
pub struct Child {
    pub process: process::Child,
    reaped: bool,
}

impl Child {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        orphan::signal_when_orphaned(command.process_group(0), Signal::SIGKILL);
        let process = command.spawn().with_context(|| cannot_start(command))?;
        Ok(Self { process, reaped: false })
    }

    /// The same, with its standard output and error in `log`.
    pub fn spawn_into(command: &mut Command, log: &File) -> Result<Self> {
        Self::spawn(command.stdout(log.try_clone()?).stderr(log.try_clone()?))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id() as i32)
    }

    /// Waits for the child's end and then ends the rest of its group. `None` means that it is still running.
    pub fn wait(&mut self, limit: Option<Duration>) -> Result<Option<ExitStatus>> {
        if !self.reaped {
            if !self.ends_within(limit, || Ok(interrupt::check()?))? {
                return Ok(None);
            }
            // Until the child is reaped, nobody else can have its group id.
            let _ = killpg(self.pid(), Signal::SIGKILL);
            self.reaped = true;
        }
        Ok(Some(self.process.wait()?))
    }

    fn ends_within(&self, limit: Option<Duration>, go_on: impl Fn() -> Result<()>) -> Result<bool> {
        let start = Instant::now();
        let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        while waitid(Id::Pid(self.pid()), peek) == Ok(WaitStatus::StillAlive) {
            go_on()?;
            if limit.is_some_and(|limit| start.elapsed() >= limit) {
                return Ok(false);
            }
            thread::sleep((start.elapsed() / 16).clamp(Duration::from_micros(100), Duration::from_millis(20)));
        }
        Ok(true)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.reaped {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            if let Ok(true) = self.ends_within(Some(PATIENCE), || Ok(())) {
                let _ = self.process.wait();
            }
        }
    }
}

pub struct Finished {
    /// `None` if the child was killed at the time limit.
    pub status: Option<ExitStatus>,
    /// The end of its standard output and error, interleaved.
    pub output: String,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    /// Such as `exit status: 3`.
    pub fn ending(&self) -> String {
        self.status.map_or("no end within its time limit".to_owned(), |status| status.to_string())
    }
}

/// Runs a command to its end, or to the time limit.
pub fn run(command: &mut Command, limit: Option<Duration>) -> Result<Finished> {
    let log = tempfile::tempfile().context("cannot create a temporary file; set TMPDIR to a writable folder")?;
    capture(log, |log| Child::spawn_into(command, log)?.wait(limit))
}

/// For any way to run a child: `run` sends its output to the empty file, and waits as [`Child::wait`] does.
pub fn capture(mut log: File, run: impl FnOnce(&File) -> Result<Option<ExitStatus>>) -> Result<Finished> {
    let status = run(&log)?;
    Ok(Finished { status, output: tail(&mut log, KEPT_OUTPUT)? })
}

/// The last `bytes` of what a child wrote to a file.
pub fn tail(log: &mut File, bytes: u64) -> Result<String> {
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(bytes)))?;
    let mut text = Vec::new();
    log.take(bytes).read_to_end(&mut text)?;
    Ok(String::from_utf8_lossy(&text).trim_end().to_owned())
}

/// The same for a file by its path. Empty if it cannot be read.
pub fn tail_of(log: &Path, bytes: u64) -> String {
    File::open(log).ok().and_then(|mut log| tail(&mut log, bytes).ok()).unwrap_or_default()
}
