//! Calls on processes and threads.

use libc::{
    CLONE_UNTRACED, FUTEX_LOCK_PI, FUTEX_LOCK_PI2, FUTEX_WAIT, FUTEX_WAIT_BITSET, PR_SET_DUMPABLE, PR_SET_PDEATHSIG,
};

use super::notation::*;
use crate::{
    syscalls::effect::{Bypass, MARK},
    tracer::Test,
};

const ENTERS_MOUNTS: &[Effect] = &[Bypasses(Bypass::Mounts)];
const LIMIT: Size = size::<libc::rlimit64>();

const fn futex_is(operation: i32) -> Test {
    masked(1, 0x7f, operation)
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    call("fork", &[Leaves(Task), ANYTHING]),
    call("vfork", &[Leaves(Task), ANYTHING]),
    call("clone", &[Leaves(Task), ANYTHING]).when(&[(has(0, CLONE_UNTRACED), &[StartsUntracedTask])]),
    call("clone3", &[Leaves(Task), ANYTHING]),
    call("exit", &[]),
    call("exit_group", &[]),
    call("wait4", &[NamesTask(0), Blocks(None)]),
    call("waitid", &[Blocks(None)]),
    call("ptrace", &[NamesTask(1), ANYTHING]),
    call("kcmp", &[NamesTask(0), NamesTask(1), ANYTHING]),
    call("pidfd_open", &[NamesTask(0), Leaves(Handle)]),
    call("pidfd_getfd", &[Leaves(Handle), ANYTHING]),

    call("futex", &[reads(0, INT), reads(3, TIME), reads(4, INT)]).when(&[
        (futex_is(FUTEX_WAIT), &[Blocks(Some(3))]),
        (futex_is(FUTEX_WAIT_BITSET), &[Blocks(Some(3)), WaitsUntil { argument: 3, words_before: 0 }]),
        (futex_is(FUTEX_LOCK_PI), &[Leaves(OwnedFutex)]),
        (futex_is(FUTEX_LOCK_PI2), &[Leaves(OwnedFutex)]),
    ]),
    call("futex_wait", &[reads(0, WORD), reads(4, TIME)]),
    call("futex_wake", &[reads(0, WORD)]),
    call("futex_waitv", &[ANYTHING]),
    call("futex_requeue", &[ANYTHING]),
    call("set_tid_address", &[SETTING, ANYTHING]),
    call("set_robust_list", &[SETTING, reads(0, Given(1))]),
    call("get_robust_list", &[NamesTask(0)]),
    call("rseq", &[SETTING, reads(0, Given(1))]),

    call("getpid", &[]),
    call("gettid", &[]),
    call("getppid", &[]),
    call("getpgrp", &[]),
    call("getpgid", &[NamesTask(0)]),
    call("setpgid", &[NamesTask(0), NamesTask(1), SETTING]),
    call("getsid", &[NamesTask(0)]),
    call("setsid", &[SETTING]),

    call("getuid", &[]),
    call("geteuid", &[]),
    call("getresuid", &[]),
    call("getgid", &[]),
    call("getegid", &[]),
    call("getresgid", &[]),
    call("getgroups", &[]),
    call("setuid", &[SETTING]),
    call("setreuid", &[SETTING]),
    call("setresuid", &[SETTING]),
    call("setfsuid", &[SETTING]),
    call("setgid", &[SETTING]),
    call("setregid", &[SETTING]),
    call("setresgid", &[SETTING]),
    call("setfsgid", &[SETTING]),
    call("setgroups", &[SETTING, reads(1, Items(0, size_of::<libc::gid_t>()))]),
    call("capget", &[reads(0, WORD)]),
    call("capset", &[SETTING, reads(0, WORD), reads(1, Bytes(24))]),

    call("umask", &[SETTING]),
    call("getrlimit", &[]),
    call("setrlimit", &[SETTING, reads(1, LIMIT)]),
    call("prlimit64", &[NamesTask(0), SETTING, reads(2, LIMIT)]),
    call("prctl", &[SETTING]).when(&[
        (is(0, PR_SET_PDEATHSIG), &[SetsDeathSignal(1)]),
        (is(0, PR_SET_DUMPABLE), &[SetsDumpable(1)]),
        (is(0, MARK), &[Marks, text(2), reads(3, Given(4))]),
    ]).otherwise(&[ANYTHING]),
    call("arch_prctl", &[SETTING, ANYTHING]),
    call("personality", &[SETTING, ANYTHING]),
    call("modify_ldt", &[SETTING, ANYTHING]),
    call("set_thread_area", &[SETTING, ANYTHING]),
    call("get_thread_area", &[ANYTHING]),
    call("unshare", &[SETTING, ANYTHING]),
    call("setns", &[SETTING, ANYTHING]).when(&[(is(1, 0), ENTERS_MOUNTS), (has(1, libc::CLONE_NEWNS), ENTERS_MOUNTS)]),
    call("seccomp", &[SETTING, ANYTHING]),
    call("landlock_create_ruleset", &[Leaves(Handle), reads(0, Given(1))]),
    call("landlock_add_rule", &[ANYTHING]),
    call("landlock_restrict_self", &[SETTING]),
    call("lsm_get_self_attr", &[ANYTHING]),
    call("lsm_set_self_attr", &[SETTING, reads(1, Given(2))]),

    call("sched_yield", &[]),
    call("getcpu", &[]),
    call("sched_getaffinity", &[NamesTask(0), UsesAffinity]),
    call("sched_setaffinity", &[NamesTask(0), UsesAffinity, SETTING, reads(2, Given(1))]),
    call("sched_getparam", &[NamesTask(0)]),
    call("sched_setparam", &[NamesTask(0), SETTING, reads(1, INT)]),
    call("sched_getscheduler", &[NamesTask(0)]),
    call("sched_setscheduler", &[NamesTask(0), SETTING, reads(2, INT)]),
    call("sched_getattr", &[NamesTask(0)]),
    call("sched_setattr", &[NamesTask(0), SETTING, ANYTHING]),
    call("sched_rr_get_interval", &[NamesTask(0)]),
    call("sched_get_priority_min", &[]),
    call("sched_get_priority_max", &[]),
    call("getpriority", &[]),
    call("setpriority", &[SETTING]),
    call("ioprio_get", &[]),
    call("ioprio_set", &[SETTING]),
];
