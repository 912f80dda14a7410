//! Hands each of the tracer's events to the part of the run that it concerns.

use std::fmt::Write;

use anyhow::Result;

use super::{
    bounds::Role,
    calls::{self, Caller},
    hazard::Hazard,
    run::Run,
    sigtrap::SET_SIZE,
    stop::Stop,
    thread::{AtReturn, State},
    unmappings::memory_ended_by,
    usage::page_faults,
    vdso_clocks,
};
use crate::{
    syscalls::{Call, Effect, Mark, may_expose_memory},
    tracer::{Event, Spawn, SyscallRegisters, Tid, signal_bit, unless_gone},
};

const LONGEST_TRANSCRIPT: usize = 1 << 20;
const CLONE_CLEAR_SIGHAND: u64 = 1 << 32;

impl Run {
    pub(super) fn dispatch_unless_gone(&mut self, tid: Tid, event: Event) -> Result<Option<Stop>> {
        match self.dispatch(tid, event) {
            // Another thread ended the process meanwhile, which we will hear of next.
            Err(error) if error.downcast_ref() == Some(&nix::Error::ESRCH) => Ok(None),
            stop => stop,
        }
    }

    /// The thread stays stopped.
    pub(super) fn dispatch(&mut self, tid: Tid, event: Event) -> Result<Option<Stop>> {
        self.look_for_unseen_writer(tid, event)?;
        let stop = self.hand_over(tid, event)?;
        if event == Event::Trapped {
            self.stuck_bits.expire(|bit| self.buffers.has_lost(bit.process, bit.address));
        }
        self.keep_bits_stuck(tid, event).map(|()| stop)
    }

    fn hand_over(&mut self, tid: Tid, event: Event) -> Result<Option<Stop>> {
        if let Some(transcript) = self.transcript.as_mut().filter(|text| text.len() < LONGEST_TRANSCRIPT) {
            writeln!(transcript, "{:.6} {tid} {event:?}", self.clock.seconds)?;
        }
        self.tasks.set_state(tid, State::Held(0));
        if let Some(thread) = self.tasks.get_mut(tid) {
            unless_gone(thread.call.restore_mask(tid))?;
        }
        self.follow_job(tid, event)?;
        if matches!(event, Event::Trapped | Event::Syscall) && !self.charge_held_stop(tid) {
            self.clock.discount(self.calls.trapped.stop_cost);
        }
        match event {
            Event::Exited(_) | Event::Killed(_) => {
                self.note_status(tid, event);
                let ending = self.deaths.on_death(&self.tasks, &self.calls.signalling, tid, event);
                let ending = self.end_wrapped(tid, event, ending);
                self.end(ending);
                self.tasks.forget(tid);
                self.forget_traps(tid.pid());
                self.buffers.forget(tid.pid());
                return Ok(self.set_window_depth(tid.pid(), |_| 0));
            }
            Event::Exiting => {
                self.sample_clock(None);
                self.usage.on_exit(tid, &mut self.observed);
                self.observed.page_faults = self.calls.fork.as_ref().and_then(|_| page_faults(tid));
                let ending = self.deaths.on_exit(&self.tasks, &self.calls.signalling, tid, self.clock.seconds)?;
                self.end(ending);
                if let Some(thread) = self.tasks.get(tid) {
                    self.buffers.end_thread(thread.process, tid, thread.number);
                }
                self.tasks.on_exiting(tid);
                event.pass_on(tid)?;
            }
            Event::GroupStop => {
                if self.wrapper.left_behind.is_some() {
                    self.observed.note_hazard(Hazard::StopBehindWrapper);
                }
                self.tasks.set_state(tid, State::Listening);
                self.tasks.get_mut(tid).map_or(Ok(()), |thread| thread.call.let_end(tid))?;
                event.pass_on(tid)?;
            }
            Event::Paused => self.tasks.on_pause(tid)?,
            Event::Signal(signal) => return self.on_signal(tid, signal),
            Event::Trapped => {
                // A call that is answered in the kernel's place loses its number.
                let registers = tid.registers()?;
                let call = Call::new(registers.syscall(), registers.arguments());
                let wants_new_code = self.wants_new_code();
                let Self { tasks, workspace, observed, pin, calls, .. } = self;
                calls.on_trap(tid, Caller { tasks, workspace, observed, pin, wants_new_code })?;
                self.note_trapped_call(tid, call);
                return Mark::of(&call).map_or(Ok(None), |mark| self.on_mark(tid, mark));
            }
            Event::Syscall => return self.on_syscall(tid),
            Event::Spawned { child, kind, flags, clear_tid } => {
                self.on_spawn(tid, child, kind, clear_tid);
                self.note_spawn(tid, child, kind, flags);
                if flags & CLONE_CLEAR_SIGHAND != 0 {
                    self.tasks.clear_trap_handler(child.pid());
                }
            }
            Event::VforkDone => self.tasks.get_mut(tid).into_iter().for_each(|thread| thread.in_vfork = false),
            Event::Exec { former } => return self.on_exec(tid, former).map(|()| Some(Stop::Timer)),
        }
        Ok(None)
    }

