//! What a wait status says by itself.

use nix::{Result, errno::Errno};

use crate::sys::ptrace;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Exited(i32),
    Killed(i32),
    Signal(i32),
    Syscall,
    /// One of the `PTRACE_EVENT_` numbers, and the signal that came with it.
    Event(i32, i32),
}

impl Status {
    /// Of one of this thread's tracees (`-1` for any), with its id. `None` if `block` is off and there is none yet.
    pub fn wait(tid: i32, block: bool) -> Result<Option<(i32, Self)>> {
        Ok(ptrace::wait(tid, block)?.map(|(tid, status)| (tid, Self::from_raw(status))))
    }

    /// Waits through any signals.
    pub fn next(tid: i32) -> Result<(i32, Self)> {
        loop {
            match Self::wait(tid, true) {
                Ok(Some(found)) => return Ok(found),
                Ok(None) | Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno),
            }
        }
    }

    fn from_raw(status: i32) -> Self {
        match (status >> 16, libc::WSTOPSIG(status)) {
            _ if libc::WIFEXITED(status) => Self::Exited(libc::WEXITSTATUS(status)),
            _ if libc::WIFSIGNALED(status) => Self::Killed(libc::WTERMSIG(status)),
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Self::Syscall,
            (0, signal) => Self::Signal(signal),
            (event, signal) => Self::Event(event, signal),
        }
    }

    pub fn is_death(self) -> bool {
        matches!(self, Self::Exited(_) | Self::Killed(_))
    }
}
