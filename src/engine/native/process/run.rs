//! Lets a run go on, or halts it.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{
    bounds::{Bounds, Role},
    breakpoints::Breakpoints,
    calls::Calls,
    core_pin::CorePin,
    deadline::Deadline,
    deaths::Deaths,
    detection::DetectionTraps,
    fast_clocks::FastClocks,
    observed::Observed,
    stop::Stop,
    tasks::{Tasks, Tracing},
    thread::State,
    timeouts::EntryStops,
    usage::Usage,
    vdso_clocks,
};
use crate::{
    engine::{
        OutsideTrouble,
        clock::{Activity, Clock},
    },
    outcome::Ending,
    sys::interrupt,
    tracer::{Control, Event, Tid, Tracer, signal_name},
    workspace::Workspace,
};

const FINE_TICK: Duration = Duration::from_millis(1);
const COARSE_TICK: Duration = Duration::from_millis(10);
const LONGEST_TICK: Duration = Duration::from_millis(50);

pub struct Run {
    // First, so that the processes are gone before anything else is dropped.
    pub tasks: Tasks,
    pub workspace: Workspace,
    pub clock: Clock,
    pub deadline: Deadline,
    pub observed: Observed,
    pub breakpoints: Breakpoints,
    /// With `debug`: every event.
    pub transcript: Option<String>,
    /// Whether [`Self::advance`] returns at every system call.
    pub stops_at_syscalls: bool,
    pub(super) calls: Calls,
    pub(super) deaths: Deaths,
    pub(super) pin: CorePin,
    pub(super) entry_stops: EntryStops,
    /// Its pages are, since a fork.
    pub(super) is_write_protected: bool,
    pub(super) detection: DetectionTraps,
    pub(super) usage: Usage,
    pub(super) role: Role,
    /// The first that a process outside the run has sent it.
    pub(super) outside_signal: Option<i32>,
    /// The signals that it has sent with a `siginfo_t` of its own making, which may name any sender.
    pub(super) queued_signals: u64,
    needs_fine_ticks: bool,
    next_tick: Instant,
    pub(super) ending: Option<Ending>,
    unreported_stops: u64,
}

impl Run {
    /// Takes over a program that is stopped at its `exec`. `place` is `injectAt`.
    pub fn begin(tracer: Tracer, files: Workspace, role: Role, bounds: Bounds, place: Option<String>) -> Result<Self> {
        let root = tracer.root();
        let mut run = Self::new(Tasks::new(tracer), files, role, bounds, Breakpoints::new(place));
        run.calls.signalling.add(root);
        run.dispatch(root, Event::Exec { former: root })?;
        run.restart_clock();
        Ok(run)
    }

    fn new(tasks: Tasks, workspace: Workspace, role: Role, bounds: Bounds, breakpoints: Breakpoints) -> Self {
        Self {
            tasks,
            workspace,
            clock: Clock::default(),
            deadline: Deadline::new(bounds.deadline),
            observed: Observed { most_threads: 1, ..Observed::default() },
            breakpoints,
            transcript: None,
            stops_at_syscalls: false,
            calls: Calls::default(),
            deaths: Deaths::new(role),
            pin: CorePin::default(),
            entry_stops: EntryStops::default(),
            is_write_protected: false,
            detection: DetectionTraps::default(),
            usage: Usage::new(bounds.limits),
            role,
            needs_fine_ticks: bounds.needs_fine_ticks,
            next_tick: Instant::now(),
            ending: None,
            outside_signal: None,
            queued_signals: 0,
            unreported_stops: 0,
        }
    }

    /// What a fork of its only process starts with.
    pub(super) fn for_fork(&self, tracer: Tracer, workspace: Workspace) -> Self {
        let breakpoints = self.breakpoints.for_fork(self.tasks.root().pid(), tracer.root().pid());
        let bounds = Bounds {
            deadline: self.deadline.seconds,
            limits: self.usage.limits,
            needs_fine_ticks: self.needs_fine_ticks,
        };
        let Observed { execs, most_threads, has_handled_signal, .. } = self.observed;
        Self {
            clock: self.clock.clone(),
            deadline: self.deadline,
            observed: Observed { execs, most_threads, has_handled_signal, ..Observed::default() },
            transcript: self.transcript.clone(),
            calls: Calls { trapped: self.calls.trapped.for_fork(), ..Calls::default() },
            entry_stops: self.entry_stops,
            ..Self::new(self.tasks.for_fork(tracer), workspace, self.role, bounds, breakpoints)
        }
    }

    /// Ends every process that is left.
    pub fn into_workspace(self) -> Workspace {
        self.workspace
    }

    pub fn is_golden(&self) -> bool {
        self.usage.limits.is_none()
    }

    pub(super) fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    /// The first ending stands.
    pub(super) fn end(&mut self, ending: Option<Ending>) {
        self.ending = self.ending.take().or(ending);
    }

    /// Leaves the time since the last sample, which was ours, off the run's clock.
    pub fn restart_clock(&mut self) {
        self.clock.skip(self.tasks.processes());
        self.next_tick = Instant::now() + self.tick_length();
    }

    pub fn unpin(&mut self) {
        self.pin.unpin(&self.tasks);
    }

    /// Lets every thread run until something of interest happens.
    pub fn advance(&mut self) -> Result<Stop> {
        loop {
            self.ensure_untouched()?;
            if self.deadline.may_be_writing_report() {
                self.look_for_report()?;
            }
            if self.ending.is_none() {
                self.restore_trap_handlers()?;
            }
            if let Some(ending) = &self.ending {
                return Ok(Stop::Ended(ending.clone()));
            }
            self.tasks.resume(|state| matches!(state, State::Parked | State::Held(_)), self.tracing(), false)?;
            if let Some(stop) = self.wait()? {
                return Ok(stop);
            }
        }
    }

