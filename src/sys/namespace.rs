//! Starts a program in new mount and PID namespaces.
//!
//! The first process there arranges the mounts and reaps orphans. The kernel kills all others when it ends, and it ends
//! with the thread that started it. The second is the program's parent, and reports its end.

use std::{
    ffi::{CStr, CString},
    fs::File,
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::fd::{AsFd, AsRawFd},
    thread,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    mount::{MsFlags, mount},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        prctl,
        signal::{SigSet, Signal, kill},
        stat::Mode,
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, chdir, chroot, write},
};

use super::{
    descriptors,
    spawn::{self, Image},
};

const CAP_SYS_ADMIN: libc::c_ulong = 21;
/// How long killed processes may take to go. One that is stuck in a dead mount never does.
const KILL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub enum Action {
    Mount {
        source: CString,
        target: CString,
        flags: MsFlags,
    },
    MountProc,
    Write {
        file: &'static CStr,
        text: String,
    },
    Enter(CString),
    /// To the working directory.
    ChangeRoot,
    /// Opens a file in place of one of [`Image::streams`].
    Open {
        stream: usize,
        file: CString,
        flags: OFlag,
    },
}

#[derive(Debug, Clone)]
pub struct Step {
    pub action: Action,
    /// The errors that do no harm.
    pub tolerated: &'static [Errno],
}

#[derive(Debug, Clone, Copy)]
pub enum News {
    /// The process of this id waits for [`Namespace::release`] before its `exec`.
    Ready(Pid),
    /// With its wait status.
    Ended(i32),
    /// The step of this index, or past the last, the program's start.
    Failed(usize, Errno),
}

/// Dropping it kills all that is in it.
pub struct Namespace {
    pub first: Pid,
    news: PipeReader,
    go: PipeWriter,
}

/// What the processes inside need, all made beforehand.
struct Inside<'a> {
    steps: &'a [Step],
    image: &'a Image<'a>,
    lists: spawn::Lists,
    /// Ours, which gives the ids that we know processes by.
    proc: File,
    report: PipeWriter,
    wait_for_go: PipeReader,
}

impl Namespace {
    /// A new user namespace gives the right to make the others.
    pub fn start(steps: &[Step], image: &Image, has_own_users: bool) -> io::Result<Self> {
        let (news, report) = io::pipe()?;
        let (wait_for_go, go) = io::pipe()?;
        let inside =
            Inside { steps, image, lists: spawn::Lists::of(image), proc: File::open("/proc")?, report, wait_for_go };
        let users = if has_own_users { libc::CLONE_NEWUSER } else { 0 };
        match fork(libc::CLONE_NEWNS | libc::CLONE_NEWPID | users)? {
            Some(first) => Ok(Self { first, news, go }),
            None => inside.end_with(Inside::be_first),
        }
    }

    pub fn release(&mut self) -> io::Result<()> {
        self.go.write_all(&[1])
    }

    /// `None` if there is none in time. `UnexpectedEof` if the program's parent was killed.
    pub fn news(&mut self, limit: Duration) -> io::Result<Option<News>> {
        let limit = PollTimeout::try_from(limit).unwrap_or(PollTimeout::MAX);
        if poll(&mut [PollFd::new(self.news.as_fd(), PollFlags::POLLIN)], limit) != Ok(1) {
            return Ok(None);
        }
        let mut words = [[0; 4]; 2];
        self.news.read_exact(words.as_flattened_mut())?;
        Ok(Some(match words.map(i32::from_ne_bytes) {
            [READY, pid] => News::Ready(Pid::from_raw(pid)),
            [ENDED, status] => News::Ended(status),
            [step, errno] => News::Failed(step as usize, Errno::from_raw(errno)),
        }))
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = kill(self.first, Signal::SIGKILL);
        let start = Instant::now();
        while waitpid(self.first, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive)
            && start.elapsed() < KILL_TIMEOUT
        {
            thread::sleep((start.elapsed() / 8).max(Duration::from_micros(100)));
        }
    }
}

/// The first word of a report, where it is no step's index.
const READY: i32 = -1;
const ENDED: i32 = -2;

