//! What each of the tracer's events means for the run.

use std::{fmt::Write, fs};

use anyhow::Result;
use libc::*;

use super::{Execution, Hazard, Image, Role, State, Stop, Thread, calendar, stack, transfers};
use crate::{
    dwarf::AddressSpace,
    tracer::{Event, Spawn, SyscallRegisters, Tid},
};

const LONGEST_TRANSCRIPT: usize = 1 << 20;
const USUALLY_FATAL: [i32; 7] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS];

impl Execution {
    /// Notes an event. The thread stays stopped.
    pub(super) fn dispatch(&mut self, tid: Tid, event: Event) -> Result<Option<Stop>> {
        if let Some(transcript) = self.transcript.as_mut().filter(|text| text.len() < LONGEST_TRANSCRIPT) {
            writeln!(transcript, "{:.6} {tid} {event:?}", self.clock.seconds)?;
        }
        self.set_state(tid, State::Held(0));
        if matches!(event, Event::Trapped | Event::Syscall) {
            self.clock.discount(self.stop_cost);
        }
        match event {
            Event::Exited(_) | Event::Killed(_) => self.on_death(tid, event),
            Event::Exiting => {
                self.note_exit(tid);
                self.note_exit_status(tid)?;
                self.set_state(tid, State::Exiting);
                tid.pass(event)?;
            }
            Event::GroupStop => {
                self.set_state(tid, State::Listening);
                tid.pass(event)?;
            }
            Event::Paused => self.park(tid)?,
            Event::Signal(signal) => return self.on_signal(tid, signal),
            Event::Trapped => self.on_trapped_call(tid)?,
            Event::Syscall => return self.on_syscall(tid),
            Event::Spawned { child, kind, clear_tid, .. } => self.on_spawn(tid, child, kind, clear_tid),
            Event::VforkDone => self.threads.get_mut(&tid).into_iter().for_each(|thread| thread.in_vfork = false),
            Event::Exec { former } => return self.on_exec(tid, former).map(|()| Some(Stop::Timer)),
        }
        Ok(None)
    }

