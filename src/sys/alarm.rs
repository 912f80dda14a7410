//! Wakes one thread out of `waitpid`, which has no time limit of its own.

use std::time::Duration;

use nix::{
    sys::{
        signal::{SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction},
        timer::{Expiration, Timer, TimerSetTimeFlags},
    },
    time::ClockId,
    unistd::gettid,
};

/// Ignored by default, so a stray one harms nobody.
const SIGNAL: Signal = Signal::SIGURG;
/// The signal may arrive just before the wait begins, so it repeats.
const REPEAT: Duration = Duration::from_millis(2);

pub struct Alarm(Timer);

impl Alarm {
    pub fn for_this_thread() -> nix::Result<Self> {
        extern "C" fn do_nothing(_: libc::c_int) {}
        // SAFETY: the handler does nothing. It lacks `SA_RESTART` so that the wait returns.
        unsafe {
            sigaction(SIGNAL, &SigAction::new(SigHandler::Handler(do_nothing), SaFlags::empty(), SigSet::empty()))
        }?;
        SigSet::from(SIGNAL).thread_unblock()?;
        let notify = SigevNotify::SigevThreadId { signal: SIGNAL, thread_id: gettid().as_raw(), si_value: 0 };
        Timer::new(ClockId::CLOCK_MONOTONIC, SigEvent::new(notify)).map(Self)
    }

    /// Runs `wait`, whose system calls are interrupted once `limit` has passed.
    pub fn limit<T>(&mut self, limit: Duration, wait: impl FnOnce() -> T) -> nix::Result<T> {
        let first = limit.max(Duration::from_micros(20));
        self.0.set(Expiration::IntervalDelayed(first.into(), REPEAT.into()), TimerSetTimeFlags::empty())?;
        let result = wait();
        self.0.set(Expiration::OneShot(Duration::ZERO.into()), TimerSetTimeFlags::empty())?;
        Ok(result)
    }
}
