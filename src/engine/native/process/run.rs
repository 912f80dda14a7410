//! The parts of a run, and its clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::unistd::Pid;

use super::{
    bounds::{Bounds, Role},
    breakpoints::Breakpoints,
    buffers::ExposedBuffers,
    calls::Calls,
    code_patches::CodePatches,
    core_pin::CorePin,
    deadline::Deadline,
    deaths::Deaths,
    detection::DetectionTraps,
    fast_clocks::{FastClocks, fast_clock_traps},
    holding_cost::HoldingCost,
    job::Job,
    observed::Observed,
    statuses::Statuses,
    stuck_bits::StuckBits,
    tasks::Tasks,
    thread::State,
    timeouts::EntryStops,
    unseen_writers::UnseenWriters,
    usage::Usage,
    vdso_clocks,
    windows::Windows,
    wrapper::Wrapper,
};
use crate::{
    engine::clock::{Activity, Clock},
    outcome::Ending,
    tracer::{Event, Filter, Tid, Tracer},
    workspace::Workspace,
};

const FINE_TICK: Duration = Duration::from_millis(1);
const COARSE_TICK: Duration = Duration::from_millis(10);
/// In seconds.
const SHORTEST_TICK: f64 = 50e-6;
const LONGEST_TICK: Duration = Duration::from_millis(50);

pub struct Run {
    // First, so that the processes are gone before anything else is dropped.
    pub tasks: Tasks,
    pub workspace: Workspace,
    pub job: Job,
    pub clock: Clock,
    pub deadline: Deadline,
    pub observed: Observed,
    pub breakpoints: Breakpoints,
    pub windows: Windows,
    pub buffers: ExposedBuffers,
    pub holding_cost: HoldingCost,
    pub unseen_writers: UnseenWriters,
    /// With `debug`: every event.
    pub transcript: Option<String>,
    /// Whether [`Self::advance`] returns at every system call.
    pub stops_at_syscalls: bool,
    /// A choice has stepped one of its threads, so it serves for no other.
    pub is_used_by_choice: bool,
    /// In a sweep: where an undisturbed run executes its instructions.
    pub usual_addresses: Arc<BTreeSet<u64>>,
    pub statuses: Statuses,
    /// Each trap in it is ours, and gives [`Stop::Breakpoint`](super::Stop::Breakpoint).
    pub translated_code: Range<u64>,
    pub(super) has_fault: bool,
    /// On its clock.
    cpu_seconds_at_fault: f64,
    pub(super) calls: Calls,
    pub(super) patches: CodePatches,
    pub(super) stuck_bits: StuckBits,
    pub(super) deaths: Deaths,
    pub(super) pin: CorePin,
    pub(super) entry_stops: EntryStops,
    /// The process whose pages are, since a fork.
    pub(super) write_protected: Option<Tid>,
    /// The process whose forks inherit their filter.
    pub(super) has_fork_filter: Option<Tid>,
    pub(super) wrapper: Wrapper,
    pub(super) detection: DetectionTraps,
    pub(super) usage: Usage,
    pub(super) role: Role,
    /// The first that a process outside the run has sent it.
    pub(super) outside_signal: Option<i32>,
    /// The signals that it has sent with a `siginfo_t` of its own making, which may name any sender.
    pub(super) queued_signals: u64,
    needs_fine_ticks: bool,
    pub(super) next_tick: Instant,
    pub(super) ending: Option<Ending>,
    pub(super) unreported_stops: u64,
    /// With those that came during a halt.
    pub(super) debug_register_traps: u64,
}

impl Run {
    pub(super) fn new(
        tasks: Tasks,
        workspace: Workspace,
        role: Role,
        bounds: Bounds,
        breakpoints: Breakpoints,
    ) -> Self {
        Self {
            tasks,
            workspace,
            job: Job::default(),
            clock: Clock::default(),
            deadline: Deadline::new(bounds.deadline),
            observed: Observed { most_threads: 1, ..Observed::default() },
            breakpoints,
            windows: Windows::default(),
            buffers: ExposedBuffers::default(),
            holding_cost: HoldingCost::default(),
            unseen_writers: UnseenWriters::default(),
            transcript: None,
            stops_at_syscalls: false,
            is_used_by_choice: false,
            usual_addresses: Arc::default(),
            statuses: Statuses::default(),
            translated_code: 0..0,
            has_fault: false,
            cpu_seconds_at_fault: 0.0,
            calls: Calls::default(),
            patches: CodePatches::default(),
            stuck_bits: StuckBits::default(),
            deaths: Deaths::new(role),
            pin: CorePin::default(),
            entry_stops: EntryStops::default(),
            write_protected: None,
            has_fork_filter: None,
            wrapper: Wrapper::default(),
            detection: DetectionTraps::default(),
            usage: Usage::new(bounds.limits),
            role,
            needs_fine_ticks: bounds.needs_fine_ticks,
            next_tick: Instant::now(),
            ending: None,
            outside_signal: None,
            queued_signals: 0,
            unreported_stops: 0,
            debug_register_traps: 0,
        }
    }

