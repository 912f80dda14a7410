//! The listed calls of a run that decide what must be looked for before a fork.

use libc::{F_OFD_SETLK, F_OFD_SETLKW, SYS_fcntl, SYS_flock, SYS_socket};

use crate::{
    syscalls::{Call, Effect},
    tracer::Trap,
};

/// Every run stops for locks anyway.
pub(super) const TRAPS: [Trap; 1] = [Trap::Always(SYS_socket)];

#[derive(Default, Clone, Copy)]
pub(super) struct CallHistory {
    /// Through which it may have sent a descriptor to a process outside the run.
    pub has_had_socket: bool,
    pub has_locked: bool,
    pub has_locked_description: bool,
}

impl CallHistory {
    pub fn note(&mut self, call: &Call) {
        self.has_had_socket |= call.number == SYS_socket;
        self.has_locked |= call.has(Effect::Locks(0));
        self.has_locked_description |= locks_description(call);
    }
}

/// Such a lock lasts as long as any descriptor or mapping that came from the same `open`.
pub(super) fn locks_description(call: &Call) -> bool {
    call.number == SYS_flock
        || (call.number == SYS_fcntl && [F_OFD_SETLK, F_OFD_SETLKW].contains(&(call.arguments[1] as i32)))
}
