//! Gives a trapped call its fair share of the timed stops.
//!
//! A timer runs on while the call waits for us, so the call also collects the stops of the code just after it. Its own
//! CPU time says what part of them it may keep.

use std::fs;

use super::Execution;
use crate::tracer::{SyscallRegisters, Tid};

/// A thread's last one, with the call's number.
#[derive(Clone, Copy)]
pub(super) enum TrappedCall {
    /// The thread had used this much CPU time.
    Begun(i64, f64),
    /// The thread is stopped at its end, by a stop that it may not keep.
    Surplus(i64),
}

impl Execution {
    pub(super) fn time_trapped_call(&mut self, tid: Tid, call: i64) {
        if let Some(thread) = self.threads.get_mut(&tid).filter(|_| self.times_trapped_calls) {
            thread.trapped_call = Some(TrappedCall::Begun(call, cpu_seconds(tid)));
        }
    }

    /// For a halted run. A call collects the stops of `collected` seconds after it.
    pub(super) fn weigh_stops_in_calls(&mut self, collected: f64) {
        for (&tid, thread) in &mut self.threads {
            let Some(trapped) = thread.trapped_call.take().filter(|_| !thread.waiting) else { continue };
            let (call, own_seconds) = match trapped {
                // It may have stopped for us once more, at the call's exit.
                TrappedCall::Begun(call, then) => (call, (cpu_seconds(tid) - then - 2.0 * self.stop_cost).max(0.0)),
                TrappedCall::Surplus(call) => (call, 0.0),
            };
            let is_there = tid.registers().is_ok_and(|registers| registers.syscall() == call);
            let keeps_stop = rand::random::<f64>() < own_seconds / (own_seconds + collected);
            thread.trapped_call = (is_there && !keeps_stop).then_some(TrappedCall::Surplus(call));
        }
    }

    pub(super) fn has_surplus_stop(&self) -> bool {
        self.threads().any(|(_, thread)| matches!(thread.trapped_call, Some(TrappedCall::Surplus(_))))
    }

    pub(super) fn stop_timing_calls(&mut self) {
        self.times_trapped_calls = false;
        self.threads.values_mut().for_each(|thread| thread.trapped_call = None);
    }
}

/// Of one thread. The clocks that give it are closed to other processes.
fn cpu_seconds(tid: Tid) -> f64 {
    let figures = fs::read_to_string(tid.proc("schedstat")).unwrap_or_default();
    figures.split(' ').next().and_then(|nanoseconds| nanoseconds.parse::<f64>().ok()).unwrap_or(0.0) * 1e-9
}
