//! Stops a run at a given time, at a fair instruction.
//!
//! An interrupt from another core is noticed sooner at the exit of a system call than anywhere else, and so favours
//! those places. A timer that the thread sets itself fires on its own core, wherever it is. It also fires on time when
//! the tracer has to wait for a core, and containers allow it.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::ClockId;

use super::{run::Run, stop::Stop, tasks::Tasks, thread::State};
use crate::{
    arch::GENERAL_REGISTERS,
    engine::clock::{self, Clock},
    outcome::Ending,
    sys::interrupt,
    tracer::{Remote, Tid},
};

/// In seconds. Stopping and resuming take about this long.
const CLOSE_ENOUGH: f64 = 20e-6;
/// The last stretch, for which a lone thread is kept on its timer's core.
const APPROACH: f64 = 3e-3;
/// How long a timer runs before its thread does. It doubles while the thread gets nowhere, as setting the timers of
/// many threads can take milliseconds.
const FIRST_LEAD: f64 = 30e-6;
const LONGEST_LEAD: f64 = 0.1;
/// From here on, a thread that seems to get nowhere may be waiting, so its time counts.
const LONG_LEAD: f64 = 0.5e-3;
/// Of stack, for the calls that set one thread's timer.
const TIMER_BYTES: u64 = 512;
/// The bounds on moving a stop out of a trapped call: in tries, and in seconds past the moment.
const MOST_MOVES: u32 = 64;
const FURTHEST_MOVE: f64 = 1e-3;

/// Runs until its [time](Run::time) is `seconds`, and halts. Gives the ending if the program got there first.
pub fn reach_time(run: &mut Run, seconds: f64) -> Result<Option<Ending>> {
    if run.tasks.living().any(|(_, thread)| thread.state != State::Parked) {
        run.halt()?;
    }
    let mut lead = FIRST_LEAD;
    while run.ending().is_none() && (seconds - run.time() > CLOSE_ENOUGH || run.windows.bar_faults()) {
        interrupt::check()?;
        if run.windows.bar_faults() {
            run.reach_window()?;
            continue;
        }
        let from = run.clock.seconds;
        let remaining = seconds - run.time();
        run.calls.trapped.are_timed = remaining <= APPROACH;
        let (delay, overhead) = if remaining > APPROACH {
            run.unpin();
            (remaining - APPROACH / 2.0, 0.0)
        } else {
            run.pin.pin(&run.tasks);
            (remaining, cost_of_a_stop(run)?)
        };
        let before = places(&run.tasks);
        run_for(run, delay + lead, seconds, overhead)?;
        run.calls.trapped.weigh_stops(&run.tasks, FIRST_LEAD + CLOSE_ENOUGH);
        // A loop can come round to the same registers, but not in so little time.
        if run.clock.seconds - from < CLOSE_ENOUGH && places(&run.tasks) == before {
            lead = (2.0 * lead).min(LONGEST_LEAD);
            run.clock.seconds = if lead < LONG_LEAD { from } else { run.clock.seconds };
        }
    }
    move_out_of_trapped_calls(run, lead)?;
    run.calls.trapped.stop_timing();
    Ok(run.ending().cloned())
}

/// Runs until a timer of `delay` fires, or its time is seen to have passed `latest`, and halts.
fn run_for(run: &mut Run, delay: f64, latest: f64, overhead: f64) -> Result<()> {
    let from = run.clock.seconds;
    if set_timers(&mut run.tasks, delay, run.has_fault)? {
        run.restart_clock();
        while !matches!(run.advance()?, Stop::Timer | Stop::Ended(_)) && run.time() < latest + overhead {}
        run.halt()?;
    }
    run.clock.seconds = (run.clock.seconds - overhead).max(from);
    Ok(())
}

