//! Calls on clocks and timers.

use libc::{TFD_TIMER_ABSTIME, TIMER_ABSTIME};

use super::notation::*;
use crate::syscalls::effect::Unit::{Seconds, Ticks};

/// The interval comes before the time.
const TIMER_EXPIRES: &[Effect] = &[WaitsUntil { argument: 2, words_before: 2 }];

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    call("clock_gettime", &[ReadsClock { answer: 1, unit: Seconds, in_result: false }]),
    call("gettimeofday", &[ReadsClock { answer: 0, unit: Seconds, in_result: false }]),
    call("time", &[ReadsClock { answer: 0, unit: Seconds, in_result: true }]),
    call("times", &[ReadsClock { answer: 0, unit: Ticks, in_result: true }]),
    call("getrusage", &[ReadsClock { answer: 1, unit: Seconds, in_result: false }]),
    call("clock_getres", &[]),
    call("clock_settime", &[Leaves(SystemWide), reads(1, TIME)]),
    call("settimeofday", &[Leaves(SystemWide), reads(0, TIME), reads(1, WORD)]),
    call("adjtimex", &[Leaves(SystemWide), ANYTHING]),
    call("clock_adjtime", &[Leaves(SystemWide), ANYTHING]),

    call("nanosleep", &[reads(0, TIME)]),
    call("clock_nanosleep", &[reads(2, TIME)])
        .when(&[(has(1, TIMER_ABSTIME), &[WaitsUntil { argument: 2, words_before: 0 }])]),

    call("alarm", &[Leaves(Timer)]),
    call("setitimer", &[Leaves(Timer), reads(1, TWO_TIMES)]),
    call("getitimer", &[]),
    call("timer_create", &[Leaves(Timer), ANYTHING]),
    call("timer_settime", &[reads(2, TWO_TIMES)]).when(&[(has(1, TIMER_ABSTIME), TIMER_EXPIRES)]),
    call("timer_gettime", &[]),
    call("timer_getoverrun", &[]),
    call("timer_delete", &[]),
    call("timerfd_create", &[Leaves(Timer)]),
    call("timerfd_settime", &[reads(2, TWO_TIMES)]).when(&[(has(1, TFD_TIMER_ABSTIME), TIMER_EXPIRES)]),
    call("timerfd_gettime", &[]),
];
