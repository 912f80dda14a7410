//! The calls of a run that decide what must be looked for before a fork.

use std::{collections::BTreeSet, fs::Metadata, os::unix::fs::MetadataExt, time::SystemTime};

use libc::{F_OFD_SETLK, F_OFD_SETLKW, SYS_fcntl, SYS_flock, SYS_socket};

use crate::{
    syscalls::{Call, Effect},
    tracer::{Tid, Trap},
};

/// Every run stops for locks anyway.
pub(super) const TRAPS: [Trap; 1] = [Trap::Always(SYS_socket)];

/// After so many unlisted calls, setting a timer is a hazard too, so that a program is not stopped for ever more of them.
pub(super) const MOST_TIMER_CALLS: u32 = 100;

#[derive(Default)]
pub(super) struct CallHistory {
    /// Through which it may have sent a descriptor to a process outside the run.
    pub has_had_socket: bool,
    pub has_set_timer: bool,
    pub has_locked: bool,
    /// The files of the calls for which [`locks_description`] holds. An inode's number alone is soon used again.
    locked_descriptions: BTreeSet<(u64, Option<SystemTime>)>,
}

impl CallHistory {
    pub fn note(&mut self, tid: Tid, call: &Call) {
        self.has_had_socket |= call.number == SYS_socket;
        self.has_set_timer |= sets_interval_timer(call);
        self.has_locked |= call.has(Effect::Locks(0));
        if locks_description(call)
            && let Ok(file) = tid.proc(format_args!("fd/{}", call.arguments[0] as i32)).metadata()
        {
            self.locked_descriptions.insert((file.ino(), file.created().ok()));
        }
    }

    pub fn has_locked_description(&self, file: &Metadata) -> bool {
        self.locked_descriptions.contains(&(file.ino(), file.created().ok()))
    }
}

/// Such a lock lasts as long as any descriptor or mapping that came from the same `open`.
pub(super) fn locks_description(call: &Call) -> bool {
    call.number == SYS_flock
        || (call.number == SYS_fcntl && [F_OFD_SETLK, F_OFD_SETLKW].contains(&(call.arguments[1] as i32)))
}

pub(super) fn sets_interval_timer(call: &Call) -> bool {
    matches!(call.name(), Some("alarm" | "setitimer"))
}
