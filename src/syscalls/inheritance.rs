//! The calls that a fork is known to survive: what they leave in the kernel, a fork has too, and what they tell, they
//! would tell a fork. It is an allow-list, written from fork(2), clone(2) and mmap(2).
//!
//! A call that makes a descriptor, a mapping, a lock or a child is listed, since a look at the process shows whether it
//! still has one.

use std::sync::LazyLock;

use libc::*;

use self::{Inheritance::*, Question::*};
use super::{call::Call, effect::MARK, index};
use crate::tracer::{Test, Trap};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inheritance {
    /// A fork can tell no difference.
    Whole,
    /// It leaves nothing that a fork lacks. It asks for something that a fork has anew, in a way that can be corrected.
    Asks(Question),
    /// It leaves nothing that a fork lacks, but may act otherwise in one.
    Differs,
    /// It may leave anything.
    Unlisted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Question {
    /// Its result is an id.
    OwnId,
    /// Its arguments may hold one.
    ById,
    /// These three fill their argument with counters, which start from zero in a fork.
    CpuClock,
    ResourceUsage,
    ProcessTimes,
    /// A `stat` or a `statx` in this argument. A copy of a file has another inode.
    Status(usize),
    ExtendedStatus(usize),
    /// A copy of a folder may list in another order.
    Listing,
    /// It changes or locks what its first argument has open, which must be the fork's own.
    ByDescriptor,
    /// The same, and of the locks in its way it tells one, with its owner's id.
    LockTest,
    /// The kernel releases the robust mutexes that hold the thread's id.
    ThreadExit,
    /// The word to clear at the thread's exit, which a fork must be given.
    ExitWord,
}

/// Names, what holds for them, and the cases in which it does not. The first case that applies counts.
type Entry = (&'static str, Inheritance, &'static [(Test, Inheritance)]);

const fn is(argument: usize, value: c_int) -> Test {
    Test::Equals { argument, mask: !0, value: value as u32 }
}

const fn is_none_of(argument: usize, values: &'static [c_int]) -> Test {
    Test::NoneOf { argument, mask: !0, values }
}

const FUTEX_COMMAND: u32 = !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME) as u32;
/// The others put a thread's id into the lock.
const FUTEX_COMMANDS: &[c_int] =
    &[FUTEX_WAIT, FUTEX_WAKE, FUTEX_REQUEUE, FUTEX_CMP_REQUEUE, FUTEX_WAKE_OP, FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET];
pub(super) const GUARD_INSTALL: c_int = 102;
const GUARD_REMOVE: c_int = 103;
#[rustfmt::skip]
const ADVICE: &[c_int] = &[
    MADV_NORMAL, MADV_RANDOM, MADV_SEQUENTIAL, MADV_WILLNEED, MADV_DONTNEED, MADV_FREE, MADV_HUGEPAGE, MADV_NOHUGEPAGE,
    MADV_DONTDUMP, MADV_DODUMP, MADV_COLD, MADV_PAGEOUT, MADV_POPULATE_READ, MADV_POPULATE_WRITE, GUARD_INSTALL,
    GUARD_REMOVE,
];
#[rustfmt::skip]
const WALL_CLOCKS: &[c_int] = &[
    CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_REALTIME_COARSE, CLOCK_MONOTONIC_COARSE, CLOCK_BOOTTIME,
    CLOCK_TAI,
];
const FILE_COMMANDS: &[c_int] = &[
    F_DUPFD,
    F_DUPFD_CLOEXEC,
    F_GETFD,
    F_SETFD,
    F_GETFL,
    F_SETFL,
    F_GETPIPE_SZ,
    F_SETPIPE_SZ,
    F_ADD_SEALS,
    F_GET_SEALS,
    F_SETLK,
    F_SETLKW,
    F_GETLK,
    F_OFD_SETLK,
    F_OFD_SETLKW,
    F_OFD_GETLK,
];
#[rustfmt::skip]
const REQUESTS: &[c_int] = &[
    TCGETS as _, TCGETS2 as _, TIOCGWINSZ as _, TIOCGPGRP as _, FIONREAD as _, FIOCLEX as _, FIONCLEX as _, FIONBIO as _,
];
const OPTIONS: &[c_int] =
    &[PR_GET_DUMPABLE, PR_SET_DUMPABLE, PR_SET_NAME, PR_GET_NAME, PR_CAPBSET_READ, PR_SET_VMA, MARK];
/// The bases of two segments, which are registers, and two ways to ask for the shadow stack's status.
const ARCHITECTURE_OPTIONS: &[c_int] = &[0x1001, 0x1002, 0x1003, 0x1004, 0x3001, 0x5005];
const SO_ZEROCOPY: c_int = 60;

