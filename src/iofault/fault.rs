//! The ways in which a file call can fail.

use serde::Serialize;

use crate::storage::recorder::CallKind;

/// A name in `--errors`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Error {
    /// An I/O error, in any call but a sync
    Eio,
    /// A full disk, once and from then on
    Enospc,
    /// A write that moves only a part
    Short,
    /// A sync that fails and drops the data
    Fsync,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    pub error: Error,
    /// Every later call that needs room fails too.
    pub lasts: bool,
    /// The call is the one of this name that follows so many others. Paths would not do: temporary ones differ.
    pub call: &'static str,
    pub calls_before: usize,
}

impl Error {
    /// For each fault that it has in store for such a call, whether that lasts.
    pub fn durations(self, kind: &CallKind) -> &'static [bool] {
        match (self, kind) {
            (Self::Eio, CallKind::Sync(_)) => &[],
            (Self::Enospc, CallKind::Write { .. } | CallKind::Allocate) => &[false, true],
            (Self::Eio, _)
            | (Self::Enospc, CallKind::Close(_))
            | (Self::Short, CallKind::Write { short: Some(_) })
            | (Self::Fsync, CallKind::Sync(_)) => &[false],
            _ => &[],
        }
    }
}
