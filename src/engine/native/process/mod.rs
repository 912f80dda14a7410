//! A family of processes under supervision: its files redirected, its clock kept and its limits enforced.

mod aim;
mod breakpoints;
mod calendar;
mod checkpoint;
mod deaths;
mod detection;
mod events;
mod fast_clocks;
mod guard;
mod stack;
mod steer;
mod transfers;
mod trapped_calls;
mod vitals;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use anyhow::Result;
use nix::unistd::Pid;

pub use self::{
    fast_clocks::fast_clock_traps,
    guard::{Hazard, traps},
    vitals::Bounds,
};
use crate::{
    dwarf::Loaded,
    engine::{
        clock::{Activity, Clock},
        detection::Detector,
    },
    outcome::{Crash, Death, Ending, FailedExit},
    tracer::{Amendment, Control, Event, Registers, Tid, Tracer, Watchpoint, unless_gone},
    workspace::Workspace,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Program,
    Script,
}

/// Why [`Execution::advance`] returned. A thread that is named stays stopped until the next call.
pub enum Stop {
    Ended(Ending),
    /// The clock was sampled.
    Tick,
    /// One of our timers fired, or was lost.
    Timer,
    Breakpoint(Tid),
    Watchpoint(Tid),
    /// While watchpoints are set: at the entry to or the exit from a system call.
    Syscall(Box<Registers>),
    /// About to receive a signal that usually kills.
    Doomed(Tid),
    Deadlock,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    /// Between two instructions, where its state can be read, changed and copied.
    Parked,
    /// In any other stop. It goes on with this signal, or 0.
    Held(i32),
    /// Stopped by job control.
    Listening,
    Exiting,
}

pub struct Thread {
    /// From 1, in order of creation.
    pub number: u32,
    pub process: Pid,
    /// When parked: it was in a system call, and it was asleep there.
    pub in_syscall: bool,
    pub waiting: bool,
    state: State,
    in_vfork: bool,
    amendment: Option<Amendment>,
    /// Its current call maps code that we want to see.
    maps_code: bool,
    /// Its current call reads a clock that we speed up.
    reads_clock: bool,
    /// The last signal that it got, if that may kill it.
    fatal_signal: Option<i32>,
    /// The call that it sleeps in, which the kernel hides behind `restart_syscall` after one interruption.
    sleeps_in: i64,
    clear_tid: u64,
    timer: Option<u64>,
    trapped_call: Option<trapped_calls::TrappedCall>,
}

impl Thread {
    fn new(number: u32, process: Pid, state: State) -> Self {
        Self {
            number,
            process,
            in_syscall: false,
            waiting: false,
            state,
            in_vfork: false,
            amendment: None,
            maps_code: false,
            reads_clock: false,
            fatal_signal: None,
            sleeps_in: -1,
            clear_tid: 0,
            timer: None,
            trapped_call: None,
        }
    }
}

/// What lasts until a process calls `exec`, and passes to its forks.
#[derive(Clone, Default)]
struct Image {
    /// The file name of its executable.
    program: String,
    syscall_instruction: Option<u64>,
    /// Where the main thread's frames end.
    stack_top: Option<u64>,
    /// The bytes that breakpoints replaced.
    patches: BTreeMap<u64, u8>,
    detection_traps: detection::Traps,
}

/// What the run has shown of itself so far.
#[derive(Clone, Default)]
pub struct Observed {
    /// The first thing that it did which a copy could not repeat, or a watchpoint not see.
    pub hazard: Option<Hazard>,
    /// In the baseline: its executables and libraries.
    pub modules: Vec<Loaded>,
    /// In the baseline: all that it passed to `write`, also for files that it removed again.
    pub written_bytes: u64,
    pub most_threads: usize,
    pub peak_memory_bytes: u64,
    pub getpid_calls: u32,
    /// The calls that waited for us, apart from those to `getpid`, which only the baseline traps.
    pub trapped_calls: u64,
    pub execs: u32,
    /// It has started a process that is hidden from tracers, as LeakSanitizer does.
    pub traces_itself: bool,
}

