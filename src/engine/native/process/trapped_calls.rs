//! Gives a trapped call its fair share of the timed stops.
//!
//! A timer runs on while the call waits for us, so the call also collects the stops of the code just after it. Its own
//! CPU time says what part of them it may keep.

use std::{collections::BTreeMap, fs};

use super::tasks::Tasks;
use crate::tracer::{SyscallRegisters, Tid};

/// With the call's number.
#[derive(Clone, Copy)]
enum TrappedCall {
    /// The thread had used this much CPU time.
    Begun(i64, f64),
    /// The thread is stopped at its end, by a stop that it may not keep.
    Surplus(i64),
}

#[derive(Default)]
pub(super) struct TrappedCalls {
    /// The CPU time that the kernel charges the program for one stop.
    pub stop_cost: f64,
    /// While a timed stop is near.
    pub are_timed: bool,
    /// Each thread's last one.
    last: BTreeMap<Tid, TrappedCall>,
}

impl TrappedCalls {
    pub fn for_fork(&self) -> Self {
        Self { stop_cost: self.stop_cost, ..Self::default() }
    }

    pub fn on_entry(&mut self, tid: Tid, call: i64) {
        if self.are_timed {
            self.last.insert(tid, TrappedCall::Begun(call, cpu_seconds(tid)));
        }
    }

    pub fn forget(&mut self, tid: Tid) {
        self.last.remove(&tid);
    }

    /// For a halted run. A call collects the stops of `collected` seconds after it.
    pub fn weigh_stops(&mut self, tasks: &Tasks, collected: f64) {
        let earlier = std::mem::take(&mut self.last);
        for (tid, _) in tasks.living().filter(|(_, thread)| !thread.waiting) {
            let (call, own_seconds) = match earlier.get(&tid) {
                // It may have stopped for us once more, at the call's exit.
                Some(&TrappedCall::Begun(call, then)) => (call, cpu_seconds(tid) - then - 2.0 * self.stop_cost),
                Some(&TrappedCall::Surplus(call)) => (call, 0.0),
                None => continue,
            };
            let own_seconds = own_seconds.max(0.0);
            let is_there = tid.registers().is_ok_and(|registers| registers.syscall() == call);
            let keeps_stop = rand::random::<f64>() < own_seconds / (own_seconds + collected);
            self.last.extend((is_there && !keeps_stop).then_some((tid, TrappedCall::Surplus(call))));
        }
    }

    pub fn have_surplus_stop(&self) -> bool {
        self.last.values().any(|call| matches!(call, TrappedCall::Surplus(_)))
    }

    pub fn stop_timing(&mut self) {
        self.are_timed = false;
        self.last.clear();
    }
}

/// Of one thread. The clocks that give it are closed to other processes.
fn cpu_seconds(tid: Tid) -> f64 {
    let figures = fs::read_to_string(tid.proc("schedstat")).unwrap_or_default();
    figures.split(' ').next().and_then(|nanoseconds| nanoseconds.parse::<f64>().ok()).unwrap_or(0.0) * 1e-9
}