impl Inside<'_> {
    fn tell(&self, kind: i32, value: i32) {
        let _ = write(&self.report, [kind, value].map(i32::to_ne_bytes).as_flattened());
    }

    fn end_with(&self, role: fn(&Self) -> nix::Result<()>) -> ! {
        if let Err(errno) = role(self) {
            self.tell(self.steps.len() as i32, errno as i32);
        }
        // SAFETY: ends the process without the exit handlers that belong to carolfi.
        unsafe { libc::_exit(127) }
    }

    fn be_first(&self) -> nix::Result<()> {
        SigSet::all().thread_set_mask()?;
        // Should carolfi have died already, the program is never released, and all three processes end.
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        let [stdin, stdout, stderr] = self.image.streams.map(AsRawFd::as_raw_fd);
        let [proc, report, go] = [self.proc.as_raw_fd(), self.report.as_raw_fd(), self.wait_for_go.as_raw_fd()];
        // SAFETY: this process never returns to their owners. Other threads wait for the pipes among them to close.
        unsafe { descriptors::close_all_but(&[0, 1, 2, stdin, stdout, stderr, proc, report, go]) }?;
        for (step, index) in self.steps.iter().zip(0..) {
            if let Some(errno) = self.take(&step.action).err().filter(|errno| !step.tolerated.contains(errno)) {
                self.tell(index, errno as i32);
                return Ok(());
            }
        }
        let Some(parent) = fork(0)? else { self.end_with(Self::be_parent) };
        while wait_for(-1)?.0 != parent.as_raw() {}
        Ok(())
    }

    fn be_parent(&self) -> nix::Result<()> {
        let Some(program) = fork(0)? else { self.end_with(Self::be_program) };
        self.tell(ENDED, wait_for(program.as_raw())?.1);
        // What the program has left running lives until carolfi closes the pipe.
        while nix::unistd::read(&self.wait_for_go, &mut [0]) != Ok(0) {}
        Ok(())
    }

    fn be_program(&self) -> nix::Result<()> {
        let mut id = [0u8; 16];
        // SAFETY: the kernel writes at most the buffer's length.
        let length = unsafe { libc::readlinkat(self.proc.as_raw_fd(), c"self".as_ptr(), id.as_mut_ptr().cast(), 16) };
        let id = str::from_utf8(&id[..Errno::result(length)? as usize]).ok().and_then(|id| id.parse().ok());
        self.tell(READY, id.ok_or(Errno::ESRCH)?);
        if nix::unistd::read(&self.wait_for_go, &mut [0])? == 0 {
            return Ok(());
        }
        // SAFETY: takes only numbers. With that right, root could mount a real disk.
        Errno::result(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0, 0, 0) })?;
        let Err(errno) = spawn::become_image(self.image, &self.lists);
        Err(errno)
    }

    fn take(&self, action: &Action) -> nix::Result<()> {
        const NONE: Option<&CStr> = None;
        match action {
            Action::Mount { source, target, flags } => mount(Some(&**source), &**target, NONE, *flags, NONE),
            Action::MountProc => {
                let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
                mount(Some(c"proc"), c"/proc", Some(c"proc"), flags, NONE)
            }
            Action::Write { file, text } => {
                write(open(*file, OFlag::O_WRONLY, Mode::empty())?, text.as_bytes()).map(drop)
            }
            Action::Enter(folder) => chdir(&**folder),
            Action::ChangeRoot => chroot(c"."),
            Action::Open { stream, file, flags } => {
                let opened = open(&**file, *flags, Mode::from_bits_truncate(0o666))?;
                let stream = self.image.streams[*stream].as_raw_fd();
                // SAFETY: replaces this process's own copy of a descriptor.
                Errno::result(unsafe { libc::dup2(opened.as_raw_fd(), stream) }).map(drop)
            }
        }
    }
}

/// Gives `None` in the child. It bypasses libc, whose locks may have been held when the first process was made.
fn fork(flags: libc::c_int) -> nix::Result<Option<Pid>> {
    // SAFETY: each child makes only system calls, on memory that was prepared before, and ends in `end_with`.
    let child = unsafe { libc::syscall(libc::SYS_clone, libc::c_long::from(flags | libc::SIGCHLD), 0, 0, 0, 0) };
    Errno::result(child).map(|child| (child != 0).then(|| Pid::from_raw(child as i32)))
}

/// The id and the raw status, which may name a real-time signal.
fn wait_for(child: i32) -> nix::Result<(i32, i32)> {
    let mut status = 0;
    // SAFETY: the kernel writes only `status`.
    Errno::result(unsafe { libc::waitpid(child, &mut status, 0) }).map(|child| (child, status))
}
