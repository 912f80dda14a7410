//! Resumes a run, and watches its clock and its limits until it stops.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::kill;

use super::{
    debugger::{PATIENCE, Stop},
    emulator::{Emulator, OTHERS_RUN_ON},
    frames,
    local::SameCore,
    outside,
    run::{Goal, Run},
};
use crate::{
    engine::{
        OutsideTrouble,
        sanitizers::{self, LONGEST_REPORT, REPORT_FRAMES},
    },
    mi::Lost,
    outcome::Ending,
    site::OutOfSight,
};

/// How close to a moment counts as there.
pub(super) const PRECISION: f64 = 50e-6;
/// Longer than a scheduler tick.
const APPROACH: f64 = 0.012;
/// How long GDB's own interrupt may take before `signalCmd` is tried.
const INTERRUPT_PATIENCE: Duration = Duration::from_secs(2);
const WAKE_EVERY: Duration = Duration::from_millis(100);
const PING_EVERY: Duration = Duration::from_secs(2);
/// After this many pings in a row at which the run's clock has stood still, GDB is stuck.
const MOST_IDLE_PINGS: u32 = 3;
const STUCK: &str = "GDB holds the program's processes and reports no stop; use engine = ptrace";
pub const CANNOT_INTERRUPT: &str = "the program did not stop when it was interrupted; start its emulator from \
                                    preExecScript, or set signalCmd to a command that sends it SIGINT";