pub struct Execution {
    // First, so that the processes are gone before anything else is dropped.
    tracer: Tracer,
    pub workspace: Workspace,
    pub clock: Clock,
    pub bounds: Bounds,
    pub observed: Observed,
    /// With `debug`: every event.
    pub transcript: Option<String>,
    /// When it took its fault, on its clock.
    fault_seconds: f64,
    pub is_sanitized: bool,
    role: Role,
    threads: BTreeMap<Tid, Thread>,
    images: BTreeMap<Pid, Image>,
    /// Every id that the family has had: the only ones that it may signal.
    ids: BTreeSet<Tid>,
    /// In a copy: the leader's ids, which the program may have stored, and its own.
    aliases: BTreeMap<Tid, Tid>,
    /// The CPU time that the kernel charges the program for one stop.
    stop_cost: f64,
    /// The processes for which the run itself has asked for a SIGKILL.
    sent_sigkill: BTreeSet<Pid>,
    deaths: Vec<(Pid, Death, Option<Crash>)>,
    failed_exits: Vec<FailedExit>,
    /// The program that took the fault.
    struck: Option<String>,
    /// While its traps are set.
    detector: Option<Arc<Detector>>,
    /// While its clocks are sped up: how often it has read them.
    clock_readings: Option<u64>,
    ending: Option<Ending>,
    halting: bool,
    watching: bool,
    /// `injectAt`, while its breakpoints are set.
    place: Option<String>,
    pub hits: u64,
    at_breakpoint: Option<Tid>,
    /// Its pages are write-protected since a fork.
    was_forked: bool,
    /// How many threads there have been.
    created: u32,
    pin: Option<aim::Pin>,
    /// While a timed stop is near.
    times_trapped_calls: bool,
    next_tick: Instant,
    vitals: vitals::Vitals,
}

impl Execution {
    /// Takes over a program that is stopped at its `exec`.
    pub fn begin(
        tracer: Tracer,
        workspace: Workspace,
        role: Role,
        bounds: Bounds,
        place: Option<String>,
    ) -> Result<Self> {
        let root = tracer.root();
        let mut execution = Self::new(tracer, workspace, role, bounds);
        execution.place = place;
        execution.threads.insert(root, Thread::new(1, root.pid(), State::Held(0)));
        execution.dispatch(root, Event::Exec { former: root })?;
        if role == Role::Program {
            execution.measure_stop_cost()?;
        }
        execution.restart_clock();
        Ok(execution)
    }

    fn new(tracer: Tracer, workspace: Workspace, role: Role, bounds: Bounds) -> Self {
        Self {
            ids: BTreeSet::from([tracer.root()]),
            tracer,
            workspace,
            clock: Clock::default(),
            bounds,
            observed: Observed { most_threads: 1, ..Observed::default() },
            transcript: None,
            fault_seconds: 0.0,
            is_sanitized: false,
            role,
            threads: BTreeMap::new(),
            images: BTreeMap::new(),
            aliases: BTreeMap::new(),
            stop_cost: 0.0,
            sent_sigkill: BTreeSet::new(),
            deaths: vec![],
            failed_exits: vec![],
            struck: None,
            detector: None,
            clock_readings: None,
            ending: None,
            halting: false,
            watching: false,
            place: None,
            hits: 0,
            at_breakpoint: None,
            was_forked: false,
            created: 1,
            pin: None,
            times_trapped_calls: false,
            next_tick: Instant::now(),
            vitals: vitals::Vitals::default(),
        }
    }

    /// Ends every process that is left.
    pub fn into_workspace(self) -> Workspace {
        self.workspace
    }

    /// The threads that are not on their way out.
    pub fn threads(&self) -> impl Iterator<Item = (Tid, &Thread)> {
        self.threads.iter().filter(|(_, thread)| thread.state != State::Exiting).map(|(tid, thread)| (*tid, thread))
    }

    pub fn stack_top(&self, tid: Tid) -> Option<u64> {
        self.images.get(&tid.pid())?.stack_top
    }

    fn processes(&self) -> BTreeSet<Pid> {
        self.threads().map(|(_, thread)| thread.process).collect()
    }

