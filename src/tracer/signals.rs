//! A thread's signals, as `/proc` tells them.

use std::fs;

use libc::{SIGCHLD, SIGCONT, SIGURG, SIGWINCH};

use super::tid::Tid;

const IGNORED_BY_DEFAULT: u64 = signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH);

/// In a mask, or another set of signals.
pub const fn signal_bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// All are empty for a thread that is gone.
pub struct SignalSets {
    /// For the thread or for its process.
    pub pending: u64,
    /// Within a call such as `ppoll`, that call's own mask.
    pub blocked: u64,
    /// By `SIG_IGN`.
    pub ignored: u64,
    pub caught: u64,
}

impl SignalSets {
    pub fn of(tid: Tid) -> Self {
        let status = status(tid);
        let set = |name| field(&status, name).and_then(|digits| u64::from_str_radix(digits, 16).ok()).unwrap_or(0);
        Self {
            pending: set("SigPnd:") | set("ShdPnd:"),
            blocked: set("SigBlk:"),
            ignored: set("SigIgn:"),
            caught: set("SigCgt:"),
        }
    }

    /// Whether the kernel would have dropped it unseen, but for the tracer.
    pub fn discards(&self, signal: i32) -> bool {
        (self.ignored | IGNORED_BY_DEFAULT & !self.caught) & signal_bit(signal) != 0
    }
}

/// Whether the calling thread traces it.
pub(super) fn is_tracee(tid: Tid) -> bool {
    field(&status(tid), "TracerPid:").and_then(|id| id.parse().ok()) == Some(nix::unistd::gettid().as_raw())
}

fn status(tid: Tid) -> String {
    String::from_utf8_lossy(&fs::read(tid.proc("status")).unwrap_or_default()).into_owned()
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}
