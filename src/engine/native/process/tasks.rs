//! The threads and processes of a run, and which of them are stopped.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use libc::{SA_RESETHAND, SIG_DFL, SIG_IGN, SIGTRAP};
use nix::unistd::Pid;

use super::{
    ancestry::Ancestry,
    provenance::Provenance,
    stack,
    thread::{State, Thread},
};
use crate::{
    engine::clock::{self, Activity},
    site::Purpose,
    tracer::{
        Control, Event, Memory, Remote, SignalSets, Spawn, SyscallRegisters, Tid, Tracer, signal_bit,
        syscall_instruction, unless_gone,
    },
    workspace::Workspace,
};

/// What lasts until a process calls `exec`, and passes to its forks.
#[derive(Clone, Default)]
struct Image {
    /// The file name of its executable.
    program: String,
    syscall_instruction: Option<u64>,
    provenance: Arc<Provenance>,
    /// Where the main thread's frames end.
    stack_top: Option<u64>,
    /// The handler and the flags that the program has set for `SIGTRAP`.
    trap_action: [u64; 2],
}

/// Where the threads that go on must stop again, beside the stops that each needs itself.
#[derive(Clone, Copy)]
pub(super) struct Tracing {
    pub at_syscalls: bool,
    /// Watchpoints may be set. It implies `at_syscalls`.
    pub is_watching: bool,
    /// Every other process stops at its calls.
    pub wrapped: Option<Pid>,
}

/// Dropping it ends every process.
pub struct Tasks {
    tracer: Tracer,
    threads: BTreeMap<Tid, Thread>,
    images: BTreeMap<Pid, Image>,
    pub(super) ancestry: Ancestry,
    /// How many threads there have been.
    created: u32,
    /// The calls that change a signal mask are trapped.
    pub(super) stops_at_mask_changes: bool,
}

impl Tasks {
    pub(super) fn new(tracer: Tracer) -> Self {
        let ancestry = Ancestry::of_root(tracer.root().pid());
        Self {
            tracer,
            threads: BTreeMap::new(),
            images: BTreeMap::new(),
            ancestry,
            created: 1,
            stops_at_mask_changes: false,
        }
    }

    /// For a fork of one process. It has no threads until they are [adopted](Self::adopt).
    pub(super) fn for_fork(&self, process: Pid, tracer: Tracer) -> Self {
        let image = self.images.get(&process).map(|image| (tracer.root().pid(), image.clone()));
        let Self { created, stops_at_mask_changes, .. } = *self;
        let ancestry = self.ancestry.for_fork(process, tracer.root().pid());
        Self { images: BTreeMap::from_iter(image), ancestry, created, stops_at_mask_changes, ..Self::new(tracer) }
    }

    pub(super) fn adopt(&mut self, tid: Tid, thread: Thread) {
        self.tracer.adopt_thread(tid);
        self.threads.insert(tid, thread);
    }

    pub fn root(&self) -> Tid {
        self.tracer.root()
    }

    pub(super) fn get(&self, tid: Tid) -> Option<&Thread> {
        self.threads.get(&tid)
    }

    pub(super) fn get_mut(&mut self, tid: Tid) -> Option<&mut Thread> {
        self.threads.get_mut(&tid)
    }

    /// With those on their way out.
    pub(super) fn all(&self) -> impl ExactSizeIterator<Item = (Tid, &Thread)> {
        self.threads.iter().map(|(tid, thread)| (*tid, thread))
    }

    /// The threads that are not on their way out.
    pub fn living(&self) -> impl Iterator<Item = (Tid, &Thread)> {
        self.all().filter(|(_, thread)| thread.state != State::Exiting)
    }

    pub fn threads_of(&self, process: Pid) -> impl Iterator<Item = (Tid, &Thread)> {
        self.living().filter(move |(_, thread)| thread.process == process)
    }

    /// The living ones, but for that of a shell or another launcher while it has a child to wait for.
    pub fn working(&self) -> impl Iterator<Item = (Tid, &Thread)> {
        let wraps = |process| self.is_launcher(process) && self.ancestry.living_children(process).next().is_some();
        self.living().filter(move |(tid, _)| !wraps(tid.pid()))
    }

