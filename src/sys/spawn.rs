//! Starts a process that waits for its tracer before it runs anything.
//!
//! `std::process::Command` cannot do this: it returns only after `exec`, which the filter already traps.

use std::{
    ffi::{CStr, CString},
    fs::File,
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::fd::AsRawFd,
    ptr,
};

use libc::{c_char, sock_filter};
use nix::{
    errno::Errno,
    sys::{
        personality::{self, Persona},
        prctl,
        resource::{Resource, getrlimit, setrlimit},
        signal::{SigSet, Signal},
    },
    unistd::{ForkResult, Pid, chdir, fork, getpid, getppid, setpgid},
};

use super::descriptors;

pub struct Image<'a> {
    pub path: &'a CStr,
    pub arguments: &'a [CString],
    pub environment: &'a [CString],
    pub directory: &'a CStr,
    pub streams: [&'a File; 3],
    /// Empty for none.
    pub filter: &'a [sock_filter],
    pub file_size_limit: Option<u64>,
    /// Turns address randomisation off, where the host allows that.
    pub fixed_addresses: bool,
}

pub struct Waiting {
    pub pid: Pid,
    go: PipeWriter,
    failure: PipeReader,
}

impl Waiting {
    pub fn release(&mut self) -> io::Result<()> {
        self.go.write_all(&[1])
    }

    /// Why the process ended before its `exec`. Call it only once it has.
    pub fn failure(&mut self) -> io::Error {
        let mut errno = [0; 4];
        self.failure
            .read_exact(&mut errno)
            .map_or_else(|error| error, |()| io::Error::from_raw_os_error(i32::from_ne_bytes(errno)))
    }
}

/// An image's strings as `exec` takes them.
pub(super) struct Lists {
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
}

impl Lists {
    pub(super) fn of(image: &Image) -> Self {
        let pointers = |strings: &[CString]| strings.iter().map(|s| s.as_ptr()).chain([ptr::null()]).collect();
        Self { arguments: pointers(image.arguments), environment: pointers(image.environment) }
    }
}

pub fn start(image: &Image) -> io::Result<Waiting> {
    let lists = Lists::of(image);
    let (mut wait_for_go, go) = io::pipe()?;
    let (failure, mut report) = io::pipe()?;
    let parent = getpid();
    // SAFETY: the child makes only system calls, on memory that was prepared above, and never returns.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => Ok(Waiting { pid: child, go, failure }),
        ForkResult::Child => {
            let tied = prctl::set_pdeathsig(Signal::SIGKILL).is_ok() && getppid() == parent;
            if tied && wait_for_go.read_exact(&mut [0]).is_ok() {
                let Err(errno) = become_image(image, &lists);
                let _ = report.write_all(&(errno as i32).to_ne_bytes());
            }
            // SAFETY: ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(127) }
        }
    }
}

pub(super) fn become_image(image: &Image, lists: &Lists) -> nix::Result<std::convert::Infallible> {
    // Ctrl-C must not look like a crash. A new session would also escape `nice`, as the kernel schedules each apart.
    setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    for (stream, target) in image.streams.iter().zip(0..) {
        // SAFETY: replaces descriptors that nothing in this process uses again.
        Errno::result(unsafe { libc::dup2(stream.as_raw_fd(), target) })?;
    }
    // Such as make's job server.
    descriptors::close_others_on_exec()?;
    // SAFETY: only restores default actions.
    unsafe {
        for signal in [libc::SIGPIPE, libc::SIGXFSZ, libc::SIGINT, libc::SIGQUIT] {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
    SigSet::empty().thread_set_mask()?;
    chdir(image.directory)?;
    // A limit of 1 also stops dumps into a pipe, which 0 does not.
    for (resource, limit) in [(Resource::RLIMIT_CORE, Some(1)), (Resource::RLIMIT_FSIZE, image.file_size_limit)] {
        let (_, hard) = getrlimit(resource)?;
        limit.map_or(Ok(()), |limit| setrlimit(resource, limit.min(hard), hard))?;
    }
    if image.fixed_addresses {
        let _ = personality::get().and_then(|persona| personality::set(persona | Persona::ADDR_NO_RANDOMIZE));
    }
    prctl::set_no_new_privs()?;
    let filter = libc::sock_fprog { len: image.filter.len() as u16, filter: image.filter.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads the filter, the path and the two null-terminated lists, which all outlive the calls.
    unsafe {
        // Without this flag older kernels slow a filtered process down with speculation barriers.
        let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        let install = |flags: libc::c_ulong| {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const filter)
        };
        if filter.len > 0 && install(flags) != 0 {
            // Before Linux 4.17 there is no such flag.
            Errno::result(install(0))?;
        }
        libc::execve(image.path.as_ptr(), lists.arguments.as_ptr(), lists.environment.as_ptr());
    }
    Err(Errno::last())
}
