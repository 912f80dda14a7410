//! The processes of a run that signals kill, or that fail.

use std::{fs, time::Duration};

use anyhow::Result;
use libc::*;
use nix::{sys::ptrace, unistd::Pid};

use super::{Execution, Role, State, Thread};
use crate::{
    engine::{clock, native::inspect},
    outcome::{Crash, Death, Ending, FailedExit, Processes},
    tracer::{Event, Tid, signal_name},
};

const HARMLESS_BY_DEFAULT: [i32; 8] = [SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU];

impl Execution {
    pub fn note_fault(&mut self, tid: Tid) {
        let image = self.threads.get(&tid).and_then(|thread| self.images.get(&thread.process));
        self.fault_seconds = self.clock.seconds;
        self.struck = image.map(|image| image.program.clone());
    }

    /// At the signal's delivery.
    pub(super) fn note_signal(&mut self, tid: Tid, signal: i32) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        // The first process is always seen to its end, which saves asking.
        let may_kill = || thread.process == self.tracer.root().pid() || Signals::of(tid).kill(signal);
        thread.fatal_signal = (!HARMLESS_BY_DEFAULT.contains(&signal) && may_kill()).then_some(signal);
    }

    /// On a thread's way out, while its stack is still there.
    pub(super) fn note_exit_status(&mut self, tid: Tid) -> Result<()> {
        let status = ptrace::getevent(tid.pid())? as i32;
        let Some(thread) = self.threads.get(&tid).filter(|_| WIFSIGNALED(status)) else { return Ok(()) };
        let process = thread.process;
        let signal = WTERMSIG(status);
        let is_struck = thread.fatal_signal == Some(signal);
        self.note_death(process, signal);
        if is_struck && self.role == Role::Program {
            let seconds_after_fault = (self.clock.seconds - self.fault_seconds).max(0.0);
            let crash = Crash { backtrace: inspect::backtrace(tid).unwrap_or_default(), seconds_after_fault };
            if let Some((_, _, place)) = self.deaths.iter_mut().rfind(|(dead, ..)| *dead == process) {
                place.get_or_insert(crash);
            }
        }
        Ok(())
    }

    pub(super) fn on_death(&mut self, tid: Tid, event: Event) {
        if let (Event::Killed(signal), Some(thread)) = (event, self.threads.remove(&tid)) {
            self.note_death(thread.process, signal);
        }
        if let (Some(image), Event::Exited(status @ 1..)) = (self.images.remove(&tid.pid()), event)
            && tid != self.tracer.root()
        {
            let exit = FailedExit { program: image.program, status };
            self.failed_exits.extend((!self.failed_exits.contains(&exit)).then_some(exit));
        }
        if tid == self.tracer.root() {
            self.ending.get_or_insert(match event {
                Event::Killed(signal) => Ending::Signalled(signal_name(signal)),
                Event::Exited(code) => Ending::Exited(code),
                _ => return,
            });
        }
    }

    fn note_death(&mut self, process: Pid, signal: i32) {
        let is_first = process == self.tracer.root().pid();
        if (self.role == Role::Script && !is_first) || self.deaths.iter().any(|(dead, ..)| *dead == process) {
            return;
        }
        let program = self.images.get(&process).map(|image| image.program.clone()).unwrap_or_default();
        if signal == SIGKILL && !self.sent_sigkill.contains(&process) {
            let who = if is_first { "it" } else { &program };
            let reason = format!("{who} was killed from outside, perhaps because the machine ran out of memory");
            self.ending.get_or_insert(Ending::Broken(reason));
        } else {
            self.deaths.push((process, Death { program, signal: signal_name(signal) }, None));
        }
    }

    /// Call it once the run has ended.
    pub fn take_processes(&mut self) -> Result<Processes> {
        if matches!(self.ending, Some(Ending::Exited(_))) && self.threads().next().is_some() {
            self.note_late_deaths()?;
        }
        let deaths = self.deaths.drain(..).map(|(_, death, crash)| (death, crash)).collect();
        Ok(Processes { deaths, failed_exits: std::mem::take(&mut self.failed_exits), struck: self.struck.take() })
    }

    /// A script may kill its helper and end at once. Which of the two goes first must not change the verdict.
    fn note_late_deaths(&mut self) -> Result<()> {
        let pending = |(tid, thread): (Tid, &Thread)| Some((thread.process, Signals::of(tid).first_fatal()?));
        let mut doomed: Vec<_> = self.threads().filter_map(pending).collect();
        // A signal that is no longer pending has stopped its thread.
        for tid in self.threads().map(|(tid, _)| tid).collect::<Vec<_>>() {
            while self.has_unheard_stop(tid)
                && let Some((tid, event)) = self.tracer.wait(Duration::from_millis(1))?
            {
                self.dispatch_unless_gone(tid, event)?;
            }
        }
        doomed.extend(self.threads().filter_map(|(_, thread)| Some((thread.process, thread.fatal_signal?))));
        doomed.into_iter().for_each(|(process, signal)| self.note_death(process, signal));
        Ok(())
    }

    fn has_unheard_stop(&self, tid: Tid) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.state == State::Running)
            && clock::state(tid.pid()).is_none_or(|(state, _)| b"tZX".contains(&state))
    }
}

/// A thread's signals, one bit each.
struct Signals {
    deliverable: u64,
    handled: u64,
}

impl Signals {
    fn of(tid: Tid) -> Self {
        let status = fs::read(tid.proc("status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let set = |name| {
            let digits = status.lines().find_map(|line| line.strip_prefix(name));
            digits.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok()).unwrap_or(0)
        };
        Self {
            deliverable: (set("SigPnd:") | set("ShdPnd:")) & !set("SigBlk:"),
            handled: set("SigIgn:") | set("SigCgt:"),
        }
    }

    fn kill(&self, signal: i32) -> bool {
        self.handled >> (signal - 1) & 1 == 0 && !HARMLESS_BY_DEFAULT.contains(&signal)
    }

    fn first_fatal(&self) -> Option<i32> {
        (1..=64).find(|&signal| self.deliverable >> (signal - 1) & 1 == 1 && self.kill(signal))
    }
}
