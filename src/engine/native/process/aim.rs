//! Stops a run at a given time, at a fair instruction.
//!
//! An interrupt from another core is noticed sooner at the exit of a system call than anywhere else, and so favours
//! those places. A timer that the thread sets itself fires on its own core, wherever it is. It also fires on time when
//! the tracer has to wait for a core, and containers allow it.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    time::ClockId,
    unistd::Pid,
};

use super::{Execution, State, Stop};
use crate::{
    engine::clock::{self, Clock},
    outcome::Ending,
    tracer::{Remote, Tid, general, syscall_instruction},
};

/// In seconds. Stopping and resuming take about this long.
const CLOSE_ENOUGH: f64 = 20e-6;
/// The last stretch, for which a lone thread is kept on its timer's core.
const APPROACH: f64 = 3e-3;
/// How long a timer runs before its thread does. It doubles while the thread gets nowhere.
const FIRST_LEAD: f64 = 30e-6;
const LONGEST_LEAD: f64 = 0.5e-3;
/// The bounds on moving a stop out of a trapped call: in tries, and in seconds past the moment.
const MOST_MOVES: u32 = 64;
const FURTHEST_MOVE: f64 = 1e-3;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Holds a tracee and its tracer on one core, where they also hand over to each other several times as fast.
pub(super) struct Pin {
    tracee: Tid,
    tracee_cores: CpuSet,
    own_cores: CpuSet,
}

impl Drop for Pin {
    fn drop(&mut self) {
        let _ = sched_setaffinity(THIS_THREAD, &self.own_cores);
    }
}

impl Execution {
    /// Runs until the clock shows `seconds`, and halts. Gives the ending if the program got there first.
    pub fn reach_time(&mut self, seconds: f64) -> Result<Option<Ending>> {
        if self.threads().any(|(_, thread)| thread.state != State::Parked) {
            self.halt()?;
        }
        let mut lead = FIRST_LEAD;
        while self.ending.is_none() && seconds - self.clock.seconds > CLOSE_ENOUGH {
            let from = self.clock.seconds;
            let remaining = seconds - self.clock.seconds;
            self.times_trapped_calls = remaining <= APPROACH;
            let (delay, overhead) = if remaining > APPROACH {
                self.unpin();
                (remaining - APPROACH / 2.0, 0.0)
            } else {
                self.pin();
                (remaining, self.cost_of_a_stop()?)
            };
            let places = self.places();
            self.run_for(delay + lead, seconds, overhead)?;
            self.weigh_stops_in_calls(FIRST_LEAD + CLOSE_ENOUGH);
            // A loop can come round to the same registers, but not in so little time.
            if self.clock.seconds - from < CLOSE_ENOUGH && self.places() == places {
                lead = (2.0 * lead).min(LONGEST_LEAD);
                self.clock.seconds = if lead < LONGEST_LEAD { from } else { self.clock.seconds };
            }
        }
        self.move_out_of_trapped_calls(lead)?;
        self.stop_timing_calls();
        Ok(self.ending.clone())
    }

    /// Runs until a timer of `delay` fires, or the clock is seen to have passed `latest`, and halts.
    fn run_for(&mut self, delay: f64, latest: f64, overhead: f64) -> Result<()> {
        let from = self.clock.seconds;
        if self.set_timers(delay)? {
            self.restart_clock();
            while !matches!(self.advance()?, Stop::Timer | Stop::Ended(_)) && self.clock.seconds < latest + overhead {}
            self.halt()?;
        }
        self.clock.seconds = (self.clock.seconds - overhead).max(from);
        Ok(())
    }

    /// Random delays spread such stops over the code after the call, whose moments they were.
    fn move_out_of_trapped_calls(&mut self, lead: f64) -> Result<()> {
        let mut span = lead + CLOSE_ENOUGH;
        let furthest = self.clock.seconds + FURTHEST_MOVE;
        for _ in 0..MOST_MOVES {
            if self.ending.is_some() || !self.has_surplus_stop() || self.clock.seconds > furthest {
                break;
            }
            let overhead = self.cost_of_a_stop()?;
            self.run_for(span * rand::random::<f64>(), self.clock.seconds + span, overhead)?;
            // The next call has had its share too.
            self.weigh_stops_in_calls(f64::INFINITY);
            span = (1.25 * span).min(LONGEST_LEAD);
        }
        Ok(())
    }

    /// For the calls that are trapped. The lowest of a few samples, since the first is cold.
    pub(super) fn measure_stop_cost(&mut self) -> Result<()> {
        self.halt()?;
        self.clock = Clock::default();
        self.stop_cost = self.cost_of_a_stop()?.min(self.cost_of_a_stop()?).min(self.cost_of_a_stop()?);
        Ok(())
    }

