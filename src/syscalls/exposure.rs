//! The calls after which something may read a process's private memory with no further call, and so unseen by a watch.
//!
//! It goes by an allow-list too: that of `inheritance`, and the calls here, which leave only what a fork would lack.

use libc::*;

use super::{call::Call, index, inheritance::Inheritance};
use crate::tracer::{Test, Trap};

const HARMLESS: &str = "\
    flock fcntl mmap madvise mlock mlock2 mlockall membarrier move_pages migrate_pages \
    shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl \
    mq_open mq_unlink mq_timedsend mq_timedreceive mq_getsetattr process_vm_readv process_vm_writev \
    alarm setitimer timer_create timer_settime timer_gettime timer_getoverrun timer_delete clock_nanosleep \
    rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal kcmp setpgid setsid setrlimit prlimit64 \
    setpriority ioprio_get ioprio_set sched_setparam sched_setscheduler sched_setattr sched_rr_get_interval \
    chown fchown lchown fchownat setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr \
    inotify_init inotify_init1 inotify_add_watch inotify_rm_watch";

#[rustfmt::skip]
const HARMLESS_OPTIONS: &[c_int] = &[
    PR_GET_DUMPABLE, PR_SET_DUMPABLE, PR_SET_NAME, PR_GET_NAME, PR_CAPBSET_READ, PR_SET_VMA, PR_SET_PTRACER,
    PR_SET_PDEATHSIG, PR_GET_PDEATHSIG, PR_SET_TIMERSLACK, PR_GET_TIMERSLACK, PR_SET_CHILD_SUBREAPER,
];
/// The requests to terminals and to network interfaces. A driver may keep the pages that any other names.
const HARMLESS_REQUESTS: &[c_int] = &[0x5400, 0x8900, TCGETS2 as c_int & !0xff];

/// For a call that is harmless but for some arguments: those.
fn exposing_case(name: &str) -> Option<Test> {
    match name {
        "prctl" => Some(Test::NoneOf { argument: 0, mask: !0, values: HARMLESS_OPTIONS }),
        "ioctl" => Some(Test::NoneOf { argument: 1, mask: !0xff, values: HARMLESS_REQUESTS }),
        _ => None,
    }
}

fn is_harmless(name: &str) -> bool {
    HARMLESS.split(' ').any(|harmless| harmless == name)
}

pub fn may_expose_memory(call: &Call) -> bool {
    let is_exposing = |name| !is_harmless(name) && exposing_case(name).is_none_or(|case| case.holds(call.arguments));
    Inheritance::of(call) == Inheritance::Unlisted && call.name().is_none_or(is_exposing)
}

/// Stops at least those calls of the table.
pub fn exposure_traps() -> Vec<Trap> {
    let narrow = |trap| {
        let (Trap::Always(number) | Trap::When(number, _)) = trap else { return Some(trap) };
        let name = index::row(number).map_or("", |row| row.name);
        (!is_harmless(name)).then(|| exposing_case(name).map_or(trap, |case| Trap::When(number, case)))
    };
    Inheritance::traps(|call| call == Inheritance::Unlisted).into_iter().filter_map(narrow).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syscalls::{Effect, effect::State, examples, table};

    #[test]
    fn each_name_is_a_call() {
        for name in HARMLESS.split(' ') {
            assert!(table::all().any(|row| row.name == name), "{name}");
        }
    }

    #[test]
    fn whatever_lets_the_kernel_read_later_is_exposing_and_trapped() {
        let traps = exposure_traps();
        let reads_later = [Effect::Unknown, Effect::Leaves(State::AsynchronousIo), Effect::Leaves(State::OwnedFutex)];
        let names = ["vmsplice", "userfaultfd", "perf_event_open", "ptrace", "bpf"];
        for call in examples() {
            let must_be = call.effects().any(|effect| reads_later.contains(&effect))
                || call.name().is_some_and(|name| names.contains(&name));
            assert!(!must_be || may_expose_memory(&call), "{call}");
            let is_trapped = traps.iter().any(|trap| trap.matches(call.number, call.arguments));
            assert!(is_trapped || !may_expose_memory(&call) || call.name().is_none(), "{call}");
        }
        let ioctl = |request| may_expose_memory(&Call::new(SYS_ioctl, [0, request, 0, 0, 0, 0]));
        let registers_for_rdma = 0xc018_1b01;
        assert!(ioctl(registers_for_rdma) && !ioctl(SIOCGIFCONF));
    }
}
