//! One traced thread.

use nix::unistd::Pid;

use super::interrupted_call::CurrentCall;
use crate::{syscalls::Question, tracer::Rewrite};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Running,
    /// Between two instructions, where its state can be read, changed and copied.
    Parked,
    /// In any other stop. It goes on with this signal, or 0.
    Held(i32),
    /// Stopped by job control.
    Listening,
    Exiting,
}

/// Why a thread must stop again as its current call returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum AtReturn {
    NewCode,
    NewMask,
    ClockReading,
    Answer(Question),
}

pub struct Thread {
    /// From 1, in order of creation.
    pub number: u32,
    pub process: Pid,
    /// When parked: it was in a system call, and it was asleep there.
    pub in_syscall: bool,
    pub waiting: bool,
    pub(super) state: State,
    pub(super) in_vfork: bool,
    /// Until its `exec`.
    pub(super) is_child_of_vfork: bool,
    pub(super) rewrite: Option<Rewrite>,
    pub(super) at_return: Option<AtReturn>,
    pub(super) call: CurrentCall,
    /// It had `SIGTRAP` blocked when it last went on. False while masks are not followed.
    pub(super) blocks_trap: bool,
    /// The last signal that it got, if that may kill it.
    pub(super) fatal_signal: Option<i32>,
    /// The call that it sleeps in, which the kernel hides behind `restart_syscall` after one interruption.
    pub(super) sleeps_in: i64,
    pub(super) clear_tid: u64,
    pub(super) timer: Option<u64>,
}

impl Thread {
    pub(super) fn new(number: u32, process: Pid, state: State) -> Self {
        Self {
            number,
            process,
            in_syscall: false,
            waiting: false,
            state,
            in_vfork: false,
            is_child_of_vfork: false,
            rewrite: None,
            at_return: None,
            call: CurrentCall::default(),
            blocks_trap: false,
            fatal_signal: None,
            sleeps_in: -1,
            clear_tid: 0,
            timer: None,
        }
    }

    /// For the copy of a parked thread in a fork. Its registers and its mask are the caller's to copy.
    pub(super) fn for_fork(&self, process: Pid) -> Self {
        let Self { number, in_syscall, waiting, sleeps_in, clear_tid, .. } = *self;
        let fresh = Self::new(number, process, State::Parked);
        Self { in_syscall, waiting, sleeps_in, clear_tid, call: self.call.clone(), ..fresh }
    }

    pub fn is_stopped_by_signal(&self) -> bool {
        self.state == State::Listening
    }

    /// Whether it is in no stop of ours. It may sleep.
    pub fn is_running(&self) -> bool {
        self.state == State::Running
    }
}
