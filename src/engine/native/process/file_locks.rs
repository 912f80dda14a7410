//! Gives a fork the locks that its leader holds, on its own copies of the files. See proc_pid_fdinfo(5) and proc_locks(5).

use std::{fs, os::fd::AsRawFd, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use libc::*;

use super::{hazard::Hazard, run::Run};
use crate::tracer::{Remote, Tid};

/// Not every kernel that passes for Linux does.
static HOST_SHOWS_LOCKS: LazyLock<bool> = LazyLock::new(|| {
    let file = tempfile::tempfile().ok().filter(|file| file.try_lock().is_ok());
    let shown = |file: fs::File| Lock::shown(nix::unistd::gettid().into(), file.as_raw_fd() as u64).ok();
    file.and_then(shown).is_some_and(|locks| locks.len() == 1)
});

#[derive(Debug, PartialEq)]
pub(super) enum Lock {
    /// With the operation of `flock`.
    File(c_int),
    /// With the command of `fcntl`. A length of 0 has no end.
    Range { command: c_int, kind: c_int, start: u64, length: u64 },
}

impl Lock {
    /// Those that were taken through this descriptor or a duplicate of it.
    pub fn all_of(tid: Tid, descriptor: u64) -> Result<Vec<Self>> {
        ensure!(*HOST_SHOWS_LOCKS, "this kernel does not show which locks it holds");
        Self::shown(tid, descriptor)
    }

    fn shown(tid: Tid, descriptor: u64) -> Result<Vec<Self>> {
        let text = fs::read_to_string(tid.proc(format_args!("fdinfo/{descriptor}")))?;
        let lines = text.lines().filter_map(|line| line.strip_prefix("lock:"));
        lines
            .map(|line| Self::parse(line).with_context(|| format!("it holds an unknown lock: {}", line.trim())))
            .collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let [_, class, "ADVISORY", access, _, _, start, end] = Vec::from_iter(line.split_whitespace())[..] else {
            return None;
        };
        let (operation, kind) = match access {
            "READ" => (LOCK_SH, F_RDLCK),
            "WRITE" => (LOCK_EX, F_WRLCK),
            _ => return None,
        };
        let command = match class {
            "FLOCK" => return Some(Self::File(operation)),
            "POSIX" => F_SETLK,
            "OFDLCK" => F_OFD_SETLK,
            _ => return None,
        };
        let start = start.parse().ok()?;
        let length = if end == "EOF" { 0 } else { end.parse::<u64>().ok()?.checked_sub(start)? + 1 };
        Some(Self::Range { command, kind, start, length })
    }

    /// Call it last: closing any descriptor of a file drops the process's locks on it.
    pub fn take(&self, remote: &mut Remote, descriptor: u64) -> Result<()> {
        match *self {
            Self::File(operation) => remote.call(SYS_flock, &[descriptor, (operation | LOCK_NB) as u64])?,
            Self::Range { command, kind, start, length } => {
                let mut request = [0; size_of::<flock>()];
                let mut set = |at: usize, bytes: &[u8]| request[at..][..bytes.len()].copy_from_slice(bytes);
                set(std::mem::offset_of!(flock, l_type), &(kind as c_short).to_ne_bytes());
                set(std::mem::offset_of!(flock, l_start), &start.to_ne_bytes());
                set(std::mem::offset_of!(flock, l_len), &length.to_ne_bytes());
                let request = remote.place(&request)?;
                remote.call(SYS_fcntl, &[descriptor, command as u64, request])?
            }
        };
        Ok(())
    }
}

/// A checkpoint has no wrapper, and so would meet none of its locks.
pub(super) fn ensure_none_beside(owner: Tid, run: &Run) -> Result<()> {
    if run.calls.history.has_locked {
        for (other, entry) in run.tasks.descriptors_beside(owner.pid())? {
            let descriptor = entry.file_name().to_string_lossy().parse()?;
            ensure!(Lock::all_of(other, descriptor)?.is_empty(), Hazard::LockOfWrapper);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_lock_is_read_and_a_lease_is_not() {
        let range = |command, kind, start, length| Some(Lock::Range { command, kind, start, length });
        assert_eq!(Lock::parse("1: FLOCK  ADVISORY  READ 359 00:13:11691 0 EOF"), Some(Lock::File(LOCK_SH)));
        assert_eq!(Lock::parse("2: POSIX  ADVISORY  WRITE 359 00:13:11691 7 7"), range(F_SETLK, F_WRLCK, 7, 1));
        assert_eq!(Lock::parse("3: OFDLCK ADVISORY  READ -1 00:13:11691 9 EOF"), range(F_OFD_SETLK, F_RDLCK, 9, 0));
        assert_eq!(Lock::parse("4: LEASE  ACTIVE    READ 359 00:13:11691 0 EOF"), None);
        assert!(*HOST_SHOWS_LOCKS);
    }
}
