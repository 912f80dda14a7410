//! What `/proc` tells of an open descriptor; see proc_pid_fdinfo(5).

use std::{fs, io};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FdInfo {
    pub position: u64,
    /// Those of `open`.
    pub flags: i32,
    /// As in `mountinfo`.
    pub mount_id: Option<i32>,
    /// For a pidfd, the process that it stands for.
    pub pid: Option<i32>,
}

impl FdInfo {
    pub fn of(thread: i32, descriptor: i32) -> io::Result<Self> {
        Self::read(&format!("/proc/{thread}/task/{thread}/fdinfo/{descriptor}"))
    }

    pub fn of_own(descriptor: i32) -> io::Result<Self> {
        Self::read(&format!("/proc/self/fdinfo/{descriptor}"))
    }

    fn read(path: &str) -> io::Result<Self> {
        let text = fs::read_to_string(path)?;
        Self::parse(&text).ok_or_else(|| io::Error::other(format!("{path} has no position or no flags")))
    }

    fn parse(text: &str) -> Option<Self> {
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        Some(Self {
            position: field("pos:")?.parse().ok()?,
            flags: i32::from_str_radix(field("flags:")?, 8).ok()?,
            mount_id: field("mnt_id:").and_then(|id| id.parse().ok()),
            pid: field("Pid:").and_then(|id| id.parse().ok()),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::{io::Write, os::fd::AsRawFd};

    use super::*;

    #[test]
    fn an_open_file_shows_its_position_its_flags_and_its_mount() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"twelve bytes").unwrap();
        let info = FdInfo::of(nix::unistd::gettid().as_raw(), file.as_raw_fd()).unwrap();
        assert_eq!(info.position, 12);
        assert_eq!(info.flags & (libc::O_ACCMODE | libc::O_CLOEXEC), libc::O_RDWR | libc::O_CLOEXEC);
        assert!(info.mount_id.is_some() && info.pid.is_none());
        assert_eq!(FdInfo::of_own(file.as_raw_fd()).unwrap(), info);
        assert_eq!(FdInfo::of_own(-1).unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