    fn places(&self) -> Vec<Option<(u64, [u64; 16])>> {
        self.threads()
            .map(|(tid, _)| tid.registers().ok().map(|registers| (registers.rip, general(&registers))))
            .collect()
    }

    /// Going on and stopping again takes CPU time that the kernel charges to the program. Left on its clock, that
    /// would draw a leader's later stops early.
    fn cost_of_a_stop(&mut self) -> Result<f64> {
        let clock = self.clock.clone();
        self.restart_clock();
        self.threads
            .values_mut()
            .filter(|thread| thread.state == State::Parked)
            .for_each(|thread| thread.state = State::Held(0));
        self.halt()?;
        Ok(std::mem::replace(&mut self.clock, clock.clone()).seconds - clock.seconds)
    }

    /// Gives each thread that is about to run a timer of its own, all for the same moment. False if that came
    /// while we were still setting them.
    fn set_timers(&mut self, seconds: f64) -> Result<bool> {
        let mut parked: Vec<_> = self.threads().filter(|(_, thread)| thread.state == State::Parked).collect();
        parked.sort_by_key(|(_, thread)| thread.waiting);
        let wanted = parked.iter().filter(|(_, thread)| !thread.waiting).count().clamp(1, clock::cores());
        let chosen: Vec<Tid> = parked.iter().take(wanted).map(|(tid, _)| *tid).collect();
        let mut timers = vec![];
        for tid in chosen {
            let mut remote = self.borrow(tid)?;
            timers.push((self.timer_of(tid, &mut remote)?, remote));
        }
        let moment = Duration::from(ClockId::CLOCK_MONOTONIC.now()?) + Duration::from_secs_f64(seconds);
        for (timer, remote) in &mut timers {
            let setting = remote.place_words(&[0, 0, moment.as_secs(), moment.subsec_nanos().into()])?;
            remote.call(libc::SYS_timer_settime, &[*timer, libc::TIMER_ABSTIME as u64, setting])?;
        }
        Ok(!timers.iter().any(|(_, remote)| remote.lost_stop_signal()))
    }

    /// SIGSTOP, because no program can block or handle it.
    fn timer_of(&mut self, tid: Tid, remote: &mut Remote) -> Result<u64> {
        let thread = self.threads.get_mut(&tid).context("the thread is gone")?;
        if let Some(timer) = thread.timer {
            return Ok(timer);
        }
        let signal_and_receiver = libc::SIGSTOP as u64 | (libc::SIGEV_THREAD_ID as u64) << 32;
        let event = remote.place_words(&[0, signal_and_receiver, tid.0 as u64, 0, 0, 0, 0, 0])?;
        let id = remote.place_words(&[0])?;
        remote.call(libc::SYS_timer_create, &[libc::CLOCK_MONOTONIC as u64, event, id])?;
        Ok(*thread.timer.insert(remote.memory.words::<1>(id)?[0]))
    }

    pub(super) fn borrow(&mut self, tid: Tid) -> Result<Remote> {
        let image = self.images.entry(self.tracer.process_of(tid).unwrap_or(tid.pid())).or_default();
        let instruction = image.syscall_instruction.map_or_else(|| syscall_instruction(tid), Ok)?;
        Remote::borrow(tid, *image.syscall_instruction.insert(instruction))
    }

    /// Pins the program if it has one thread. It never finds out: asking for its affinity, or spawning, unpins it.
    pub fn pin(&mut self) {
        if self.pin.is_none() && self.threads.len() == 1 {
            self.pin = self.threads.keys().next().copied().and_then(Pin::new);
        }
    }

    pub fn unpin(&mut self) {
        if let Some(pin) = self.pin.take().filter(|pin| self.threads.contains_key(&pin.tracee)) {
            let _ = sched_setaffinity(pin.tracee.pid(), &pin.tracee_cores);
        }
    }

    /// A child inherits its parent's pin.
    pub(super) fn release_from_pin(&self, child: Tid) {
        if let Some(pin) = &self.pin {
            let _ = sched_setaffinity(child.pid(), &pin.tracee_cores);
        }
    }
}

impl Pin {
    fn new(tracee: Tid) -> Option<Self> {
        let tracee_cores = sched_getaffinity(tracee.pid()).ok()?;
        let own_cores = sched_getaffinity(THIS_THREAD).ok()?;
        let mut core = CpuSet::new();
        core.set(clock::state(tracee.pid())?.1).ok()?;
        sched_setaffinity(tracee.pid(), &core).ok()?;
        let _ = sched_setaffinity(THIS_THREAD, &core);
        Some(Self { tracee, tracee_cores, own_cores })
    }
}
