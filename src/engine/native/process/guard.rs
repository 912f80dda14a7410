//! The system calls, other than those on paths, that the run stops for: those that make shortcuts unsound, those
//! that map code, and those that could hurt other processes.

use std::fmt;

use libc::*;

use crate::tracer::Trap;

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
        })
    }
}

pub(super) const fn when(call: i64, argument: u8, mask: i32, value: i32) -> Trap {
    Trap::When { call, argument, mask: mask as u32, value: value as u32 }
}

const HAZARDS: &[(Hazard, &[Trap])] = {
    use Trap::Always;
    &[
        (Hazard::Sockets, &[Always(SYS_socket), Always(SYS_socketpair)]),
        (
            Hazard::KernelObjects,
            &[
                Always(SYS_pipe),
                Always(SYS_pipe2),
                Always(SYS_eventfd),
                Always(SYS_eventfd2),
                Always(SYS_epoll_create),
                Always(SYS_epoll_create1),
                Always(SYS_inotify_init),
                Always(SYS_inotify_init1),
                Always(SYS_semget),
                Always(SYS_msgget),
                Always(SYS_mq_open),
                Always(SYS_perf_event_open),
            ],
        ),
        (Hazard::SharedMemory, &[Always(SYS_shmat), Always(SYS_memfd_create)]),
        (
            Hazard::Timers,
            &[Always(SYS_alarm), Always(SYS_setitimer), Always(SYS_timer_create), Always(SYS_timerfd_create)],
        ),
        (Hazard::Signals, &[Always(SYS_signalfd), Always(SYS_signalfd4)]),
        (
            Hazard::FileLocks,
            &[
                Always(SYS_flock),
                when(SYS_fcntl, 1, -1, F_SETLK),
                when(SYS_fcntl, 1, -1, F_SETLKW),
                when(SYS_fcntl, 1, -1, F_OFD_SETLK),
                when(SYS_fcntl, 1, -1, F_OFD_SETLKW),
            ],
        ),
        (Hazard::OwnIds, &[when(SYS_futex, 1, 0x7f, FUTEX_LOCK_PI), when(SYS_futex, 1, 0x7f, FUTEX_LOCK_PI2)]),
        (
            Hazard::UnforkableMemory,
            &[
                when(SYS_madvise, 2, -1, MADV_DONTFORK),
                when(SYS_madvise, 2, -1, MADV_WIPEONFORK),
                Always(SYS_userfaultfd),
            ],
        ),
        (Hazard::AsynchronousIo, &[Always(SYS_io_setup), Always(SYS_io_uring_setup)]),
    ]
};

/// The calls that send a signal, and the argument that holds it. Those before it name the receiver.
const SIGNALLING: [(i64, usize); 6] = [
    (SYS_kill, 1),
    (SYS_tkill, 1),
    (SYS_tgkill, 2),
    (SYS_rt_sigqueueinfo, 1),
    (SYS_rt_tgsigqueueinfo, 2),
    (SYS_pidfd_send_signal, 1),
];

const HIDDEN_CLONE: Trap = when(SYS_clone, 0, CLONE_UNTRACED, CLONE_UNTRACED);
const DEATH_WITH_PARENT: Trap = when(SYS_prctl, 0, -1, PR_SET_PDEATHSIG);

/// Every call that a run stops for.
pub fn traps() -> impl Iterator<Item = Trap> {
    let mappings = [when(SYS_mmap, 2, PROT_EXEC, PROT_EXEC), when(SYS_mmap, 3, MAP_SHARED, MAP_SHARED)];
    let always = SIGNALLING.map(|(call, _)| call).into_iter().chain([SYS_sched_getaffinity, SYS_sched_setaffinity]);
    let hazards = HAZARDS.iter().flat_map(|(_, traps)| traps.iter().copied());
    crate::workspace::traps()
        .chain(hazards)
        .chain(mappings)
        .chain([HIDDEN_CLONE, DEATH_WITH_PARENT])
        .chain(always.map(Trap::Always))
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

pub(super) fn classify(call: i64, arguments: [u64; 6]) -> Option<Guarded> {
    let is_made = |traps: &[Trap]| traps.iter().any(|trap| trap.matches(call, arguments));
    if let Some((hazard, _)) = HAZARDS.iter().find(|(_, traps)| is_made(traps)) {
        Some(Guarded::Hazard(*hazard))
    } else if let Some((_, signal)) = SIGNALLING.iter().find(|(sender, _)| *sender == call) {
        Some(Guarded::Signal { signal: arguments[*signal] as i32, by_descriptor: call == SYS_pidfd_send_signal })
    } else if is_made(&[DEATH_WITH_PARENT]) && arguments[1] == SIGKILL as u64 {
        Some(Guarded::KillWithParent)
    } else if is_made(&[HIDDEN_CLONE]) {
        Some(Guarded::HiddenClone)
    } else if call == SYS_mmap {
        Some(Guarded::Mapping)
    } else if call == SYS_getpid {
        Some(Guarded::OwnId)
    } else {
        [SYS_sched_getaffinity, SYS_sched_setaffinity].contains(&call).then_some(Guarded::Affinity)
    }
}

/// How many of its first arguments are ids of threads or processes.
pub(super) fn id_arguments(call: i64) -> usize {
    match SIGNALLING.iter().find(|(sender, _)| *sender == call) {
        Some((_, signal)) if call != SYS_pidfd_send_signal => *signal,
        _ => usize::from([SYS_sched_getaffinity, SYS_sched_setaffinity].contains(&call)),
    }
}