    fn set_state(&mut self, tid: Tid, state: State) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.state = state;
        }
    }

    fn park(&mut self, tid: Tid) -> Result<()> {
        let amendment = transfers::repair(tid)?;
        let registers = tid.registers()?;
        let call = registers.syscall();
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.amendment = amendment.or(thread.amendment.take());
            thread.state = State::Parked;
            thread.in_syscall = call >= 0;
            thread.waiting = registers.is_waiting();
            // A stop may also come between the two, in no call at all.
            if call >= 0 && call != SYS_restart_syscall {
                thread.sleeps_in = call;
            }
        }
        Ok(())
    }

    fn on_signal(&mut self, tid: Tid, signal: i32) -> Result<Option<Stop>> {
        let ours = match (signal, tid.signal_code()?) {
            (SIGTRAP, SI_KERNEL) if self.ends_at(tid, tid.registers()?.rip.wrapping_sub(1)) => return Ok(None),
            (SIGSTOP, SI_TIMER) => Some(Stop::Timer),
            (SIGTRAP, TRAP_HWBKPT) => Some(Stop::Watchpoint(tid)),
            (SIGTRAP, SI_KERNEL) if self.rewind_to_breakpoint(tid)? => Some(Stop::Breakpoint(tid)),
            _ => None,
        };
        if ours.is_some() {
            return self.park(tid).map(|()| ours);
        }
        self.set_state(tid, State::Held(signal));
        self.note_signal(tid, signal);
        // A real signal may end a transfer early.
        self.threads
            .get_mut(&tid)
            .and_then(|thread| thread.amendment.take())
            .map(|amendment| amendment.undo(tid))
            .transpose()?;
        if let (SIGXFSZ, Some(limits)) = (signal, self.bounds.limits) {
            self.ending = Some(limits.wrote_too_much());
        }
        self.note_hazard(Hazard::Signals);
        Ok(USUALLY_FATAL.contains(&signal).then_some(Stop::Doomed(tid)))
    }

    fn on_trapped_call(&mut self, tid: Tid) -> Result<()> {
        let registers = tid.registers()?;
        let amendment = match self.guard_call(tid, registers)?.or(self.guard_clocks(tid, registers)?) {
            None => self.workspace.redirect_call(tid, registers)?,
            amended => amended,
        };
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.amendment = amendment;
        }
        self.observed.trapped_calls += u64::from(registers.syscall() != SYS_getpid);
        self.time_trapped_call(tid, registers.syscall());
        Ok(())
    }

    fn on_syscall(&mut self, tid: Tid) -> Result<Option<Stop>> {
        let Some(thread) = self.threads.get_mut(&tid) else { return Ok(None) };
        // A transfer that is taken up again stops at its entry first.
        let is_entry = tid.registers()?.result() == -i64::from(ENOSYS);
        if let Some(amendment) = thread.amendment.take_if(|amendment| amendment.moved_before.is_none() || !is_entry) {
            amendment.undo(tid)?;
        }
        if std::mem::take(&mut thread.maps_code) {
            self.on_new_code(tid)?;
        } else if std::mem::take(&mut thread.reads_clock) {
            self.advance_reading(tid)?;
        }
        Ok(if self.watching { Some(Stop::Syscall(Box::new(tid.registers()?))) } else { None })
    }

    fn on_spawn(&mut self, parent: Tid, child: Tid, kind: Spawn, clear_tid: u64) {
        self.ids.insert(child);
        self.created += 1;
        let process = self.tracer.process_of(child).unwrap_or(child.pid());
        self.threads.insert(child, Thread { clear_tid, ..Thread::new(self.created, process, State::Running) });
        self.release_from_pin(child);
        self.unpin();
        if let (Some(thread), true) = (self.threads.get_mut(&parent), kind != Spawn::Thread) {
            thread.in_vfork = kind == Spawn::Vfork;
            let image = self.images.get(&thread.process).cloned().unwrap_or_default();
            self.images.insert(process, image);
            self.note_hazard(Hazard::Children);
        }
        self.observed.most_threads = self.observed.most_threads.max(self.threads().count());
        if let Some(ending) = self.bounds.limits.and_then(|limits| limits.check_threads(self.threads.len())) {
            self.ending = Some(ending);
        }
    }

    pub(super) fn wants_new_code(&self) -> bool {
        self.role == Role::Program && (self.place.is_some() || self.detector.is_some() || self.bounds.is_baseline())
    }

    fn on_new_code(&mut self, tid: Tid) -> Result<()> {
        if self.wants_new_code() {
            let modules = AddressSpace::of_process(tid.0, false)?.modules();
            self.set_detection_traps(tid, &modules)?;
            for loaded in modules {
                // Searching a system library's symbols is slow, and a program's own names come first.
                if !loaded.is_system_library || !self.has_breakpoints(tid) {
                    self.set_breakpoints(tid, &loaded)?;
                }
                if !self.observed.modules.iter().any(|known| known.path == loaded.path) {
                    self.observed.modules.push(loaded);
                }
            }
        }
        Ok(())
    }

    fn on_exec(&mut self, tid: Tid, former: Tid) -> Result<()> {
        self.observed.execs += 1;
        let number = self.threads.remove(&former).map_or(1, |thread| thread.number);
        self.threads.insert(tid, Thread::new(number, tid.pid(), State::Held(0)));
        if self.role == Role::Program {
            let executable = fs::read_link(tid.proc("exe")).unwrap_or_default();
            let program = executable.file_name().unwrap_or_default().to_string_lossy().into();
            self.images.insert(tid.pid(), Image { program, stack_top: stack::normalise(tid)?, ..Image::default() });
            if self.clock_readings.is_some() {
                calendar::send_clocks_to_kernel(tid)?;
            }
            self.on_new_code(tid)?;
        }
        Ok(())
    }
}
