//! Why a tracee has stopped or ended.

use nix::sys::ptrace;

use super::{memory::Memory, status::Status, tid::Tid};
use crate::{
    arch::{self, SyscallRegisters},
    sys::ptrace::Control,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spawn {
    Thread,
    Process,
    /// The parent sleeps, deaf to interrupts, until [`Event::VforkDone`].
    Vfork,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Exited(i32),
    Killed(i32),
    /// About to receive this signal, if the tracer passes it on.
    Signal(i32),
    /// About to make a call that the filter traps. Resume with `ToSyscall` to see its result.
    Trapped,
    /// At the entry to or the exit from a call, after `ToSyscall`.
    Syscall,
    Spawned {
        child: Tid,
        kind: Spawn,
        flags: u64,
        /// The word that the kernel clears when the child ends, or 0.
        clear_tid: u64,
    },
    VforkDone,
    /// The thread that called `exec` had the id `former`, and now has its process's.
    Exec {
        former: Tid,
    },
    /// On its way out, with its memory still in place. It never stops again.
    Exiting,
    /// After an interrupt, or at a new thread's start.
    Paused,
    /// Stopped by job control.
    GroupStop,
}

impl Event {
    pub(super) fn decode(tid: Tid, status: Status) -> nix::Result<Self> {
        let other = || ptrace::getevent(tid.pid()).map(|id| Tid(id as i32));
        Ok(match status {
            Status::Exited(code) => Self::Exited(code),
            Status::Killed(signal) => Self::Killed(signal),
            Status::Signal(signal) => Self::Signal(signal),
            Status::Syscall => Self::Syscall,
            Status::Event(libc::PTRACE_EVENT_SECCOMP, _) => Self::Trapped,
            Status::Event(
                event @ (libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE),
                _,
            ) => spawned(tid, other()?, event)?,
            Status::Event(libc::PTRACE_EVENT_VFORK_DONE, _) => Self::VforkDone,
            Status::Event(libc::PTRACE_EVENT_EXEC, _) => Self::Exec { former: other()? },
            Status::Event(libc::PTRACE_EVENT_EXIT, _) => Self::Exiting,
            Status::Event(_, libc::SIGTRAP) => Self::Paused,
            Status::Event(..) => Self::GroupStop,
        })
    }

    /// Lets the thread go on from it as it would have with no tracer.
    pub fn pass_on(self, tid: Tid) -> nix::Result<()> {
        match self {
            Self::Exited(_) | Self::Killed(_) => Ok(()),
            Self::Signal(signal) => tid.resume(Control::Continue, signal),
            Self::GroupStop => tid.resume(Control::Listen, 0),
            _ => tid.resume(Control::Continue, 0),
        }
    }
}

/// The kind of event tells only the child's exit signal, so the call's own flags decide.
fn spawned(parent: Tid, child: Tid, event: i32) -> nix::Result<Event> {
    let registers = parent.registers()?;
    let arguments = registers.arguments();
    let (flags, tid_word) = match registers.syscall() {
        libc::SYS_clone => (arguments[0], arguments[arch::CLONE_CHILD_TID]),
        libc::SYS_clone3 => {
            let read = Memory::open(parent).and_then(|memory| memory.words::<3>(arguments[0]));
            read.map(|[flags, _, tid_word]| (flags, tid_word)).map_err(|_| nix::Error::ESRCH)?
        }
        _ if event == libc::PTRACE_EVENT_VFORK => ((libc::CLONE_VFORK | libc::CLONE_VM) as u64, 0),
        _ => (0, 0),
    };
    let has = |flag: i32| flags & flag as u64 != 0;
    let kind = match (has(libc::CLONE_THREAD), has(libc::CLONE_VFORK)) {
        (true, _) => Spawn::Thread,
        (_, true) => Spawn::Vfork,
        _ => Spawn::Process,
    };
    Ok(Event::Spawned { child, kind, flags, clear_tid: if has(libc::CLONE_CHILD_CLEARTID) { tid_word } else { 0 } })
}
