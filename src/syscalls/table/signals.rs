//! Calls on signals.

use super::notation::*;
use crate::syscalls::effect::Receiver::{Descriptor, Id};

/// The kernel's set of signals, which is smaller than the C library's.
const SET: Size = WORD;
const INFO: Size = size::<libc::siginfo_t>();

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    call("kill", &[NamesTask(0), Sends(1, Id)]),
    call("tkill", &[NamesTask(0), Sends(1, Id)]),
    call("tgkill", &[NamesTask(0), NamesTask(1), Sends(2, Id)]),
    call("rt_sigqueueinfo", &[NamesTask(0), Sends(1, Id), reads(2, INFO)]),
    call("rt_tgsigqueueinfo", &[NamesTask(0), NamesTask(1), Sends(2, Id), reads(3, INFO)]),
    call("pidfd_send_signal", &[Sends(1, Descriptor), reads(2, INFO)]),

    call("rt_sigaction", &[SETTING, reads(1, Bytes(32))]).when(&[(is(0, libc::SIGTRAP), &[SetsTrapAction])]),
    call("rt_sigprocmask", &[SetsSignalMask, SETTING, reads(1, SET)]),
    call("sigaltstack", &[SETTING, reads(0, size::<libc::stack_t>())]),
    call("rt_sigpending", &[]),
    call("rt_sigreturn", &[SetsSignalMask, ANYTHING]),
    call("signalfd", &[Leaves(SignalDescriptor), reads(1, SET)]),
    call("signalfd4", &[Leaves(SignalDescriptor), reads(1, SET)]),

    call("pause", &[Blocks(None)]),
    call("rt_sigsuspend", &[SwapsSignalMask, Blocks(None), reads(0, SET)]),
    call("rt_sigtimedwait", &[AllowsTimeouts, gives_up(Time(2)), FailsAfterStop, reads(0, SET), reads(2, TIME)]),
    // It goes on with an earlier call, on that one's arguments: a sleep, a futex's word or the array of `poll`.
    call("restart_syscall", &[reads(0, INT), reads(0, Items(1, size_of::<libc::pollfd>()))]),
];
