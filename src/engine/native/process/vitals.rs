//! The regular look at a run: its clock, its limits, and whether it can still go on.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::Result;
use procfs::process::Process;

use super::{Execution, State, Stop, Thread};
use crate::{
    dwarf::AddressSpace,
    engine::{
        clock::Activity,
        limits::{Limits, resident_bytes},
        native::inspect,
        sanitizers::{self, LONGEST_REPORT, REPORT_FRAMES},
    },
    outcome::Ending,
    sys::interrupt,
    tracer::Tid,
};

const FINE_TICK: Duration = Duration::from_millis(1);
const COARSE_TICK: Duration = Duration::from_millis(10);
const LONGEST_TICK: Duration = Duration::from_millis(50);
const FILES_CHECKED_EVERY: Duration = Duration::from_millis(250);
/// Waiting for a disk is off the run's clock, so it has a deadline of its own: this many seconds, and this many
/// times the run's.
const DISK_PATIENCE: f64 = 120.0;
const MOST_LOAD: f64 = 8.0;

#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    /// On the run's clock.
    pub deadline: f64,
    /// `None` in the baseline, which measures what the limits derive from.
    pub limits: Option<Limits>,
    /// The program may sleep or have threads, so its clock needs frequent samples.
    pub irregular: bool,
}

impl Bounds {
    pub(super) fn is_baseline(&self) -> bool {
        self.limits.is_none()
    }
}

pub(super) struct Vitals {
    memory_checked: Instant,
    files_checked: Instant,
    /// The CPU time at which every thread was last seen to wait for ever.
    stuck_at: Option<f64>,
    /// The run's ending is that it has passed its deadline, and it may yet be excused.
    is_overdue: bool,
    /// The seconds that do not count towards the deadline.
    excused: f64,
}

impl Default for Vitals {
    fn default() -> Self {
        Self {
            memory_checked: Instant::now(),
            files_checked: Instant::now(),
            stuck_at: None,
            is_overdue: false,
            excused: 0.0,
        }
    }
}

impl Execution {
    pub(super) fn tick_length(&self) -> Duration {
        if !self.bounds.irregular {
            return COARSE_TICK;
        }
        let for_threads = FINE_TICK * (1 + self.threads.len() as u32 / 4);
        Duration::from_secs_f64(self.clock.seconds / 200.0).max(for_threads).min(LONGEST_TICK)
    }

    pub fn sample_clock(&mut self, activity: Option<Activity>) {
        // Once every thread is on its way out, the rest is the kernel's tidying up.
        let processes = self.processes();
        if !processes.is_empty() {
            self.clock.sample(processes, activity, self.tick_length());
        }
    }

    pub(super) fn tick(&mut self) -> Result<Stop> {
        interrupt::check()?;
        let awake =
            self.unfinished_threads().filter(|(_, thread)| thread.state != State::Listening && !thread.in_vfork);
        let activity = Activity::of(awake.map(|(tid, _)| tid.pid()));
        self.sample_clock(Some(activity));
        self.next_tick = Instant::now() + self.tick_length();
        if self.ending.is_none() {
            let late = self.past_deadline();
            self.vitals.is_overdue = matches!(late, Some(Ending::Hung(_)));
            self.ending = late.or_else(|| self.past_limits());
        }
        let stuck_at = (activity == Activity::Asleep && self.waits_for_ever()).then_some(self.clock.cpu_seconds);
        // Had any thread run between the two looks, it could have woken another.
        let proven = stuck_at.is_some() && std::mem::replace(&mut self.vitals.stuck_at, stuck_at) == stuck_at;
        Ok(if proven { Stop::Deadlock } else { Stop::Tick })
    }

    /// All but the main threads that have ended, which linger until the others have. Any other thread on its way out
    /// is about to wake whoever joins it.
    pub(super) fn unfinished_threads(&self) -> impl Iterator<Item = (&Tid, &Thread)> {
        self.threads.iter().filter(|(tid, thread)| thread.state != State::Exiting || tid.pid() != thread.process)
    }