    /// Leaves the time since the last sample, which was ours, off the run's clock.
    pub fn restart_clock(&mut self) {
        self.clock.skip(self.processes());
        self.next_tick = Instant::now() + self.tick_length();
    }

    /// Lets every thread run until something of interest happens.
    pub fn advance(&mut self) -> Result<Stop> {
        loop {
            self.wait_for_report()?;
            if let Some(ending) = &self.ending {
                return Ok(Stop::Ended(ending.clone()));
            }
            self.resume(|state| matches!(state, State::Parked | State::Held(_)))?;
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

    fn wait(&mut self) -> Result<Option<Stop>> {
        let Some(until_tick) = self.next_tick.checked_duration_since(Instant::now()) else {
            return self.tick().map(Some);
        };
        let Some((tid, event)) = self.tracer.wait(until_tick)? else { return Ok(None) };
        self.dispatch_unless_gone(tid, event)
    }

    fn dispatch_unless_gone(&mut self, tid: Tid, event: Event) -> Result<Option<Stop>> {
        match self.dispatch(tid, event) {
            // Another thread ended the process meanwhile, which we will hear of next.
            Err(error) if error.downcast_ref() == Some(&nix::Error::ESRCH) => Ok(None),
            stop => stop,
        }
    }

    /// Parks every thread, and samples the clock. Gives the ending if the program got there first.
    pub fn halt(&mut self) -> Result<Option<Ending>> {
        while self.ending.is_none() {
            // A parent in `vfork` cannot stop before its child has gone on.
            let can_halt = !self.threads.values().any(|thread| thread.in_vfork);
            if can_halt && !self.halting {
                for (tid, _) in self.threads().filter(|(_, thread)| thread.state == State::Running) {
                    unless_gone(tid.interrupt())?;
                }
            }
            self.halting = can_halt;
            self.resume(|state| matches!(state, State::Held(_)) || (state == State::Parked && !can_halt))?;
            let root_lives = self.processes().contains(&self.tracer.root().pid());
            let is_busy = |(_, thread): (_, &Thread)| matches!(thread.state, State::Running | State::Exiting);
            if root_lives && !self.unfinished_threads().any(is_busy) {
                let running = self.threads().filter(|(_, thread)| !thread.waiting).count();
                self.sample_clock(Some(Activity::with_running(running)));
                break;
            }
            self.wait()?;
        }
        self.halting = false;
        Ok(self.ending.clone())
    }

    fn resume(&mut self, wanted: impl Fn(State) -> bool) -> Result<()> {
        for (tid, thread) in self.threads.iter_mut().filter(|(_, thread)| wanted(thread.state)) {
            let needs_result = self.watching || thread.amendment.is_some() || thread.maps_code || thread.reads_clock;
            let how = if needs_result { Control::ToSyscall } else { Control::Continue };
            let signal = if let State::Held(signal) = thread.state { signal } else { 0 };
            if self.halting {
                unless_gone(tid.interrupt())?;
            }
            unless_gone(tid.resume(how, signal))?;
            thread.state = State::Running;
        }
        Ok(())
    }

    /// Replaces the watchpoint of every thread. While there is one, system calls stop too.
    pub fn watch(&mut self, point: Option<Watchpoint>) -> Result<()> {
        self.watching = point.is_some();
        if self.threads().any(|(_, thread)| thread.state == State::Running) && self.halt()?.is_some() {
            return Ok(());
        }
        self.threads().try_for_each(|(tid, _)| unless_gone(tid.watch(&[point])).map(drop))?;
        Ok(())
    }

    /// Runs one instruction of a parked thread. False if that would not be the whole story.
    pub fn step(&mut self, tid: Tid) -> Result<bool> {
        if self.ends_at(tid, tid.registers()?.rip) {
            return Ok(false);
        }
        let signal = self.step_over_breakpoint(tid)?;
        if let (Some(signal), Some(thread)) = (signal, self.threads.get_mut(&tid)) {
            thread.state = State::Held(signal);
        }
        Ok(signal.is_none())
    }
}