    /// Notes what it means for the run's shortcuts, waits and signals.
    fn note_trapped_call(&mut self, tid: Tid, call: Call) {
        if self.reaches_for_wrapper(&call) {
            self.observed.note_hazard(Hazard::Call(call));
        }
        if may_expose_memory(&call) {
            self.observed.exposing_calls += 1;
            self.observed.may_expose_others |=
                call.effects().any(|effect| matches!(effect, Effect::NamesTask(_) | Effect::Unknown));
            self.note_exposure(tid, Hazard::Call(call));
        }
        if self.buffers.watch.is_some() {
            let process = self.tasks.process_of(tid);
            memory_ended_by(tid, &call).into_iter().for_each(|pages| self.buffers.unmap(process, tid, pages));
        }
        self.entry_stops.are_wanted |= call.has(Effect::AllowsTimeouts);
        if call.has(Effect::SetsTrapAction) && call.arguments[3] == SET_SIZE && self.role == Role::Program {
            self.tasks.note_trap_action(tid, call.arguments[1]);
        }
        for effect in call.effects() {
            if let Effect::Sends(at, _) = effect
                && let signal @ 1..=64 = call.arguments[at] as i32
                && call.effects().any(|effect| matches!(effect, Effect::Reads(_)))
            {
                self.queued_signals |= signal_bit(signal);
            }
        }
        if let Some(thread) = self.tasks.get_mut(tid) {
            thread.call.on_trap();
            thread.at_return = thread.at_return.or(call.has(Effect::SetsSignalMask).then_some(AtReturn::NewMask));
        }
    }

    /// At an entry or an exit, once all other changes to the call are undone.
    fn follow_call(&mut self, tid: Tid) -> Result<()> {
        let registers = tid.registers()?;
        let Some(thread) = self.tasks.get_mut(tid) else { return Ok(()) };
        if thread.call.is_entered() || !registers.is_at_entry() {
            return Ok(thread.call.on_exit(tid, registers)?);
        }
        self.entry_stops.count_one();
        self.calls.trapped.on_entry(tid, registers.syscall());
        Ok(thread.call.on_entry(tid, registers)?)
    }