    fn past_deadline(&self) -> Option<Ending> {
        // Threads that spin on a lock burn time while its holder waits for a core.
        let load = (self.clock.wall_seconds / self.clock.seconds).clamp(1.0, MOST_LOAD);
        let deadline = self.bounds.deadline * if self.threads.len() > 1 { load } else { 1.0 };
        if self.clock.seconds - self.vitals.excused > deadline {
            Some(Ending::Hung(format!("it ran past its deadline of {deadline:.3} s")))
        } else if self.clock.disk_seconds > DISK_PATIENCE * (1.0 + deadline) {
            Some(Ending::Broken(format!("it waited {:.0} s for a disk", self.clock.disk_seconds)))
        } else {
            None
        }
    }

    /// A run that is writing a sanitizer's report at its deadline is no hang. Its time starts again.
    pub(super) fn wait_for_report(&mut self) -> Result<()> {
        if !(std::mem::take(&mut self.vitals.is_overdue) && self.is_sanitized) {
            return Ok(());
        }
        let may_go_on = self.clock.seconds < self.bounds.deadline + LONGEST_REPORT;
        let hung = self.ending.take();
        let deadline = std::mem::replace(&mut self.bounds.deadline, f64::INFINITY);
        if self.halt()?.is_none() && !(may_go_on && self.threads().any(|(tid, _)| is_reporting(tid))) {
            self.ending = hung;
        }
        self.bounds.deadline = deadline;
        self.vitals.excused = self.clock.seconds;
        self.restart_clock();
        Ok(())
    }

    fn past_limits(&mut self) -> Option<Ending> {
        if is_due(&mut self.vitals.memory_checked, COARSE_TICK) {
            let resident = self.processes().into_iter().map(resident_bytes).sum();
            self.observed.peak_memory_bytes = self.observed.peak_memory_bytes.max(resident);
        }
        let limits = self.bounds.limits?;
        // The kernel bounds each file, but not how many there are.
        if is_due(&mut self.vitals.files_checked, FILES_CHECKED_EVERY) && self.workspace.bytes() > limits.written_bytes
        {
            return Some(limits.wrote_too_much());
        }
        limits.check_memory(self.observed.peak_memory_bytes)
    }

    /// The last chance to read a process's clock and memory.
    pub(super) fn note_exit(&mut self, tid: Tid) {
        self.sample_clock(None);
        if self.bounds.is_baseline()
            && let Ok(process) = Process::new(tid.0)
        {
            let observed = &mut self.observed;
            let peak = process.status().ok().and_then(|status| status.vmhwm);
            observed.peak_memory_bytes = observed.peak_memory_bytes.max(peak.unwrap_or(0) << 10);
            observed.written_bytes = observed.written_bytes.max(process.io().map_or(0, |io| io.wchar));
        }
    }

    /// With no timer, child or shared memory, only another thread could end these waits.
    fn waits_for_ever(&self) -> bool {
        let is_stuck = |(tid, thread): (&Tid, &Thread)| {
            thread.state == State::Running && waits_without_timeout(*tid) == Some(true)
        };
        self.observed.hazard.is_none() && self.threads().next().is_some() && self.unfinished_threads().all(is_stuck)
    }
}

fn is_reporting(tid: Tid) -> bool {
    let Ok(space) = AddressSpace::of_process(tid.0, false) else { return false };
    let calls = inspect::return_addresses(tid, REPORT_FRAMES).unwrap_or_default();
    calls.iter().any(|end| space.position(end.wrapping_sub(1)).function.as_deref().is_some_and(sanitizers::reports))
}

fn waits_without_timeout(tid: Tid) -> Option<bool> {
    let line = fs::read_to_string(tid.proc("syscall")).ok()?;
    let mut fields = line.split_whitespace();
    let call: i64 = fields.next()?.parse().ok()?;
    let arguments: Vec<u64> =
        fields.filter_map(|field| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok()).collect();
    Some(match (call, arguments.as_slice()) {
        (libc::SYS_pause | libc::SYS_rt_sigsuspend, _) => true,
        (libc::SYS_futex, [_, operation, _, 0, ..]) => {
            [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&(*operation as i32 & 0x7f))
        }
        _ => false,
    })
}

fn is_due(last: &mut Instant, every: Duration) -> bool {
    let due = last.elapsed() >= every;
    if due {
        *last = Instant::now();
    }
    due
}
