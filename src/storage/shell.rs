//! Runs one script again and again in the root. A small shell starts it, since a fork of carolfi would cost more than
//! most checks do.

use std::{
    ffi::OsStr,
    fs::{File, FileTimes},
    io::{BufRead, BufReader, ErrorKind, Read, Seek, Write},
    os::{
        fd::OwnedFd,
        unix::{fs::FileExt, net::UnixStream},
    },
    time::{Duration, SystemTime},
};

use anyhow::{Result, bail};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::{scratch::Scratch, stopwatch::Stopwatch};
use crate::{
    child::{self, ProcessTree},
    sys::interrupt,
};

/// Its standard input is a socket to us, and its standard output is the script's input. The trap lets it outlive a
/// script's `kill 0`.
const LAUNCHER: &str = r#"trap : HUP INT TERM
while read -r CAROLFI_NEXT; do cd "$CAROLFI_ROOT" && /bin/sh -c "$1" <&1 >&2; echo $? >&0; done"#;
const POLL: Duration = Duration::from_millis(50);

pub struct Shell {
    launcher: ProcessTree,
    socket: BufReader<UnixStream>,
    input: File,
    output: File,
    /// Whether the input's time of access shows even a read of nothing.
    shows_reads: bool,
}

pub struct Outcome {
    /// As a shell gives it. `None` at the time limit.
    pub status: Option<u8>,
    pub output: String,
    pub may_have_read_input: bool,
}

impl Shell {
    pub fn start(script: &OsStr, scratch: &Scratch) -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(POLL))?;
        let mut input = File::from(memfd_create(c"promises", MFdFlags::MFD_CLOEXEC)?);
        mark_unread(&input)?;
        input.read_to_end(&mut Vec::new())?;
        let shows_reads = was_read(&input)?;
        let output = tempfile::tempfile()?;
        let mut command = child::shell(LAUNCHER);
        command.arg("sh").arg(script).envs(scratch.environment());
        command.stdin(OwnedFd::from(theirs)).stdout(input.try_clone()?).stderr(output.try_clone()?);
        let _starting = scratch.start_process();
        Ok(Self { launcher: ProcessTree::spawn(command)?, socket: BufReader::new(socket), input, output, shows_reads })
    }

    /// Nothing that the script starts outlives it. After one that gave no status, drop the shell.
    pub fn run(&mut self, input: &[u8], limit: Duration) -> Result<Outcome> {
        self.input.write_all_at(input, 0)?;
        self.input.set_len(input.len() as u64)?;
        self.input.rewind()?;
        mark_unread(&self.input)?;
        self.socket.get_ref().write_all(b"\n")?;
        let status = self.status(limit)?;
        self.launcher.kill_orphans();
        let output = child::tail(&mut self.output, child::KEPT_OUTPUT)?;
        if self.output.stream_position()? > 0 {
            self.output.set_len(0)?;
            self.output.rewind()?;
        }
        Ok(Outcome { status, output, may_have_read_input: !self.shows_reads || was_read(&self.input)? })
    }

    fn status(&mut self, limit: Duration) -> Result<Option<u8>> {
        let mut stopwatch = Stopwatch::start();
        let mut line = Vec::new();
        while stopwatch.elapsed() < limit {
            interrupt::check()?;
            match self.socket.read_until(b'\n', &mut line) {
                Ok(0) => bail!("the shell that starts the check was killed; a check must end only its own processes"),
                Ok(_) => return Ok(Some(str::from_utf8(&line)?.trim().parse()?)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }
}

fn mark_unread(file: &File) -> Result<()> {
    Ok(file.set_times(FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH))?)
}

fn was_read(file: &File) -> Result<bool> {
    Ok(file.metadata()?.accessed()? != SystemTime::UNIX_EPOCH)
}