    pub fn run_to_end(&mut self) -> Result<Ending> {
        self.unpin();
        loop {
            if let Stop::Ended(ending) = self.advance()? {
                return Ok(ending);
            }
        }
    }

    /// Parks every thread, and samples the clock. Gives the ending if the program got there first.
    pub fn halt(&mut self) -> Result<Option<Ending>> {
        self.ensure_untouched()?;
        let mut was_interrupted = false;
        while self.ending.is_none() {
            // A parent in `vfork` cannot stop before its child has gone on.
            let can_halt = !self.tasks.all().any(|(_, thread)| thread.in_vfork);
            if can_halt && !was_interrupted {
                self.tasks.interrupt()?;
            }
            was_interrupted = can_halt;
            let goes_on = |state| matches!(state, State::Held(_)) || (state == State::Parked && !can_halt);
            self.tasks.resume(goes_on, self.tracing(), can_halt)?;
            let root_lives = self.tasks.processes().contains(&self.tasks.root().pid());
            let is_busy = self.tasks.unfinished().any(|(_, it)| matches!(it.state, State::Running | State::Exiting));
            if root_lives && !is_busy {
                let running = self.tasks.living().filter(|(_, thread)| !thread.waiting).count();
                self.sample_clock(Some(Activity::with_running(running)));
                break;
            }
            let stop = self.wait()?;
            self.unreported_stops += u64::from(stop.is_some_and(|stop| !matches!(stop, Stop::Tick(_) | Stop::Timer)));
        }
        Ok(self.ending.clone())
    }

    /// It fails from then on, so a caller that drops one error cannot go on to a verdict.
    fn ensure_untouched(&self) -> Result<()> {
        if let Some(hazard) = self.observed.hazard.as_ref().filter(|_| self.calls.fork.is_some()) {
            return Err(hazard.clone().into());
        }
        let Some(signal) = self.outside_signal else { return Ok(()) };
        Err(OutsideTrouble(format!("a process outside the run sent it {}", signal_name(signal))).into())
    }

    /// How many stops of the program's own have come during a halt, and so were never returned by [`Self::advance`].
    pub fn unreported_stops(&self) -> u64 {
        self.unreported_stops
    }

    /// Takes a thread that is parked before a `syscall` instruction into the call, and parks it there.
    pub fn enter_syscall(&mut self, tid: Tid) -> Result<()> {
        tid.resume(Control::ToSyscall, 0)?;
        self.tasks.set_state(tid, State::Running);
        while self.tasks.get(tid).is_some_and(|thread| thread.is_running()) {
            self.wait()?;
        }
        self.halt().map(drop)
    }

    /// For a run that has just begun, with [`fast_clock_traps`](super::fast_clock_traps) in its filter.
    pub fn speed_clocks_up(&mut self) -> Result<()> {
        self.calls.fast_clocks = Some(FastClocks::default());
        vdso_clocks::send_clocks_to_kernel(self.tasks.root())
    }

    pub fn note_fault(&mut self, tid: Tid) {
        self.deaths.note_fault(self.tasks.program(self.tasks.process_of(tid)), self.clock.seconds);
    }

    fn tracing(&self) -> Tracing {
        let is_watching = self.stops_at_syscalls;
        Tracing { at_syscalls: is_watching || self.entry_stops.are_on(self.clock.seconds), is_watching }
    }

    fn tick_length(&self) -> Duration {
        if !self.needs_fine_ticks {
            return COARSE_TICK;
        }
        let for_threads = FINE_TICK * (1 + self.tasks.all().len() as u32 / 4);
        Duration::from_secs_f64(self.clock.seconds / 200.0).max(for_threads).min(LONGEST_TICK)
    }

    pub(super) fn sample_clock(&mut self, activity: Option<Activity>) {
        // Once every thread is on its way out, the rest is the kernel's tidying up.
        let processes = self.tasks.processes();
        if !processes.is_empty() {
            self.clock.sample(processes, activity, self.tick_length());
        }
    }

    fn tick(&mut self) -> Result<Stop> {
        interrupt::check()?;
        let activity = self.tasks.activity();
        self.sample_clock(Some(activity));
        self.next_tick = Instant::now() + self.tick_length();
        if self.ending.is_none() {
            let late = self.deadline.check(&self.clock, self.tasks.all().len());
            self.ending = late.or_else(|| self.usage.check(&self.tasks, &self.workspace, &mut self.observed));
        }
        Ok(Stop::Tick(activity))
    }

    /// Takes back the ending of a run that is writing a sanitizer's report at its deadline.
    fn look_for_report(&mut self) -> Result<()> {
        let hung = self.ending.take();
        let deadline = std::mem::replace(&mut self.deadline.seconds, f64::INFINITY);
        let has_ended = self.halt()?.is_some();
        self.deadline.seconds = deadline;
        if !has_ended && !self.deadline.is_writing_report(&self.clock, &self.tasks) {
            self.ending = hung;
        }
        self.restart_clock();
        Ok(())
    }

    fn wait(&mut self) -> Result<Option<Stop>> {
        let Some(until_tick) = self.next_tick.checked_duration_since(Instant::now()) else {
            return self.tick().map(Some);
        };
        let until_limit = self.tasks.enforce_limits()?.map(|end| end.saturating_duration_since(Instant::now()));
        let longest = until_limit.map_or(until_tick, |until_limit| until_limit.min(until_tick));
        let Some((tid, event)) = self.tasks.wait(longest)? else { return Ok(None) };
        let stop = self.dispatch_unless_gone(tid, event)?;
        self.ensure_untouched().map(|()| stop)
    }
}
