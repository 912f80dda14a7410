//! The time limits that the kernel would start anew when a call is made again.

use std::{os::unix::fs::FileTypeExt, time::Duration};

use libc::{AF_UNIX, EAGAIN, EINPROGRESS, SO_RCVTIMEO, SO_SNDTIMEO};

use super::transfers;
use crate::{
    syscalls::{Call, Effect, Timeout},
    tracer::{Memory, Tid},
};

/// So many calls may stop at their entry, and so many more in each second of the run. That costs it a few percent.
const FREE_ENTRIES: f64 = 100.0;
const ENTRIES_A_SECOND: f64 = 1000.0;

/// A wait's limit counts from the call's entry, which only a stop there shows. Few programs have such waits, and those
/// that make calls all the time would be slowed down too much.
#[derive(Default, Clone, Copy)]
pub(super) struct EntryStops {
    /// The run has set up something that it can wait for with such a limit.
    pub are_wanted: bool,
    count: u32,
}

impl EntryStops {
    pub fn count_one(&mut self) {
        self.count = self.count.saturating_add(self.are_wanted.into());
    }

    pub fn are_on(&self, seconds: f64) -> bool {
        self.are_wanted && f64::from(self.count) < FREE_ENTRIES + ENTRIES_A_SECOND * seconds
    }
}

#[derive(Clone, Copy)]
pub(super) enum Length {
    Known(Duration),
    /// Only the thread can ask its socket.
    InSocket {
        descriptor: u64,
        option: i32,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub length: Length,
    /// Of the call, if it has moved nothing by then.
    pub result: i64,
}

/// `None` if the call has none, or the kernel keeps it.
pub(super) fn limit_of(tid: Tid, call: &Call) -> Option<Limit> {
    let arguments = call.arguments;
    let of_socket = |at: usize, option| {
        let is_socket = transfers::file_of(tid, arguments[at])?.file_type().is_socket();
        is_socket.then_some(Length::InSocket { descriptor: arguments[at], option })
    };
    call.effects().find_map(|effect| {
        let Effect::TimesOut(timeout, mut errno) = effect else { return None };
        let length = match timeout {
            Timeout::Milliseconds(at) => Length::Known(Duration::from_millis((arguments[at] as i32).try_into().ok()?)),
            Timeout::Time(at) => {
                let [seconds, nanoseconds] = Memory::open(tid).ok()?.words(arguments[at]).ok()?;
                Length::Known(Duration::from_secs(seconds).checked_add(Duration::from_nanos(nanoseconds))?)
            }
            Timeout::Receiving(at) => of_socket(at, SO_RCVTIMEO)?,
            Timeout::Sending(at) => of_socket(at, SO_SNDTIMEO)?,
        };
        // A local connection is not made in the background.
        if errno == EINPROGRESS && Memory::open(tid).ok()?.read_some(arguments[1], 2) == (AF_UNIX as u16).to_ne_bytes()
        {
            errno = EAGAIN;
        }
        Some(Limit { length, result: -i64::from(errno) })
    })
}

/// The `timeval` of a socket's option. Zero stands for no limit.
pub(super) fn socket_length([seconds, microseconds]: [u64; 2]) -> Option<Duration> {
    Duration::from_secs(seconds).checked_add(Duration::from_micros(microseconds)).filter(|length| !length.is_zero())
}

/// Whether its limit, if it has one, is a socket's.
pub(super) fn is_of_socket(call: &Call) -> bool {
    call.effects().any(|effect| matches!(effect, Effect::TimesOut(Timeout::Receiving(_) | Timeout::Sending(_), _)))
}
