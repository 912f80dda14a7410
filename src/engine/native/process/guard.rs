//! The system calls, other than those on paths, that a run stops for: those that map code, those that could hurt other
//! processes, and those that a shortcut or a stop must know of.

use libc::SIGKILL;

use super::call_history;
use crate::{
    syscalls::{self, Call, Effect, Inheritance, Question, Receiver},
    tracer::Trap,
};

/// The calls that every run stops for.
pub fn traps() -> impl Iterator<Item = Trap> {
    let is_guarded = |effect| {
        use Effect::*;
        matches!(effect, Unknown | Sends(..) | SetsDeathSignal(_) | StartsUntracedTask | MapsCode | UsesAffinity)
            || matches!(effect, AllowsTimeouts | SetsTrapAction | Marks)
    };
    crate::workspace::traps().chain(syscalls::traps(is_guarded))
}

/// The further calls that a run stops for if it is to have any shortcut.
pub fn hazard_traps() -> Vec<Trap> {
    let mut traps =
        Inheritance::traps(|call| matches!(call, Inheritance::Unlisted | Inheritance::Asks(Question::ExitWord)));
    traps.extend(call_history::TRAPS.into_iter().chain(syscalls::lasting_traps()));
    traps
}

/// Why a run stopped for a call.
pub(super) enum Guarded {
    /// The first argument names the receiver: by its id, or by a descriptor.
    Signal {
        signal: i32,
        by_descriptor: bool,
    },
    /// The caller asks for SIGKILL when its parent ends.
    KillWithParent,
    HiddenClone,
    Code,
    Affinity,
}

pub(super) fn classify(call: &Call) -> Option<Guarded> {
    call.effects().find_map(|effect| match effect {
        Effect::Sends(signal, receiver) => Some(Guarded::Signal {
            signal: call.arguments[signal] as i32,
            by_descriptor: receiver == Receiver::Descriptor,
        }),
        Effect::SetsDeathSignal(signal) if call.arguments[signal] == SIGKILL as u64 => Some(Guarded::KillWithParent),
        Effect::StartsUntracedTask => Some(Guarded::HiddenClone),
        Effect::MapsCode => Some(Guarded::Code),
        Effect::UsesAffinity => Some(Guarded::Affinity),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::syscalls::examples;

    fn trapped() -> Vec<Call> {
        let traps: Vec<_> = traps().chain(hazard_traps()).collect();
        examples().filter(|call| traps.iter().any(|trap| trap.matches(call.number, call.arguments))).collect()
    }

    #[test]
    fn every_call_that_needs_a_guard_is_trapped() {
        let trapped = trapped();
        for call in examples().filter(|call| classify(call).is_some() || Inheritance::of(call) == Inheritance::Unlisted)
        {
            assert!(trapped.contains(&call), "{call} {:x?}", call.arguments);
        }
    }

    #[test]
    fn the_calls_that_programs_make_all_the_time_are_not_trapped() {
        let frequent = "read write readv writev pread64 pwrite64 close lseek fstat getdents64 brk munmap mremap \
                        ppoll epoll_pwait recvfrom recvmsg sendmsg clock_gettime sched_yield getpid \
                        gettid getrandom rt_sigprocmask rt_sigreturn clone3 wait4 fsync mprotect";
        let trapped = trapped();
        let names: BTreeSet<_> = trapped.iter().filter_map(Call::name).collect();
        for name in frequent.split_whitespace() {
            assert!(examples().any(|call| call.name() == Some(name)) && !names.contains(name), "{name}");
        }
        for number in
            [libc::SYS_rt_sigaction, libc::SYS_futex, libc::SYS_mmap, libc::SYS_madvise, libc::SYS_clock_gettime]
        {
            assert!(!trapped.contains(&Call::new(number, [0; 6])), "{number}");
        }
        assert!(!trapped.contains(&Call::new(libc::SYS_fcntl, [0, libc::F_GETFL as u64, 0, 0, 0, 0])));
    }
}