    pub fn is_launcher(&self, process: Pid) -> bool {
        self.provenance(process).is_some_and(|provenance| provenance.identity.purpose == Purpose::Launcher)
    }

    /// All but the main threads that have ended, which linger until the others have. Any other thread on its way out
    /// is about to wake whoever joins it.
    pub fn unfinished(&self) -> impl Iterator<Item = (Tid, &Thread)> {
        self.all().filter(|(tid, thread)| thread.state != State::Exiting || tid.pid() != thread.process)
    }

    /// A main thread on its way out wakes whoever joins it before it becomes a zombie, and may wait long for a core.
    pub fn has_thread_on_its_way_out(&self) -> bool {
        let is_zombie = |tid: Tid| matches!(clock::state(tid.pid()), Some((b'Z', _)));
        self.all().any(|(tid, thread)| thread.state == State::Exiting && !is_zombie(tid))
    }

    /// Whether a process has ended, and its parent has yet to hear of that.
    pub fn has_ended_process(&self) -> bool {
        let living = self.processes();
        self.all().any(|(_, thread)| !living.contains(&thread.process))
    }

    pub fn numbered(&self, number: u32) -> Result<(Tid, &Thread)> {
        self.living().find(|(_, thread)| thread.number == number).context("the chosen thread is gone")
    }

    pub fn processes(&self) -> BTreeSet<Pid> {
        self.living().map(|(_, thread)| thread.process).collect()
    }

    pub fn process_of(&self, tid: Tid) -> Pid {
        self.tracer.process_of(tid).unwrap_or(tid.pid())
    }

    /// The file name of its executable. A script's processes have none.
    pub fn program(&self, process: Pid) -> Option<&str> {
        self.images.get(&process).map(|image| image.program.as_str())
    }

    pub(super) fn provenance(&self, process: Pid) -> Option<&Provenance> {
        self.images.get(&process).map(|image| &*image.provenance)
    }

    pub fn stack_top(&self, tid: Tid) -> Option<u64> {
        self.images.get(&tid.pid())?.stack_top
    }

    pub(super) fn activity(&self) -> Activity {
        // A parent that waits for an ended child waits for a core or for us, which is no sleep of the program's.
        let living = self.processes();
        let ended = self.all().filter(|(_, thread)| !living.contains(&thread.process));
        let awake = self.unfinished().filter(|(_, thread)| thread.state != State::Listening && !thread.in_vfork);
        let awake = awake.chain(ended.filter(|(tid, thread)| tid.pid() == thread.process));
        Activity::of(awake.map(|(tid, _)| tid.pid()))
    }

    pub(super) fn wait(&mut self, limit: Duration) -> Result<Option<(Tid, Event)>> {
        self.tracer.wait(limit)
    }

    pub(super) fn set_state(&mut self, tid: Tid, state: State) {
        self.threads.entry(tid).and_modify(|thread| thread.state = state);
    }

    /// Makes the parked threads go on at the next halt, only to stop again.
    pub(super) fn unpark(&mut self) {
        let parked = self.threads.values_mut().filter(|thread| thread.state == State::Parked);
        parked.for_each(|thread| thread.state = State::Held(0));
    }

    pub(super) fn interrupt(&self) -> Result<()> {
        let mut running = self.all().filter(|(_, thread)| thread.is_running());
        Ok(running.try_for_each(|(tid, _)| unless_gone(tid.interrupt()).map(drop))?)
    }

