//! A child whose descendants cannot outlive it or us, whatever sessions and groups they move to.
//!
//! A process group does not hold them: GDB starts `gdbserver` in a session of its own, and scripts start servers in
//! the background. So a subreaper stands between us and the child, and kills them all when we drop it or die.

use std::{
    fs,
    io::{self, PipeReader, Read},
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    process::{self, Command, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::cannot_start;
use crate::sys::{
    interrupt,
    subreaper::{self, ROUND, ROUNDS},
};

pub struct ProcessTree {
    /// The subreaper. Its standard streams are the child's.
    pub subreaper: process::Child,
    child: i32,
    /// Carries the child's id, and later its wait status.
    news: PipeReader,
}

impl ProcessTree {
    /// The subreaper also acts when the calling thread ends.
    pub fn spawn(command: Command) -> Result<Self> {
        Self::start(command, None)
    }

    /// The same under a seccomp filter. Its listener comes through the socket, and is needed before this returns.
    pub fn spawn_filtered(command: Command, filter: Vec<libc::sock_filter>, socket: UnixStream) -> Result<Self> {
        Self::start(command, Some((filter, socket)))
    }

    fn start(command: Command, filter: Option<(Vec<libc::sock_filter>, UnixStream)>) -> Result<Self> {
        let failure = cannot_start(&command);
        let start = |(subreaper, mut news)| Ok(Self { subreaper, child: read_number(&mut news)?, news });
        subreaper::start(command, filter).and_then(start).context(failure)
    }

    /// The child's own end, or `None` if it still runs at the limit. What it started lives on. Call it once.
    pub fn wait(&mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        let start = Instant::now();
        while start.elapsed() < limit {
            interrupt::check()?;
            if poll(&mut [PollFd::new(self.news.as_fd(), PollFlags::POLLIN)], 50u8) == Ok(1) {
                return Ok(Some(ExitStatus::from_raw(read_number(&mut self.news)?)));
            }
        }
        Ok(None)
    }

    pub fn descendants(&self) -> Vec<i32> {
        descendants(self.subreaper.id() as i32, None)
    }

    /// Kills the descendants that no longer descend from the child.
    pub fn kill_orphans(&self) {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.subreaper.id()));
        if children.is_ok_and(|children| children.trim().parse() == Ok(self.child)) {
            return;
        }
        for _ in 0..ROUNDS {
            let orphans = descendants(self.subreaper.id() as i32, Some(self.child));
            if orphans.is_empty() {
                break;
            }
            for orphan in orphans {
                let _ = kill(Pid::from_raw(orphan), Signal::SIGKILL);
            }
            thread::sleep(ROUND);
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let _ = kill(Pid::from_raw(self.subreaper.id() as i32), Signal::SIGTERM);
        let _ = self.subreaper.wait();
    }
}

fn descendants(root: i32, spared: Option<i32>) -> Vec<i32> {
    let mut found = vec![root];
    let mut visited = 0;
    while let Some(&pid) = found.get(visited) {
        let tasks = procfs::process::Process::new(pid).and_then(|process| process.tasks());
        let children = tasks.into_iter().flatten().flatten().flat_map(|task| task.children().unwrap_or_default());
        found.extend(children.map(|child| child as i32).filter(|&child| Some(child) != spared));
        visited += 1;
    }
    found.split_off(1)
}

fn read_number(pipe: &mut PipeReader) -> io::Result<i32> {
    let mut bytes = [0; 4];
    pipe.read_exact(&mut bytes)?;
    Ok(i32::from_ne_bytes(bytes))
}