    fn on_syscall(&mut self, tid: Tid) -> Result<Option<Stop>> {
        match (calls::on_syscall(&mut self.tasks, tid)?, &mut self.calls.fast_clocks) {
            (Some(AtReturn::NewCode), _) => self.on_new_code(tid)?,
            (Some(AtReturn::ClockReading), Some(clocks)) => {
                let ending = clocks.advance_reading(tid)?;
                self.end(ending);
            }
            (Some(AtReturn::Answer(question)), _) => self.calls.correct_answer(tid, question, &mut self.observed),
            _ => {}
        }
        self.follow_call(tid)?;
        if self.wrapper.watch.is_some() {
            let registers = tid.registers()?;
            if registers.is_at_entry() {
                self.follow_epilogue(tid, &Call::new(registers.syscall(), registers.arguments()));
            }
        }
        Ok(if self.stops_at_syscalls { Some(Stop::Syscall(tid, Box::new(tid.registers()?))) } else { None })
    }

    fn note_exposure(&mut self, tid: Tid, hazard: Hazard) {
        let process = self.tasks.process_of(tid);
        if self.observed.may_expose_others || !self.tasks.is_launcher(process) {
            self.observed.exposure.get_or_insert(hazard.clone());
        }
        self.tasks.ancestry.update(process, |member| member.exposure = member.exposure.take().or(Some(hazard)));
    }

    fn note_spawn(&mut self, parent: Tid, child: Tid, kind: Spawn, flags: u64) {
        const SHARED_STATE: u64 = (libc::CLONE_FS | libc::CLONE_FILES) as u64;
        self.observed.has_had_children |= kind != Spawn::Thread;
        if kind == Spawn::Process && flags & libc::CLONE_VM as u64 != 0 {
            self.observed.note_hazard(Hazard::SharedAddressSpace);
            [parent, child].into_iter().for_each(|tid| self.note_exposure(tid, Hazard::SharedAddressSpace));
        }
        // It would not be the child that `ancestry` takes it for, or would go on sharing what a fork has anew.
        if kind != Spawn::Thread && flags & (SHARED_STATE | libc::CLONE_PARENT as u64) != 0 {
            self.observed.note_hazard(Hazard::Children);
        }
        match kind {
            Spawn::Thread if flags & SHARED_STATE != SHARED_STATE => self.observed.note_hazard(Hazard::UnusualThreads),
            // A checkpoint's child would know it by its real id.
            Spawn::Process | Spawn::Vfork if self.calls.fork.is_some() => self.observed.note_hazard(Hazard::Children),
            _ => {}
        }
    }

    fn on_spawn(&mut self, parent: Tid, child: Tid, kind: Spawn, clear_tid: u64) {
        self.observed.changes_of_context += 1;
        self.calls.signalling.add(child);
        self.tasks.on_spawn(parent, child, kind, clear_tid);
        self.pin.unpin_with_child(&self.tasks, parent, child);
        if kind != Spawn::Thread {
            self.breakpoints.inherit(self.tasks.process_of(parent), child.pid());
            self.patches.inherit(self.tasks.process_of(parent), child.pid());
            self.detection.inherit(self.tasks.process_of(parent), child.pid());
            let number = |tid| self.tasks.get(tid).map_or(0, |thread| thread.number);
            self.buffers.inherit((self.tasks.process_of(parent), number(parent)), (child, number(child)));
        }
        self.observed.most_threads = self.observed.most_threads.max(self.tasks.working().count());
        if let Some(ending) = self.usage.limits.and_then(|limits| limits.check_threads(self.tasks.all().len())) {
            self.ending = Some(ending);
        }
    }

    fn on_exec(&mut self, tid: Tid, former: Tid) -> Result<()> {
        self.observed.execs += 1;
        self.tasks.on_exec(tid, former);
        self.calls.trapped.forget(tid);
        self.forget_traps(tid.pid());
        self.buffers.forget(tid.pid());
        if self.role == Role::Program {
            let provenance = self.identify(tid);
            self.tasks.set_up_image(tid, provenance, &mut self.workspace)?;
            self.observed.most_threads = self.observed.most_threads.max(self.tasks.working().count());
            if self.calls.fast_clocks.is_some() {
                vdso_clocks::send_clocks_to_kernel(tid)?;
            }
            self.on_new_code(tid)?;
        }
        Ok(())
    }
}
