//! Lets a run go on or halts it, and hands each of the tracer's events to the part that it concerns.

use std::{
    fmt::Write,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use libc::{SI_TIMER, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP, SIGXFSZ, TRAP_HWBKPT};
use nix::unistd::Pid;

use super::{
    bounds::{Bounds, Role},
    breakpoints::Breakpoints,
    calls::{self, Caller, Calls},
    core_pin::CorePin,
    deadline::Deadline,
    deaths::{self, Deaths},
    detection::DetectionTraps,
    fast_clocks::FastClocks,
    guard::Hazard,
    observed::Observed,
    stop::Stop,
    tasks::Tasks,
    thread::{AtReturn, State},
    usage::Usage,
    vdso_clocks,
};
use crate::{
    arch::TRAP_CODE,
    dwarf::AddressSpace,
    engine::{
        clock::{Activity, Clock},
        detection::Detector,
    },
    outcome::Ending,
    sys::interrupt,
    tracer::{Control, Event, Spawn, Tid, Tracer, Watchpoint, unless_gone},
    workspace::Workspace,
};

const FINE_TICK: Duration = Duration::from_millis(1);
const COARSE_TICK: Duration = Duration::from_millis(10);
const LONGEST_TICK: Duration = Duration::from_millis(50);
const LONGEST_TRANSCRIPT: usize = 1 << 20;
const USUALLY_FATAL: [i32; 7] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS];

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
    /// Its pages are, since a fork.
    pub(super) is_write_protected: bool,
    detection: DetectionTraps,
    usage: Usage,
    role: Role,
    needs_fine_ticks: bool,
    next_tick: Instant,
    ending: Option<Ending>,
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
            is_write_protected: false,
            detection: DetectionTraps::default(),
            usage: Usage::new(bounds.limits),
            role,
            needs_fine_ticks: bounds.needs_fine_ticks,
            next_tick: Instant::now(),
            ending: None,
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
        let Observed { execs, most_threads, .. } = self.observed;
        Self {
            clock: self.clock.clone(),
            deadline: self.deadline,
            observed: Observed { execs, most_threads, ..Observed::default() },
            transcript: self.transcript.clone(),
            calls: Calls { trapped: self.calls.trapped.for_fork(), ..Calls::default() },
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
    fn end(&mut self, ending: Option<Ending>) {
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
            if self.deadline.may_be_writing_report() {
                self.look_for_report()?;
            }
            if let Some(ending) = &self.ending {
                return Ok(Stop::Ended(ending.clone()));
            }
            self.tasks.resume(
                |state| matches!(state, State::Parked | State::Held(_)),
                self.stops_at_syscalls,
                false,
            )?;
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

    /// Runs until `injectAt` has been reached `hit` times, and halts. Gives the ending if the program got there first.
    pub fn reach_hit(&mut self, hit: u64) -> Result<Option<Ending>> {
        while self.breakpoints.hits() < hit && self.ending.is_none() {
            self.restart_clock();
            if let Some(tid) = self.breakpoints.take_last_thread() {
                self.step(tid)?;
                self.restart_clock();
            }
            loop {
                match self.advance()? {
                    Stop::Breakpoint(tid) => break self.breakpoints.count_hit(tid),
                    Stop::Ended(ending) => return Ok(Some(ending)),
                    _ => {}
                }
            }
            self.halt()?;
        }
        Ok(self.ending.clone())
    }

    /// Parks every thread, and samples the clock. Gives the ending if the program got there first.
    pub fn halt(&mut self) -> Result<Option<Ending>> {
        let mut was_interrupted = false;
        while self.ending.is_none() {
            // A parent in `vfork` cannot stop before its child has gone on.
            let can_halt = !self.tasks.all().any(|(_, thread)| thread.in_vfork);
            if can_halt && !was_interrupted {
                self.tasks.interrupt()?;
            }
            was_interrupted = can_halt;
            let goes_on = |state| matches!(state, State::Held(_)) || (state == State::Parked && !can_halt);
            self.tasks.resume(goes_on, self.stops_at_syscalls, can_halt)?;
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

    /// How many stops of the program's own have come during a halt, and so were never returned by [`Self::advance`].
    pub fn unreported_stops(&self) -> u64 {
        self.unreported_stops
    }

    /// Runs one instruction of a parked thread. False if that would not be the whole story.
    pub fn step(&mut self, tid: Tid) -> Result<bool> {
        if self.is_detected_at(tid, tid.registers()?.pc()) {
            return Ok(false);
        }
        let signal = self.breakpoints.step_over(self.tasks.process_of(tid), tid)?;
        signal.into_iter().for_each(|signal| self.tasks.set_state(tid, State::Held(signal)));
        Ok(signal.is_none())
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

    /// Replaces the watchpoints of every thread. While there is one, system calls stop too.
    pub fn watch(&mut self, slots: &[Option<Watchpoint>]) -> Result<()> {
        self.stops_at_syscalls = slots.iter().any(Option::is_some);
        if self.tasks.living().any(|(_, thread)| thread.is_running()) && self.halt()?.is_some() {
            return Ok(());
        }
        Ok(self.tasks.living().try_for_each(|(tid, _)| unless_gone(tid.watch(slots)).map(drop))?)
    }

    /// For a halted run.
    pub fn remove_breakpoints(&mut self) -> Result<()> {
        self.breakpoints.remove(&self.tasks)
    }

    /// Sets the traps of `detectFunction` in a halted run, and in all code that it loads from now on.
    pub fn detect(&mut self, detector: Option<&Arc<Detector>>) -> Result<()> {
        let detector = detector.filter(|_| self.ending.is_none());
        detector.map_or(Ok(()), |detector| self.detection.enable(detector, &self.tasks))
    }

    /// Puts the bytes that those traps replaced back into code that was read from `start`.
    pub fn hide_detection_traps(&self, tid: Tid, start: u64, code: &mut [u8]) {
        self.detection.hide(self.tasks.process_of(tid), start, code);
    }

    /// For a run that has just begun, with [`fast_clock_traps`](super::fast_clock_traps) in its filter.
    pub fn speed_clocks_up(&mut self) -> Result<()> {
        self.calls.fast_clocks = Some(FastClocks::default());
        vdso_clocks::send_clocks_to_kernel(self.tasks.root())
    }

    pub fn note_fault(&mut self, tid: Tid) {
        self.deaths.note_fault(self.tasks.program(self.tasks.process_of(tid)), self.clock.seconds);
    }

    fn tick_length(&self) -> Duration {
        if !self.needs_fine_ticks {
            return COARSE_TICK;
        }
        let for_threads = FINE_TICK * (1 + self.tasks.all().len() as u32 / 4);
        Duration::from_secs_f64(self.clock.seconds / 200.0).max(for_threads).min(LONGEST_TICK)
    }

    fn sample_clock(&mut self, activity: Option<Activity>) {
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
        let Some((tid, event)) = self.tasks.wait(until_tick)? else { return Ok(None) };
        self.dispatch_unless_gone(tid, event)
    }

    pub(super) fn dispatch_unless_gone(&mut self, tid: Tid, event: Event) -> Result<Option<Stop>> {
        match self.dispatch(tid, event) {
            // Another thread ended the process meanwhile, which we will hear of next.
            Err(error) if error.downcast_ref() == Some(&nix::Error::ESRCH) => Ok(None),
            stop => stop,
        }
    }

    /// The thread stays stopped.
    fn dispatch(&mut self, tid: Tid, event: Event) -> Result<Option<Stop>> {
        if let Some(transcript) = self.transcript.as_mut().filter(|text| text.len() < LONGEST_TRANSCRIPT) {
            writeln!(transcript, "{:.6} {tid} {event:?}", self.clock.seconds)?;
        }
        self.tasks.set_state(tid, State::Held(0));
        if matches!(event, Event::Trapped | Event::Syscall) {
            self.clock.discount(self.calls.trapped.stop_cost);
        }
        match event {
            Event::Exited(_) | Event::Killed(_) => {
                let ending = self.deaths.on_death(&self.tasks, &self.calls.signalling, tid, event);
                self.end(ending);
                self.tasks.forget(tid);
                self.forget_traps(tid.pid());
            }
            Event::Exiting => {
                self.sample_clock(None);
                self.usage.on_exit(tid, &mut self.observed);
                let ending = self.deaths.on_exit(&self.tasks, &self.calls.signalling, tid, self.clock.seconds)?;
                self.end(ending);
                self.tasks.set_state(tid, State::Exiting);
                event.pass_on(tid)?;
            }
            Event::GroupStop => {
                self.tasks.set_state(tid, State::Listening);
                event.pass_on(tid)?;
            }
            Event::Paused => self.tasks.park(tid)?,
            Event::Signal(signal) => return self.on_signal(tid, signal),
            Event::Trapped => {
                let wants_new_code = self.wants_new_code();
                let Self { tasks, workspace, observed, pin, calls, .. } = self;
                calls.on_trap(tid, Caller { tasks, workspace, observed, pin, wants_new_code })?;
            }
            Event::Syscall => return self.on_syscall(tid),
            Event::Spawned { child, kind, clear_tid, .. } => self.on_spawn(tid, child, kind, clear_tid),
            Event::VforkDone => self.tasks.get_mut(tid).into_iter().for_each(|thread| thread.in_vfork = false),
            Event::Exec { former } => return self.on_exec(tid, former).map(|()| Some(Stop::Timer)),
        }
        Ok(None)
    }

    fn on_signal(&mut self, tid: Tid, signal: i32) -> Result<Option<Stop>> {
        let process = self.tasks.process_of(tid);
        let ours = match (signal, tid.signal_code()?) {
            (SIGTRAP, TRAP_CODE) if self.is_detected_at(tid, tid.registers()?.trap_address()) => return Ok(None),
            (SIGSTOP, SI_TIMER) => Some(Stop::Timer),
            (SIGTRAP, TRAP_HWBKPT) => Some(Stop::Watchpoint(tid)),
            (SIGTRAP, TRAP_CODE) if self.breakpoints.rewind(process, tid)? => Some(Stop::Breakpoint(tid)),
            _ => None,
        };
        if ours.is_some() {
            return self.tasks.park(tid).map(|()| ours);
        }
        let may_kill = deaths::may_kill(&self.tasks, tid, signal);
        if let Some(thread) = self.tasks.get_mut(tid) {
            thread.state = State::Held(signal);
            thread.fatal_signal = may_kill.then_some(signal);
            // A real signal may end a transfer early.
            thread.rewrite.take().map(|rewrite| rewrite.undo(tid)).transpose()?;
        }
        if let (SIGXFSZ, Some(limits)) = (signal, self.usage.limits) {
            self.ending = Some(limits.wrote_too_much());
        }
        self.observed.note_hazard(Hazard::Signals);
        Ok(USUALLY_FATAL.contains(&signal).then_some(Stop::FatalSignal(tid)))
    }

    /// Ends the run if a trap of `detectFunction` is at this address, which the thread has got to.
    fn is_detected_at(&mut self, tid: Tid, address: u64) -> bool {
        let ending = self.detection.ending_at(self.tasks.process_of(tid), address);
        let is_detected = ending.is_some();
        self.end(ending);
        is_detected
    }

    fn on_syscall(&mut self, tid: Tid) -> Result<Option<Stop>> {
        match (calls::on_syscall(&mut self.tasks, tid)?, &mut self.calls.fast_clocks) {
            (Some(AtReturn::NewCode), _) => self.on_new_code(tid)?,
            (Some(AtReturn::ClockReading), Some(clocks)) => {
                let ending = clocks.advance_reading(tid)?;
                self.end(ending);
            }
            _ => {}
        }
        Ok(if self.stops_at_syscalls { Some(Stop::Syscall(Box::new(tid.registers()?))) } else { None })
    }

    fn on_spawn(&mut self, parent: Tid, child: Tid, kind: Spawn, clear_tid: u64) {
        self.calls.signalling.add(child);
        self.tasks.on_spawn(parent, child, kind, clear_tid);
        self.pin.unpin_with_child(&self.tasks, child);
        if kind != Spawn::Thread {
            self.breakpoints.inherit(self.tasks.process_of(parent), child.pid());
            self.detection.inherit(self.tasks.process_of(parent), child.pid());
            self.observed.note_hazard(Hazard::Children);
        }
        self.observed.most_threads = self.observed.most_threads.max(self.tasks.living().count());
        if let Some(ending) = self.usage.limits.and_then(|limits| limits.check_threads(self.tasks.all().len())) {
            self.ending = Some(ending);
        }
    }

    fn on_exec(&mut self, tid: Tid, former: Tid) -> Result<()> {
        self.observed.execs += 1;
        self.tasks.on_exec(tid, former);
        self.calls.trapped.forget(tid);
        self.forget_traps(tid.pid());
        if self.role == Role::Program {
            self.tasks.set_up_image(tid)?;
            if self.calls.fast_clocks.is_some() {
                vdso_clocks::send_clocks_to_kernel(tid)?;
            }
            self.on_new_code(tid)?;
        }
        Ok(())
    }

    fn forget_traps(&mut self, process: Pid) {
        self.breakpoints.forget(process);
        self.detection.forget(process);
    }

    fn wants_new_code(&self) -> bool {
        self.role == Role::Program && (self.breakpoints.are_wanted() || self.detection.are_wanted() || self.is_golden())
    }

    fn on_new_code(&mut self, tid: Tid) -> Result<()> {
        if self.wants_new_code() {
            let process = self.tasks.process_of(tid);
            let modules = AddressSpace::of_process(tid.0, false)?.modules();
            self.detection.set_in(process, tid, &modules)?;
            for loaded in modules {
                self.breakpoints.set_in(process, tid, &loaded)?;
                self.observed.note_module(loaded);
            }
        }
        Ok(())
    }
}
