//! The system calls, other than those on paths, that the run stops for: those that make shortcuts unsound, those
//! that map code, and those that could hurt other processes.

use std::fmt;

use libc::{SIGKILL, SYS_getpid};

use crate::{
    syscalls::{self, Call, Effect, Receiver, State},
    tracer::Trap,
};

/// State outside the process's own memory and plain files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hazard {
    Children,
    Sockets,
    KernelObjects,
    SharedMemory,
    Timers,
    Signals,
    FileLocks,
    OwnIds,
    UnforkableMemory,
    AsynchronousIo,
    /// With this number.
    UnknownCall(i64),
}

impl Hazard {
    /// The one that this call brings, whatever its descriptors stand for.
    pub fn of(call: &Call) -> Option<Self> {
        call.effects().find_map(|effect| match effect {
            Effect::Leaves(state) => Self::of_state(state),
            Effect::Sends(..) => Some(Self::Signals),
            Effect::Unknown => Some(Self::UnknownCall(call.number)),
            _ => None,
        })
    }

    fn of_state(state: State) -> Option<Self> {
        Some(match state {
            State::Socket => Self::Sockets,
            State::Channel => Self::KernelObjects,
            State::SharedMemory => Self::SharedMemory,
            State::Timer => Self::Timers,
            State::SignalDescriptor => Self::Signals,
            State::FileLock => Self::FileLocks,
            State::OwnedFutex => Self::OwnIds,
            State::UnforkableMemory => Self::UnforkableMemory,
            State::AsynchronousIo => Self::AsynchronousIo,
            // The tracer hears of each new task, and a checkpoint looks at every open descriptor.
            State::Task | State::Handle => return None,
            // These are taken to make no difference to a checkpoint.
            State::MemoryLock | State::Setting | State::SystemWide => return None,
        })
    }
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Children => "starts child processes",
            Self::Sockets => "uses sockets",
            Self::KernelObjects => "uses pipes, queues or event descriptors",
            Self::SharedMemory => "uses shared mappings",
            Self::Timers => "sets timers",
            Self::Signals => "sends or receives signals",
            Self::FileLocks => "locks files",
            Self::OwnIds => "depends on its process or thread ids",
            Self::UnforkableMemory => "has memory that a fork does not copy",
            Self::AsynchronousIo => "uses asynchronous I/O",
            Self::UnknownCall(number) => return write!(f, "makes system call {number}, which carolfi does not know"),
        })
    }
}

/// Every call that a run stops for.
pub fn traps() -> impl Iterator<Item = Trap> {
    let is_guarded = |effect| match effect {
        Effect::Leaves(state) => Hazard::of_state(state).is_some(),
        Effect::Unknown | Effect::Sends(..) | Effect::SetsDeathSignal(_) | Effect::StartsUntracedTask => true,
        Effect::MapsCode | Effect::MapsShared | Effect::UsesAffinity => true,
        _ => false,
    };
    crate::workspace::traps().chain(syscalls::traps(is_guarded))
}

/// Why a run stopped for a call.
pub(super) enum Guarded {
    Hazard(Hazard),
    /// The first argument names the receiver: by its id, or by a descriptor.
    Signal {
        signal: i32,
        by_descriptor: bool,
    },
    /// The caller asks for SIGKILL when its parent ends.
    KillWithParent,
    HiddenClone,
    Mapping,
    OwnId,
    Affinity,
}

pub(super) fn classify(call: &Call) -> Option<Guarded> {
    let guarded = call.effects().find_map(|effect| match effect {
        Effect::Sends(signal, receiver) => Some(Guarded::Signal {
            signal: call.arguments[signal] as i32,
            by_descriptor: receiver == Receiver::Descriptor,
        }),
        Effect::SetsDeathSignal(signal) if call.arguments[signal] == SIGKILL as u64 => Some(Guarded::KillWithParent),
        Effect::StartsUntracedTask => Some(Guarded::HiddenClone),
        Effect::MapsCode | Effect::MapsShared => Some(Guarded::Mapping),
        Effect::UsesAffinity => Some(Guarded::Affinity),
        _ => None,
    });
    guarded.or_else(|| Hazard::of(call).map(Guarded::Hazard)).or((call.number == SYS_getpid).then_some(Guarded::OwnId))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::syscalls::examples;

    fn trapped() -> Vec<Call> {
        let traps: Vec<_> = traps().collect();
        examples().filter(|call| traps.iter().any(|trap| trap.matches(call.number, call.arguments))).collect()
    }

    #[test]
    fn every_call_that_needs_a_guard_is_trapped() {
        let trapped = trapped();
        // Only some golden runs count the calls of `getpid`.
        for call in examples().filter(|call| !matches!(classify(call), None | Some(Guarded::OwnId))) {
            assert!(trapped.contains(&call), "{call} {:x?}", call.arguments);
        }
    }

    #[test]
    fn the_calls_that_programs_make_all_the_time_are_not_trapped() {
        let frequent = "read write readv writev pread64 pwrite64 close lseek fstat getdents64 brk munmap mremap \
                        ppoll epoll_pwait recvfrom recvmsg sendmsg clock_gettime clock_nanosleep sched_yield getpid \
                        gettid getrandom rt_sigaction rt_sigprocmask rt_sigreturn clone3 wait4 fsync mprotect";
        let trapped = trapped();
        let names: BTreeSet<_> = trapped.iter().filter_map(Call::name).collect();
        for name in frequent.split_whitespace() {
            assert!(examples().any(|call| call.name() == Some(name)) && !names.contains(name), "{name}");
        }
        for number in [libc::SYS_futex, libc::SYS_mmap, libc::SYS_madvise, libc::SYS_fcntl, libc::SYS_ioctl] {
            assert!(!trapped.contains(&Call::new(number, [0; 6])), "{number}");
        }
    }
}
