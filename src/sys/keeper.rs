//! A child whose descendants cannot outlive it or us, whatever sessions and groups they move to.
//!
//! A process group does not hold them: GDB starts `gdbserver` in a session of its own, and scripts start servers in
//! the background. So a keeper stands between us and the child. It adopts every orphan below it, and kills them all
//! when we drop it or die.

use std::{
    io::{self, PipeReader, Read},
    os::{
        fd::{AsFd, AsRawFd, RawFd},
        unix::process::{CommandExt, ExitStatusExt},
    },
    process::{self, Command, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    poll::{PollFd, PollFlags, poll},
    sys::{
        prctl,
        resource::{Resource, setrlimit},
        signal::{SigSet, Signal, kill, killpg},
        stat::Mode,
        wait::{WaitPidFlag, waitpid},
    },
    unistd::{ForkResult, Pid, fork, getpid, getppid, read, setsid},
};

use super::interrupt;

/// A process that is stuck in a dead mount never goes, so killing ends after this many rounds.
const ROUNDS: u32 = 2000;
const ROUND: Duration = Duration::from_millis(1);

pub struct Kept {
    /// The keeper. Its standard streams are the child's.
    pub keeper: process::Child,
    child: i32,
    /// Carries the child's id, and later its wait status.
    news: PipeReader,
}

impl Kept {
    /// The keeper also acts when the calling thread ends.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let (mut news, reporter) = io::pipe()?;
        let (parent, report) = (getpid(), reporter.as_raw_fd());
        // SAFETY: `split` makes only system calls, and neither allocates nor locks.
        unsafe { command.process_group(0).pre_exec(move || Ok(split(parent, report)?)) };
        let keeper = command.spawn()?;
        drop(reporter);
        Ok(Self { keeper, child: read_number(&mut news)?, news })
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
        descendants(self.keeper.id() as i32, None)
    }

    /// Kills the descendants that no longer descend from the child.
    pub fn kill_orphans(&self) {
        for _ in 0..ROUNDS {
            let orphans = descendants(self.keeper.id() as i32, Some(self.child));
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

impl Drop for Kept {
    fn drop(&mut self) {
        let _ = kill(Pid::from_raw(self.keeper.id() as i32), Signal::SIGTERM);
        let _ = self.keeper.wait();
    }
}

fn descendants(root: i32, spared: Option<i32>) -> Vec<i32> {
    let (mut found, mut visited) = (vec![root], 0);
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

/// Returns in the child that goes on to `exec`, and never in the keeper.
fn split(parent: Pid, report: RawFd) -> nix::Result<()> {
    SigSet::all().thread_set_mask()?;
    prctl::set_child_subreaper(true)?;
    prctl::set_pdeathsig(Signal::SIGTERM)?;
    if getppid() != parent {
        return Err(Errno::ESRCH);
    }
    // SAFETY: this process has one thread, and both sides go on with system calls only.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        keep(child, report);
    }
    setsid()?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    SigSet::empty().thread_set_mask()
}

fn keep(child: Pid, report: RawFd) -> ! {
    // Under our own name, `killall -9 carolfi` would take the keeper too.
    let _ = prctl::set_name(c"keeper");
    // SAFETY: the descriptors are this process's own copies, and nothing that owned them runs again. Others wait for
    // the pipes among them to close.
    unsafe {
        libc::dup2(report, 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            (1..libc::getdtablesize()).for_each(|descriptor| _ = libc::close(descriptor));
        }
    }
    // SAFETY: the buffer holds the four bytes that are written.
    let tell = |number: i32| unsafe { libc::write(0, number.to_ne_bytes().as_ptr().cast(), 4) };
    tell(child.as_raw());
    while (Signal::SIGCHLD | Signal::SIGTERM).wait() != Ok(Signal::SIGTERM) {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        while let ended @ 1.. = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            if ended == child.as_raw() {
                tell(status);
            }
        }
    }
    for _ in 0..ROUNDS {
        kill_children();
        thread::sleep(ROUND);
        if reap() == Err(Errno::ECHILD) {
            break;
        }
    }
    // SAFETY: ends the process at once, without the exit handlers that belong to its parent.
    unsafe { libc::_exit(0) }
}

/// The children of each then become the keeper's, for the next round.
fn kill_children() {
    let mut list = [0; 4096];
    let file = open(c"/proc/thread-self/children", OFlag::O_RDONLY, Mode::empty());
    let length = file.and_then(|file| read(file, &mut list)).unwrap_or(0);
    // An id that the buffer cut short has no space after it.
    for word in list[..length].split_inclusive(|&byte| byte == b' ').filter_map(|word| word.strip_suffix(b" ")) {
        if let Some(pid @ 1..) = str::from_utf8(word).ok().and_then(|word| word.parse().ok()) {
            let _ = killpg(Pid::from_raw(pid), Signal::SIGKILL);
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }
}

fn reap() -> nix::Result<()> {
    while waitpid(None, Some(WaitPidFlag::WNOHANG))?.pid().is_some() {}
    Ok(())
}
