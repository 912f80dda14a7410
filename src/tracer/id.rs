//! A thread's id.

use std::{fmt, path::PathBuf};

use nix::unistd::Pid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tid(pub i32);

impl From<Pid> for Tid {
    fn from(pid: Pid) -> Self {
        Self(pid.as_raw())
    }
}

impl fmt::Display for Tid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Tid {
    /// The same number, as `nix` wants it.
    pub fn pid(self) -> Pid {
        Pid::from_raw(self.0)
    }

    /// This thread's own entry below `/proc`, such as `maps` or `fd/3`.
    pub fn proc(self, entry: impl fmt::Display) -> PathBuf {
        format!("/proc/{self}/task/{self}/{entry}").into()
    }
}