/// Random delays spread such stops over the code after the call, whose moments they were.
fn move_out_of_trapped_calls(run: &mut Run, lead: f64) -> Result<()> {
    let mut span = lead + CLOSE_ENOUGH;
    let furthest = run.clock.seconds + FURTHEST_MOVE;
    for _ in 0..MOST_MOVES {
        if run.ending().is_some() || !run.calls.trapped.have_surplus_stop() || run.clock.seconds > furthest {
            break;
        }
        let overhead = cost_of_a_stop(run)?;
        run_for(run, span * rand::random::<f64>(), run.time() + span, overhead)?;
        // The next call has had its share too.
        run.calls.trapped.weigh_stops(&run.tasks, f64::INFINITY);
        span = (1.25 * span).min(LONG_LEAD);
    }
    Ok(())
}

/// For the trapped calls of a run that has just begun. The lowest of a few samples, since the first is cold.
pub fn measure_stop_cost(run: &mut Run) -> Result<()> {
    run.halt()?;
    run.clock = Clock::default();
    run.calls.trapped.stop_cost = cost_of_a_stop(run)?.min(cost_of_a_stop(run)?).min(cost_of_a_stop(run)?);
    run.restart_clock();
    Ok(())
}

fn places(tasks: &Tasks) -> Vec<Option<(u64, [u64; GENERAL_REGISTERS])>> {
    tasks.living().map(|(tid, _)| tid.registers().ok().map(|registers| (registers.pc(), registers.general()))).collect()
}

/// Going on and stopping again takes CPU time that the kernel charges to the program. Left on its clock, that
/// would draw a leader's later stops early.
fn cost_of_a_stop(run: &mut Run) -> Result<f64> {
    let clock = run.clock.clone();
    run.restart_clock();
    run.tasks.unpark();
    run.halt()?;
    Ok(std::mem::replace(&mut run.clock, clock.clone()).seconds - clock.seconds)
}

/// Gives each thread that is about to run a timer of its own, all for the same moment. False if that came
/// while we were still setting them.
fn set_timers(tasks: &mut Tasks, seconds: f64, has_fault: bool) -> Result<bool> {
    let mut parked: Vec<_> = tasks.living().filter(|(_, thread)| thread.state == State::Parked).collect();
    parked.sort_by_key(|(_, thread)| thread.waiting);
    let wanted = parked.iter().filter(|(_, thread)| !thread.waiting).count().clamp(1, clock::cores());
    let chosen: Vec<Tid> = parked.iter().take(wanted).map(|(tid, _)| *tid).collect();
    let mut timers = vec![];
    for tid in chosen {
        let mut remote = tasks.remote(tid)?;
        // A fault may have sent the stack pointer anywhere.
        let top = tasks.stack_top(tasks.process_of(tid).into()).filter(|_| has_fault);
        remote.spare_stack_top = top.map(|top| top - TIMER_BYTES * timers.len() as u64);
        timers.push((timer_of(tasks, tid, &mut remote)?, remote));
    }
    let moment = Duration::from(ClockId::CLOCK_MONOTONIC.now()?) + Duration::from_secs_f64(seconds);
    for (timer, remote) in &mut timers {
        let setting = remote.place_words(&[0, 0, moment.as_secs(), moment.subsec_nanos().into()])?;
        remote.call(libc::SYS_timer_settime, &[*timer, libc::TIMER_ABSTIME as u64, setting])?;
    }
    Ok(Duration::from(ClockId::CLOCK_MONOTONIC.now()?) < moment)
}

/// SIGSTOP, because no program can block or handle it.
fn timer_of(tasks: &mut Tasks, tid: Tid, remote: &mut Remote) -> Result<u64> {
    let thread = tasks.get_mut(tid).context("the thread is gone")?;
    if let Some(timer) = thread.timer {
        return Ok(timer);
    }
    let signal_and_receiver = libc::SIGSTOP as u64 | (libc::SIGEV_THREAD_ID as u64) << 32;
    let event = remote.place_words(&[0, signal_and_receiver, tid.0 as u64, 0, 0, 0, 0, 0])?;
    let id = remote.place_words(&[0])?;
    remote.call(libc::SYS_timer_create, &[libc::CLOCK_MONOTONIC as u64, event, id])?;
    Ok(*thread.timer.insert(remote.memory.words::<1>(id)?[0]))
}
