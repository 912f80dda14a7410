//! Tells apart the signals that a run stops for: ours, the program's, and those from outside.

use std::fs;

use anyhow::Result;
use libc::{SI_TIMER, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP, SIGXFSZ, TRAP_HWBKPT};

use super::{code_patches::End, deaths, hazard::Hazard, run::Run, stop::Stop, thread::State};
use crate::{
    arch::TRAP_CODE,
    tracer::{SignalSets, SyscallRegisters, Tid, signal_bit},
};

const USUALLY_FATAL: [i32; 7] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS];

impl Run {
    pub(super) fn on_signal(&mut self, tid: Tid, signal: i32) -> Result<Option<Stop>> {
        let process = self.tasks.process_of(tid);
        let code = tid.signal_code()?;
        // A trap unblocks a SIGTRAP that the program has left pending, and that one comes in its place.
        let hides_trap =
            code <= 0 && self.tasks.get(tid).is_some_and(|thread| thread.blocks_trap) && tid.registers()?.syscall() < 0;
        let is_trap = signal == SIGTRAP && (code == TRAP_CODE || hides_trap);
        if is_trap
            && !self.translated_code.is_empty()
            && self.translated_code.contains(&tid.registers()?.trap_address())
        {
            return self.take_trap(tid).map(|()| Some(Stop::Breakpoint(tid)));
        }
        if is_trap && self.is_detected_at(tid, tid.registers()?.trap_address()) {
            return Ok(None);
        }
        if is_trap && self.breakpoints.rewind(process, tid)? {
            let here = (process, End::Trap(tid.registers()?.pc()));
            self.patches.restore(&self.tasks, &mut self.breakpoints, |patch| (patch.process, patch.end) == here)?;
            return self.take_trap(tid).map(|()| Some(Stop::Breakpoint(tid)));
        }
        if signal == SIGTRAP && (code == TRAP_HWBKPT || (hides_trap && self.is_watching())) {
            self.debug_register_traps += 1;
            let is_of_stuck_bit = self.note_held_write(tid)?;
            return self.take_trap(tid).map(|()| (!is_of_stuck_bit).then_some(Stop::Watchpoint(tid)));
        }
        if (signal, code) == (SIGSTOP, SI_TIMER) {
            return self.tasks.park(tid).map(|()| Some(Stop::Timer));
        }
        if self.queued_signals & signal_bit(signal) == 0 && self.is_from_outside(tid)? {
            self.outside_signal.get_or_insert(signal);
        }
        self.observed.changes_of_context += 1;
        self.observed.signals += 1;
        self.tasks.ancestry.update(process, |member| member.was_signalled |= signal != libc::SIGCHLD);
        let may_kill = deaths::may_kill(&self.tasks, tid, signal);
        if let Some(thread) = self.tasks.get_mut(tid) {
            thread.state = State::Held(signal);
            thread.fatal_signal = may_kill.then_some(signal);
            if thread.call.may_have_ended(&tid.registers()?) {
                // Only a tracer makes the kernel queue a signal that is ignored.
                if SignalSets::of(tid).discards(signal) {
                    thread.state = State::Held(0);
                    thread.call.resume_call(tid)?;
                } else {
                    thread.call.let_end(tid)?;
                }
            }
        }
        if let (SIGXFSZ, Some(limits)) = (signal, self.usage.limits) {
            self.ending = Some(limits.wrote_too_much());
        }
        self.note_handler(tid, signal)?;
        Ok(USUALLY_FATAL.contains(&signal).then_some(Stop::FatalSignal(tid)))
    }

    fn note_handler(&mut self, tid: Tid, signal: i32) -> Result<()> {
        // The handler would be told a checkpoint's real id.
        let shows_id = self.calls.fork.is_some() && tid.signal_sender()?.is_some();
        let program = self.tasks.program(self.tasks.process_of(tid)).unwrap_or_default();
        let is_known = self.observed.handling_programs.contains(program);
        if (shows_id || !is_known) && SignalSets::of(tid).caught & signal_bit(signal) != 0 {
            self.observed.handling_programs.insert(program.into());
            if shows_id {
                self.observed.note_hazard(Hazard::HandledSignal);
            }
        }
        Ok(())
    }

    /// The kernel gives a `SIGPIPE` or `SIGXFSZ` the id of the process that caused it. A group stop begins with the
    /// delivery of its signal, so this sees those too.
    fn is_from_outside(&self, tid: Tid) -> Result<bool> {
        let is_stranger = tid.signal_sender()?.is_some_and(|sender| !self.calls.signalling.has_had(sender));
        // In a namespace that the run has made, its processes have other ids.
        Ok(is_stranger && fs::read_link(tid.proc("ns/pid")).ok() == fs::read_link("/proc/self/ns/pid").ok())
    }
}