    /// With `briefly`, each stops again as soon as it can.
    pub(super) fn resume(&mut self, wanted: impl Fn(State) -> bool, tracing: Tracing, briefly: bool) -> Result<()> {
        let follows_masks = tracing.is_watching || self.stops_at_mask_changes;
        for (tid, thread) in self.threads.iter_mut().filter(|(_, thread)| wanted(thread.state)) {
            let needs_result = thread.rewrite.is_some() || thread.at_return.is_some() || thread.call.is_followed();
            let is_wrapper = tracing.wrapped.is_some_and(|wrapped| wrapped != thread.process);
            let is_traced = tracing.at_syscalls || needs_result || is_wrapper;
            let signal = if let State::Held(signal) = thread.state { signal } else { 0 };
            thread.blocks_trap =
                follows_masks && unless_gone(tid.signal_mask())?.is_some_and(|mask| mask & signal_bit(SIGTRAP) != 0);
            unless_gone(thread.call.before_resume(*tid, is_traced))?;
            if let (SIGTRAP, Some(Image { trap_action: [handler, flags], .. })) =
                (signal, self.images.get_mut(&thread.process))
                && *flags as i32 & SA_RESETHAND != 0
                && *handler != SIG_IGN as u64
            {
                *handler = SIG_DFL as u64;
            }
            // A handler begins with a mask of its own.
            if briefly || (follows_masks && signal != 0) {
                unless_gone(tid.interrupt())?;
            }
            unless_gone(tid.resume(if is_traced { Control::ToSyscall } else { Control::Continue }, signal))?;
            thread.state = State::Running;
        }
        Ok(())
    }

    /// The entries in `/proc` for the descriptors of all other processes, each with a thread that has it.
    pub(super) fn descriptors_beside(&self, process: Pid) -> Result<Vec<(Tid, std::fs::DirEntry)>> {
        let mut found = vec![];
        for (other, _) in self.living().filter(|(_, thread)| thread.process != process) {
            for entry in std::fs::read_dir(other.proc("fd"))? {
                found.push((other, entry?));
            }
        }
        Ok(found)
    }

    /// Ends the restarted waits that have reached their limits, and gives the time of the next one.
    pub(super) fn enforce_limits(&mut self) -> Result<Option<Instant>> {
        let now = Instant::now();
        let mut next = None;
        for (tid, thread) in self.threads.iter_mut().filter(|(_, thread)| thread.is_running()) {
            next = next.into_iter().chain(unless_gone(thread.call.enforce_limit(*tid, now))?.flatten()).min();
        }
        Ok(next)
    }

    /// At `Event::Paused`. A trap that the thread met just before must be heard first, since it has left the thread in
    /// the middle of an instruction, and its signal would be taken for that of a step.
    pub(super) fn on_pause(&mut self, tid: Tid) -> Result<()> {
        if tid.has_queued(SIGTRAP)? && tid.registers()?.syscall() < 0 && tid.signal_mask()? & signal_bit(SIGTRAP) == 0 {
            self.set_state(tid, State::Running);
            return Ok(tid.resume(Control::ToSyscall, 0)?);
        }
        self.park(tid)
    }

