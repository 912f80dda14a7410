//! The subreaper: a process between us and a child. It adopts every orphan below it, and kills them all when it gets
//! SIGTERM or we die.

use std::{
    io::{self, PipeReader},
    os::{
        fd::{AsRawFd, RawFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{self, Command},
    thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    sys::{
        prctl,
        resource::{Resource, setrlimit},
        signal::{SigSet, Signal, kill, killpg},
        stat::Mode,
        wait::{Id, WaitPidFlag, waitid, waitpid},
    },
    unistd::{ForkResult, Pid, fork, getpid, getppid, read, setsid},
};

use super::{descriptors, listener};

/// A process that is stuck in a dead mount never goes, so killing ends after this many rounds.
pub const ROUNDS: u32 = 2000;
pub const ROUND: Duration = Duration::from_millis(1);

const NO_CHILDREN: &str = "/proc does not list a process's children, so none could be found or ended; that takes a \
                           kernel with CONFIG_PROC_CHILDREN";

/// Gives the subreaper, and a pipe that carries two `i32`s: the child's id, and later its wait status.
/// `filter` is for the child alone, and its listener is sent through the socket.
pub fn start(
    mut command: Command,
    filter: Option<(Vec<libc::sock_filter>, UnixStream)>,
) -> io::Result<(process::Child, PipeReader)> {
    if !Path::new("/proc/thread-self/children").exists() {
        return Err(io::Error::other(NO_CHILDREN));
    }
    let (news, reporter) = io::pipe()?;
    let parent = getpid();
    let report = reporter.as_raw_fd();
    let prepare = move || {
        split(parent, report)?;
        Ok(filter.as_ref().map_or(Ok(()), |(filter, socket)| listener::install(filter, socket))?)
    };
    // SAFETY: the closure makes only system calls, and neither allocates nor locks.
    unsafe { command.process_group(0).pre_exec(prepare) };
    Ok((command.spawn()?, news))
}

/// Returns in the child that goes on to `exec`, and never in the subreaper.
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
    // Under our own name, `killall -9 carolfi` would take the subreaper too.
    let _ = prctl::set_name(c"subreaper");
    // SAFETY: the descriptors are this process's own copies, and nothing that owned them runs again. Others wait for
    // the pipes among them to close.
    unsafe {
        libc::dup2(report, 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 && descriptors::close_all_but(&[0]).is_err() {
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
        // If the child fails before its `exec`, `Command::spawn` waits for us.
        if waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT) == Err(Errno::ECHILD) {
            break;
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

/// The children of each then become the subreaper's, for the next round.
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