    /// What a fork of that process starts with.
    pub(super) fn for_fork(&self, process: Pid, tracer: Tracer, workspace: Workspace) -> Self {
        let fork = tracer.root().pid();
        let breakpoints = self.breakpoints.for_fork(process, fork);
        let bounds = Bounds {
            deadline: self.deadline.seconds,
            limits: self.usage.limits,
            needs_fine_ticks: self.needs_fine_ticks,
        };
        let Observed { execs, lasting_calls, most_threads, handling_programs, .. } = self.observed.clone();
        Self {
            clock: self.clock.clone(),
            deadline: self.deadline,
            observed: Observed { execs, lasting_calls, most_threads, handling_programs, ..Observed::default() },
            transcript: self.transcript.clone(),
            calls: Calls { trapped: self.calls.trapped.for_fork(), ..Calls::default() },
            windows: self.windows.for_fork(&self.tasks.ancestry, process, fork),
            buffers: self.buffers.for_fork(process, fork),
            deaths: self.deaths.clone(),
            entry_stops: self.entry_stops,
            ..Self::new(self.tasks.for_fork(process, tracer), workspace, self.role, bounds, breakpoints)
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
        self.schedule_tick();
    }

    pub(super) fn schedule_tick(&mut self) {
        let until_end =
            self.next_fault_end().map(|end| Duration::from_secs_f64((end - self.clock.seconds).max(SHORTEST_TICK)));
        self.next_tick = Instant::now() + self.tick_length().min(until_end.unwrap_or(LONGEST_TICK));
    }

    /// The time on its clock at which a fault that lasts is next to end.
    pub fn next_fault_end(&self) -> Option<f64> {
        self.patches.next_end().into_iter().chain(self.stuck_bits.next_end()).reduce(f64::min)
    }

    pub fn unpin(&mut self) {
        self.pin.unpin(&self.tasks);
    }

    /// How many stops of the program's own have come during a halt, and so were never returned by [`Self::advance`].
    pub fn unreported_stops(&self) -> u64 {
        self.unreported_stops
    }

    /// For a run that has just begun, with [`fast_clock_traps`](super::fast_clock_traps) in its filter.
    pub fn speed_clocks_up(&mut self, clocks: FastClocks) -> Result<()> {
        self.calls.fast_clocks = Some(clocks);
        vdso_clocks::send_clocks_to_kernel(self.tasks.root())
    }

    /// The same for a halted run whose filter lacks them.
    pub fn trap_clocks_from_now(&mut self, clocks: FastClocks) -> Result<()> {
        let threads = BTreeMap::from_iter(self.tasks.living().map(|(tid, thread)| (thread.process, tid)));
        self.trap_clocks_of(threads.into_values(), clocks)
    }

    /// The same for the processes of these threads alone.
    pub(super) fn trap_clocks_of(&mut self, threads: impl IntoIterator<Item = Tid>, clocks: FastClocks) -> Result<()> {
        let filter = Filter::new(fast_clock_traps())?;
        for tid in threads {
            self.tasks.remote(tid)?.add_filter(&filter)?;
            vdso_clocks::send_clocks_to_kernel(tid)?;
        }
        self.calls.fast_clocks = Some(clocks);
        self.observed.clock_readings = 0;
        Ok(())
    }

    pub fn has_trapped_clocks(&self) -> bool {
        self.calls.fast_clocks.is_some()
    }

    pub fn note_fault(&mut self, tid: Tid) {
        let process = self.tasks.process_of(tid);
        if !std::mem::replace(&mut self.has_fault, true) {
            self.cpu_seconds_at_fault = self.clock.cpu_seconds;
            self.deaths.note_fault(self.tasks.program(process), self.clock.seconds);
        }
        self.statuses.note_fault(process);
        self.wrapper.note_fault(process);
    }

    pub fn cpu_seconds_since_fault(&mut self) -> f64 {
        if self.ending.is_none() {
            self.sample_clock(None);
        }
        self.clock.cpu_seconds - self.cpu_seconds_at_fault
    }

    /// Its only thread, if that is halted between two instructions.
    pub fn lone_parked_thread(&self) -> Option<Tid> {
        let (tid, thread) = self.tasks.all().next().filter(|_| self.tasks.all().len() == 1)?;
        (thread.state == State::Parked && !thread.in_syscall).then_some(tid)
    }

    /// At a thread's death, before `tasks` forgets it.
    pub(super) fn note_status(&mut self, tid: Tid, event: Event) {
        if let (Some(member), Event::Exited(status)) = (self.tasks.ancestry.get(tid.pid()), event) {
            // A checkpoint has only one process, which stands for its leader's.
            let lineage = self.wrapper.left_behind.as_ref().map_or(&member.lineage, |(lineage, _)| lineage);
            self.statuses.note_exit(tid.pid(), lineage, status, self.is_golden());
        }
    }

    pub(super) fn tick_length(&self) -> Duration {
        if !self.needs_fine_ticks {
            return COARSE_TICK;
        }
        let for_threads = FINE_TICK * (1 + self.tasks.all().len() as u32 / 4);
        // A window may be brief beside all that comes before it.
        let since = if self.windows.are_open() { self.windows.first_opening } else { 0.0 };
        Duration::from_secs_f64((self.clock.seconds - since).max(0.0) / 200.0).max(for_threads).min(LONGEST_TICK)
    }

    pub(super) fn sample_clock(&mut self, activity: Option<Activity>) {
        // Once every thread is on its way out, the rest is the kernel's tidying up.
        let processes = self.tasks.processes();
        if !processes.is_empty() {
            let before = self.clock.seconds;
            self.clock.sample(processes, activity, self.tick_length());
            self.holding_cost.correct_sample(&mut self.clock, before);
        }
    }
}