    pub(super) fn park(&mut self, tid: Tid) -> Result<()> {
        self.threads.get_mut(&tid).map_or(Ok(()), |thread| thread.call.resume_call(tid))?;
        let registers = tid.registers()?;
        let call = registers.syscall();
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.state = State::Parked;
            thread.in_syscall = call >= 0;
            thread.waiting = registers.is_waiting();
            // A stop may also come between the two, in no call at all.
            if call >= 0 && call != libc::SYS_restart_syscall {
                thread.sleeps_in = call;
            }
        }
        Ok(())
    }

    pub(super) fn on_spawn(&mut self, parent: Tid, child: Tid, kind: Spawn, clear_tid: u64) {
        self.created += 1;
        let process = self.process_of(child);
        let is_child_of_vfork = kind == Spawn::Vfork;
        self.threads.insert(
            child,
            Thread { clear_tid, is_child_of_vfork, ..Thread::new(self.created, process, State::Running) },
        );
        if let Some(thread) = self.threads.get_mut(&parent).filter(|_| kind != Spawn::Thread) {
            thread.in_vfork = is_child_of_vfork;
            let image = self.images.get(&thread.process).cloned().unwrap_or_default();
            self.images.insert(process, image);
            self.ancestry.on_spawn(thread.process, process);
        }
    }

    /// A thread that ends other than by `exit` takes its whole process along. A halt must wait for that, and not
    /// take the others for parked.
    pub(super) fn on_exiting(&mut self, tid: Tid) {
        self.set_state(tid, State::Exiting);
        if !tid.registers().is_ok_and(|registers| registers.syscall() == libc::SYS_exit) {
            let process = self.process_of(tid);
            let parked = self.threads.values_mut().filter(|it| it.process == process && it.state == State::Parked);
            parked.for_each(|thread| thread.state = State::Held(0));
        }
    }

    pub(super) fn on_exec(&mut self, tid: Tid, former: Tid) {
        let number = self.threads.remove(&former).map_or(1, |thread| thread.number);
        self.threads.insert(tid, Thread::new(number, tid.pid(), State::Held(0)));
        self.ancestry.update(tid.pid(), |member| member.exposure = None);
    }

    /// After an `exec` in a program, as opposed to a script.
    pub(super) fn set_up_image(&mut self, tid: Tid, provenance: Provenance, workspace: &mut Workspace) -> Result<()> {
        let executable = fs::read_link(tid.proc("exe")).unwrap_or_default();
        let program = executable.file_name().unwrap_or_default().to_string_lossy().into();
        let stack_top = stack::normalise(tid, |given| workspace.name_at_start(given))?;
        let handler = if SignalSets::of(tid).ignored & signal_bit(SIGTRAP) == 0 { SIG_DFL } else { SIG_IGN };
        let trap_action = [handler as u64, 0];
        self.images.insert(
            tid.pid(),
            Image { program, stack_top, syscall_instruction: None, trap_action, provenance: provenance.into() },
        );
        Ok(())
    }

    /// What the program has set for `SIGTRAP`, whatever our traps have done to it since.
    pub(super) fn trap_handler(&self, process: Pid) -> u64 {
        self.images.get(&process).map_or(SIG_DFL as u64, |image| image.trap_action[0])
    }

    /// At a call that sets it from this address. The call fails if that cannot be read, and only asks if it is null.
    pub(super) fn note_trap_action(&mut self, tid: Tid, address: u64) {
        let action = Memory::open(tid).and_then(|memory| memory.words(address));
        if let (Ok(action), Some(image)) = (action, self.images.get_mut(&self.process_of(tid))) {
            image.trap_action = action;
        }
    }

    /// For a child that begins with no handlers.
    pub(super) fn clear_trap_handler(&mut self, process: Pid) {
        if let Some(image) = self.images.get_mut(&process).filter(|image| image.trap_action[0] != SIG_IGN as u64) {
            image.trap_action = [SIG_DFL as u64, 0];
        }
    }

    pub(super) fn forget(&mut self, tid: Tid) {
        self.threads.remove(&tid);
        self.images.remove(&tid.pid());
        self.ancestry.forget(tid.pid());
    }

    /// After its vDSO has moved.
    pub(super) fn forget_syscall_instruction(&mut self, tid: Tid) {
        self.images.entry(self.process_of(tid)).or_default().syscall_instruction = None;
    }

    /// Lets a parked thread make system calls for us.
    pub fn remote(&mut self, tid: Tid) -> Result<Remote> {
        let image = self.images.entry(self.process_of(tid)).or_default();
        let instruction = image.syscall_instruction.map_or_else(|| syscall_instruction(tid), Ok)?;
        Remote::borrow(tid, *image.syscall_instruction.insert(instruction))
    }

    /// The signal that a stopped thread will receive when it goes on.
    pub fn pending_signal(&self, tid: Tid) -> Option<i32> {
        match self.threads.get(&tid)?.state {
            State::Held(signal) if signal != 0 => Some(signal),
            _ => None,
        }
    }

    /// Replaces the signal of a thread that is stopped for one.
    pub fn set_pending_signal(&mut self, tid: Tid, signal: Option<i32>) {
        self.threads.entry(tid).and_modify(|thread| {
            thread.state = signal.map_or(State::Parked, State::Held);
            thread.fatal_signal = signal;
        });
    }

    /// The call that a parked thread sleeps in.
    pub fn sleeps_in(&self, tid: Tid) -> Option<i64> {
        self.threads.get(&tid).filter(|thread| thread.waiting).map(|thread| thread.sleeps_in)
    }
}