#[rustfmt::skip]
const LIST: &[Entry] = &[
    // Files. A fork gets its own copy of each private one, and opens each anew at its offset.
    ("read pread64 readv preadv preadv2 write pwrite64 writev pwritev pwritev2 sendfile copy_file_range readahead \
      fadvise64 ftruncate fsync fdatasync syncfs sync sync_file_range close close_range dup dup2 dup3 fstatfs \
      open openat openat2 creat truncate statfs access faccessat faccessat2 readlink readlinkat mkdir mkdirat mknod \
      mknodat symlink symlinkat link unlink unlinkat rmdir rename renameat renameat2 chmod fchmodat fchmodat2 \
      chown lchown fchownat utime utimes futimesat utimensat getcwd chdir fchdir umask", Whole, &[]),
    // No look shows whether a file without a name may be given one.
    ("linkat", Whole, &[(Test::AnyBit { argument: 4, mask: (AT_EMPTY_PATH | AT_SYMLINK_FOLLOW) as u32 }, Differs)]),
    ("fchmod fchown flock", Asks(ByDescriptor), &[]),
    ("stat lstat fstat", Asks(Status(1)), &[]),
    ("newfstatat fstatat", Asks(Status(2)), &[]),
    ("statx", Asks(ExtendedStatus(4)), &[]),
    ("getdents getdents64", Asks(Listing), &[]),
    // A copy has no extended attributes, and other holes.
    ("getxattr lgetxattr fgetxattr getxattrat listxattr llistxattr flistxattr listxattrat", Differs, &[]),
    ("lseek", Whole, &[(is_none_of(2, &[SEEK_SET, SEEK_CUR, SEEK_END]), Differs)]),
    ("fallocate", Whole, &[]),
    ("fcntl", Whole, &[
        (is(1, F_SETFL), Asks(ByDescriptor)),
        (is(1, F_SETLK), Asks(ByDescriptor)),
        (is(1, F_SETLKW), Asks(ByDescriptor)),
        (is(1, F_OFD_SETLK), Asks(ByDescriptor)),
        (is(1, F_OFD_SETLKW), Asks(ByDescriptor)),
        (is(1, F_GETLK), Asks(LockTest)),
        (is(1, F_OFD_GETLK), Asks(LockTest)),
        (is_none_of(1, FILE_COMMANDS), Unlisted),
    ]),
    ("ioctl", Whole, &[
        (is(1, FIONBIO as _), Asks(ByDescriptor)),
        // As `cp` tries first. It leaves only a file's bytes.
        (is(1, FICLONE as _), Differs),
        (is_none_of(1, REQUESTS), Unlisted),
    ]),

    // Other descriptors.
    ("pipe pipe2 eventfd eventfd2 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 poll ppoll \
      select pselect6 splice tee memfd_create timerfd_create timerfd_settime timerfd_gettime socket socketpair bind \
      connect listen accept accept4 shutdown getsockname getpeername sendto recvfrom sendmsg sendmmsg recvmsg recvmmsg",
      Whole, &[]),
    // These tell of process ids.
    ("getsockopt signalfd signalfd4 rt_sigtimedwait pidfd_open", Differs, &[]),
    ("setsockopt", Differs, &[(is(2, SO_ZEROCOPY), Unlisted)]),

    // Memory.
    ("brk munmap mremap mprotect msync mbind set_mempolicy munlock munlockall", Whole, &[]),
    // A fork wipes `MAP_DROPPABLE` pages, as the kernel may at any time.
    ("mmap", Whole, &[(Test::AnyBit { argument: 3, mask: (MAP_LOCKED | MAP_HUGETLB) as u32 }, Unlisted)]),
    ("madvise", Whole, &[(is_none_of(2, ADVICE), Unlisted)]),
    ("mincore get_mempolicy", Differs, &[]),

    // Threads and processes. The tracer hears of each new one.
    ("clone clone3 fork vfork wait4 waitid exit_group set_robust_list rseq sched_yield getcpu getppid getuid geteuid \
      getresuid getgid getegid getresgid getgroups getrlimit getpriority sched_get_priority_min \
      sched_get_priority_max", Whole, &[]),
    ("futex", Whole, &[(Test::NoneOf { argument: 1, mask: FUTEX_COMMAND, values: FUTEX_COMMANDS }, Unlisted)]),
    ("getpid gettid getpgrp getpgid getsid", Asks(OwnId), &[]),
    ("sched_getaffinity sched_setaffinity sched_getparam sched_getscheduler sched_getattr", Asks(ById), &[]),
    ("exit", Asks(ThreadExit), &[]),
    ("set_tid_address", Asks(ExitWord), &[]),
    ("execve execveat get_robust_list capget", Differs, &[]),
    ("setrlimit", Whole, &[(is(0, RLIMIT_CPU as _), Unlisted)]),
    ("prlimit64", Asks(ById), &[(is(1, RLIMIT_CPU as _), Unlisted)]),
    // A thread that is made anew has its maker's name.
    ("prctl", Whole, &[(is(0, PR_GET_NAME), Differs), (is_none_of(0, OPTIONS), Unlisted)]),
    ("arch_prctl", Whole, &[(is_none_of(0, ARCHITECTURE_OPTIONS), Unlisted)]),

    // Signals. No process is forked while one is pending.
    ("rt_sigaction rt_sigprocmask rt_sigpending rt_sigreturn rt_sigsuspend sigaltstack pause restart_syscall", Whole, &[]),
    ("kill tkill tgkill", Asks(ById), &[]),

    // Clocks, and the machine.
    ("gettimeofday time nanosleep getitimer getrandom uname sysinfo", Whole, &[]),
    ("clock_gettime", Whole, &[
        (is(0, CLOCK_PROCESS_CPUTIME_ID), Asks(CpuClock)),
        (is(0, CLOCK_THREAD_CPUTIME_ID), Asks(CpuClock)),
        (is_none_of(0, WALL_CLOCKS), Differs),
    ]),
    // The number of another's CPU clock is negative, and holds an id.
    ("clock_getres", Whole, &[(Test::AnyBit { argument: 0, mask: 1 << 31 }, Differs)]),
    ("clock_nanosleep", Whole, &[(is_none_of(0, WALL_CLOCKS), Unlisted)]),
    ("getrusage", Asks(ResourceUsage), &[]),
    ("times", Asks(ProcessTimes), &[]),
];

