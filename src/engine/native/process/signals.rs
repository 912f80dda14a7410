//! Tells apart the signals that a run stops for: ours, the program's, and those from outside.

use std::fs;

use anyhow::Result;
use libc::{SI_TIMER, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP, SIGXFSZ, TRAP_HWBKPT};

use super::{deaths, hazard::Hazard, kernel_state, run::Run, stop::Stop, thread::State};
use crate::{arch::TRAP_CODE, tracer::Tid};

const USUALLY_FATAL: [i32; 7] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS];

impl Run {
    pub(super) fn on_signal(&mut self, tid: Tid, signal: i32) -> Result<Option<Stop>> {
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
        if self.is_from_outside(tid)? {
            self.outside_signal.get_or_insert(signal);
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
        self.note_handler(tid, signal)?;
        Ok(USUALLY_FATAL.contains(&signal).then_some(Stop::FatalSignal(tid)))
    }

    fn note_handler(&mut self, tid: Tid, signal: i32) -> Result<()> {
        // The handler would be told a checkpoint's real id.
        let shows_id = self.calls.fork.is_some() && tid.signal_sender()?.is_some();
        if (shows_id || !self.observed.has_handled_signal) && kernel_state::handles(tid, signal) {
            self.observed.has_handled_signal = true;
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