impl Run<'_> {
    pub(super) fn time_to(&self, goal: Goal) -> f64 {
        if let Goal::Time(moment) = goal { moment - self.seconds() } else { f64::INFINITY }
    }

    /// How long the program runs between two looks at it.
    fn tick(&self) -> Duration {
        Duration::from_secs_f64((self.seconds() / 16.0).clamp(0.002, 0.01))
    }

    /// Resumes the program, and interrupts it at its goal or a limit.
    pub(super) fn next_stop(&mut self, goal: Goal) -> Result<Stop> {
        let own_command = self.calls.prepare_resumption(&mut self.gdb.mi, !self.has_pending_trap)?;
        self.meter.resume();
        self.has_pending_signal = false;
        self.was_interrupted = false;
        self.has_lost_a_wait = false;
        if std::mem::take(&mut self.has_pending_trap) {
            self.gdb.console("signal SIGTRAP&")?;
        } else if self.meter.local.is_some() {
            // The program may take GDB's core, and be past an early moment by the time that GDB answers.
            self.gdb.mi.send(own_command.as_deref().unwrap_or("-exec-continue"))?;
        } else {
            self.gdb.mi.call("-exec-continue")?;
        }
        let mut pinged = Instant::now();
        let mut woken = pinged;
        let mut same_core = None;
        let mut idle_pings = 0;
        let mut last_progress = f64::NAN;
        let stop = loop {
            let left = self.time_to(goal);
            let tick = self.tick();
            if (left < PRECISION && self.meter.can_be_interrupted()) || self.excess().is_some() {
                break self.interrupt()?;
            }
            if let Some(local) = self.meter.local.filter(|_| left < APPROACH) {
                same_core.get_or_insert_with(SameCore::new).iter().for_each(|core| core.follow(local));
            }
            if let Some(stop) = self.own_stop(Duration::from_secs_f64(left.clamp(PRECISION, tick.as_secs_f64())))? {
                break stop;
            }
            self.meter.is_being_resumed = self.gdb.mi.is_busy();
            self.meter.sample(true, tick);
            let counts_hits = matches!(goal, Goal::Hit(_) | Goal::Entry);
            ensure!(!(counts_hits && self.meter.is_link_confused()), OutOfSight(OTHERS_RUN_ON.to_owned()));
            outside::check_suspension(&self.gdb.helpers)?;
            self.disk.look(&self.meter.clock, self.deadline);
            ensure!(!self.disk.has_stalled, OutsideTrouble("the run waited for a stalled disk".to_owned()));
            if self.gdb.inferiors.has_forked && woken.elapsed() > WAKE_EVERY {
                self.meter.local.inspect(|local| local.wake_tracer(&self.gdb.helpers));
                woken = Instant::now();
            }
            if pinged.elapsed() > PING_EVERY {
                self.files.check()?;
                self.gdb.mi.ping()?;
                pinged = Instant::now();
                let progress = self.seconds() + self.meter.clock.disk_seconds;
                let is_idle = std::mem::replace(&mut last_progress, progress) == progress && !self.meter.waits_for_us;
                idle_pings = if is_idle && self.gdb.inferiors.has_forked { idle_pings + 1 } else { 0 };
                ensure!(idle_pings < MOST_IDLE_PINGS, Lost(STUCK.to_owned()));
            }
        };
        self.meter.sample(false, self.tick());
        Ok(stop)
    }

    /// Refuses a stop that has left a thread of an emulator running.
    pub fn check_stop_has_held(&self) -> Result<()> {
        self.meter.emulator.as_ref().map_or(Ok(()), Emulator::check_others_have_slept)
    }

    /// One that comes within this time, without an interrupt.
    fn own_stop(&mut self, patience: Duration) -> Result<Option<Stop>> {
        let stop = self.gdb.stop(patience)?;
        if let Some(emulator) = self.meter.emulator.as_mut().filter(|_| stop.is_some()) {
            emulator.note_stop();
        }
        Ok(stop)
    }

    fn interrupt(&mut self) -> Result<Stop> {
        if let Some(stop) = self.own_stop(Duration::ZERO)? {
            return Ok(stop);
        }
        let signal_command = self.setup.settings.gdb.signal_command.as_deref();
        if let Some(emulator) = &mut self.meter.emulator {
            self.has_lost_a_wait = emulator.interrupt();
        } else if let Some(local) = self.meter.local {
            self.meter.is_being_stopped = true;
            let _ = kill(local.pid, local.stop_signal);
        } else if let Some(script) = signal_command.filter(|_| self.setup.ignores_interrupts.get().is_some()) {
            self.files.run_script("signalCmd", script)?;
        } else {
            self.was_interrupted = true;
            let _ = self.gdb.mi.attempt("-exec-interrupt")?;
            if signal_command.is_some() {
                if let Some(stop) = self.gdb.stop(INTERRUPT_PATIENCE)? {
                    return Ok(stop);
                }
                self.setup.ignores_interrupts.get_or_init(|| ());
                return self.interrupt();
            }
        }
        match self.gdb.stop(PATIENCE)? {
            Some(stop) => Ok(stop),
            None => self.gdb.mi.ping().and(Err(Lost(CANNOT_INTERRUPT.to_owned()).into())),
        }
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.seconds() - self.uncounted_seconds - self.repeated_seconds.min(self.deadline) > self.deadline
    }

    /// A run that is writing a sanitizer's report at its deadline is no hang.
    pub(super) fn is_reporting(&mut self) -> Result<bool> {
        if !self.setup.observed.sanitizers.are_present() || self.seconds() > self.deadline + LONGEST_REPORT {
            return Ok(false);
        }
        let listed = self.gdb.mi.call("-thread-info")?.fields;
        for thread in listed.list("threads").iter().filter_map(|thread| thread.number("id")) {
            let frames = frames::list(&mut self.gdb.mi, thread, REPORT_FRAMES, None)?;
            if frames.iter().filter_map(|frame| frame.function.as_deref()).any(sanitizers::reports) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn excess(&self) -> Option<Ending> {
        let usage = self.meter.usage;
        if self.is_overdue() {
            return Some(Ending::Hung(format!("it ran past the deadline of {:.3} s", self.deadline)));
        }
        let limits = self.limits?;
        (self.written_bytes() > limits.written_bytes)
            .then(|| limits.wrote_too_much())
            .or_else(|| limits.check_memory(usage.memory_bytes))
            .or_else(|| limits.check_threads(usage.threads))
    }
}