/// By this machine's call numbers.
static BY_NUMBER: LazyLock<Vec<Option<&Entry>>> = LazyLock::new(|| {
    let mut entries = vec![];
    for (number, row) in index::rows() {
        entries.resize(number as usize, None);
        entries.push(LIST.iter().find(|(names, ..)| names.split_whitespace().any(|name| name == row.name)));
    }
    entries
});

impl Inheritance {
    pub fn of(call: &Call) -> Self {
        let entry = usize::try_from(call.number).ok().and_then(|number| *BY_NUMBER.get(number)?);
        let Some((_, usual, cases)) = entry else { return Unlisted };
        cases.iter().find(|(test, _)| test.holds(call.arguments)).map_or(*usual, |(_, inheritance)| *inheritance)
    }

    /// Stops at least the selected calls of the table.
    pub fn traps(select: impl Fn(Self) -> bool) -> Vec<Trap> {
        let mut traps = vec![];
        for (number, _) in index::rows() {
            let (_, usual, cases) = BY_NUMBER[number as usize].unwrap_or(&("", Unlisted, &[]));
            if select(*usual) {
                traps.push(Trap::Always(number));
            } else {
                traps.extend(cases.iter().filter(|(_, case)| select(*case)).map(|(test, _)| Trap::When(number, *test)));
            }
        }
        traps
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::syscalls::{Effect, effect::State, examples, table};

    #[test]
    fn each_name_is_a_call_and_is_listed_once() {
        let names: Vec<_> = LIST.iter().flat_map(|(names, ..)| names.split_whitespace()).collect();
        assert_eq!(BTreeSet::from_iter(&names).len(), names.len());
        for name in names {
            assert!(table::all().any(|row| row.name == name), "{name}");
        }
    }

    #[test]
    fn no_call_is_listed_that_leaves_what_a_fork_lacks_and_no_look_shows() {
        use State::*;
        let lost = [OwnedFutex, UnforkableMemory, MemoryLock, AsynchronousIo, SystemWide].map(Effect::Leaves);
        let is_lost = |effect| lost.contains(&effect) || effect == Effect::Unknown;
        for call in examples().filter(|call| call.effects().any(is_lost)) {
            assert_eq!(Inheritance::of(&call), Unlisted, "{call} {:x?}", call.arguments);
        }
    }

    #[test]
    fn a_lock_is_never_let_through_unseen_and_a_lease_is_not_listed() {
        for call in examples().filter(|call| call.has(Effect::Locks(0))) {
            assert_ne!(Inheritance::of(&call), Whole, "{call} {:x?}", call.arguments);
        }
        assert_eq!(Inheritance::of(&Call::new(SYS_fcntl, [3, F_SETLEASE as u64, 0, 0, 0, 0])), Unlisted);
    }

    #[test]
    fn a_call_that_may_name_its_process_is_never_let_through_unseen() {
        // A process without children waits for none, whatever their ids.
        let names_task = |call: &Call| call.effects().any(|effect| matches!(effect, Effect::NamesTask(_)));
        for call in examples().filter(|call| names_task(call) && call.name() != Some("wait4")) {
            assert_ne!(Inheritance::of(&call), Whole, "{call}");
        }
    }

    #[test]
    fn traps_stop_every_selected_call() {
        for call in examples().filter(|call| call.name().is_some()) {
            let traps = Inheritance::traps(|inheritance| inheritance == Inheritance::of(&call));
            assert!(traps.iter().any(|trap| trap.matches(call.number, call.arguments)), "{call}");
        }
    }
}
