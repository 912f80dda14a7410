//! The processes of a run that signals kill, or that fail.

use anyhow::{Result, bail};
use libc::*;
use nix::{sys::ptrace, unistd::Pid};
use procfs::process::{LimitValue, Process};

use super::{bounds::Role, signalling::Signalling, tasks::Tasks};
use crate::{
    engine::{OutsideTrouble, native::inspect},
    outcome::{Crash, Death, Ending, FailedExit, Processes},
    tracer::{Event, SignalSets, Tid, signal_bit, signal_name},
};

const HARMLESS_BY_DEFAULT: [i32; 8] = [SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU];

/// Each method that gives an ending has found the run's.
#[derive(Clone)]
pub(super) struct Deaths {
    role: Role,
    deaths: Vec<(Pid, Death, Option<Crash>)>,
    failed_exits: Vec<FailedExit>,
    /// The program that took the fault.
    injected: Option<String>,
    /// When it did, on the run's clock.
    fault_seconds: f64,
    /// The first program that got a SIGKILL from outside the run.
    killed: Option<String>,
}

impl Deaths {
    pub fn new(role: Role) -> Self {
        Self { role, deaths: vec![], failed_exits: vec![], injected: None, fault_seconds: 0.0, killed: None }
    }

    /// A SIGKILL never stops its thread for a tracer, so only the death shows it.
    pub fn ensure_untouched(&self) -> Result<()> {
        let Some(program) = &self.killed else { return Ok(()) };
        bail!(OutsideTrouble(format!(
            "{program} was killed from outside. If the machine ran out of memory, lower --jobs or give it more"
        )))
    }

    pub fn note_fault(&mut self, program: Option<&str>, seconds: f64) {
        self.injected = program.map(str::to_owned);
        self.fault_seconds = seconds;
    }

    /// On a thread's way out, while its stack is still there.
    pub fn on_exit(&mut self, tasks: &Tasks, sent: &Signalling, tid: Tid, seconds: f64) -> Result<Option<Ending>> {
        let status = ptrace::getevent(tid.pid())? as i32;
        let Some(thread) = tasks.get(tid).filter(|_| WIFSIGNALED(status)) else { return Ok(None) };
        let signal = WTERMSIG(status);
        let ending = self.note(tasks, sent, thread.process, signal);
        self.ensure_untouched()?;
        if thread.fatal_signal == Some(signal) && self.role == Role::Program {
            let seconds_after_fault = (seconds - self.fault_seconds).max(0.0);
            let crash = Crash { backtrace: inspect::backtrace(tid).unwrap_or_default(), seconds_after_fault };
            if let Some((_, _, place)) = self.deaths.iter_mut().rfind(|(dead, ..)| *dead == thread.process) {
                place.get_or_insert(crash);
            }
        }
        Ok(ending)
    }

    /// Once the thread is gone, and before `tasks` forgets it.
    pub fn on_death(&mut self, tasks: &Tasks, sent: &Signalling, tid: Tid, event: Event) -> Option<Ending> {
        let is_first = tid == tasks.root();
        match event {
            Event::Killed(signal) => {
                let broken = tasks.get(tid).and_then(|thread| self.note(tasks, sent, thread.process, signal));
                broken.or_else(|| is_first.then(|| Ending::Signalled(signal_name(signal))))
            }
            Event::Exited(status) if is_first => Some(Ending::Exited(status)),
            Event::Exited(status @ 1..) => {
                self.note_failed_exit(FailedExit { program: tasks.program(tid.pid())?.to_owned(), status });
                None
            }
            _ => None,
        }
    }

    pub fn note_failed_exit(&mut self, exit: FailedExit) {
        self.failed_exits.extend((!self.failed_exits.contains(&exit)).then_some(exit));
    }

    pub fn note(&mut self, tasks: &Tasks, sent: &Signalling, process: Pid, signal: i32) -> Option<Ending> {
        let is_first = process == tasks.root().pid();
        let program = tasks.program(process).unwrap_or_default().to_owned();
        if self.deaths.iter().any(|(dead, ..)| *dead == process) {
            return None;
        }
        if signal == SIGKILL && !sent.has_asked_to_kill(process) && has_used_up_cpu_limit(process) != Some(true) {
            self.killed.get_or_insert(if program.is_empty() { "a process".into() } else { program });
            return Some(Ending::Broken("it was killed from outside".into()));
        }
        if self.role == Role::Script && !is_first {
            return None;
        }
        self.deaths.push((process, Death { program, signal: signal_name(signal) }, None));
        None
    }

    pub fn count(&self) -> usize {
        self.deaths.len()
    }

    pub fn take(&mut self) -> Processes {
        let deaths = self.deaths.drain(..).map(|(_, death, crash)| (death, crash)).collect();
        Processes {
            deaths,
            failed_exits: std::mem::take(&mut self.failed_exits),
            injected_program: self.injected.take(),
            ..Processes::default()
        }
    }
}

/// The kernel then kills it, which no second run would change.
fn has_used_up_cpu_limit(process: Pid) -> Option<bool> {
    let process = Process::new(process.as_raw()).ok()?;
    let LimitValue::Value(limit) = process.limits().ok()?.max_cpu_time.hard_limit else { return Some(false) };
    let stat = process.stat().ok()?;
    // The kernel goes by its ticks, and this figure by a finer clock.
    Some((stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64 >= 0.8 * limit as f64)
}

/// At the signal's delivery.
pub(super) fn may_kill(tasks: &Tasks, tid: Tid, signal: i32) -> bool {
    // The first process is always seen to its end, which saves asking.
    let is_first = tasks.process_of(tid) == tasks.root().pid();
    !HARMLESS_BY_DEFAULT.contains(&signal) && (is_first || is_fatal(&SignalSets::of(tid), signal))
}

/// The kernel keeps it pending for as long as the process is there.
pub(super) fn has_got_sigkill(process: Tid) -> bool {
    SignalSets::of(process).pending & signal_bit(SIGKILL) != 0
}

/// The pending signal that will kill a thread.
pub(super) fn fatal_pending_signal(tid: Tid) -> Option<i32> {
    let sets = SignalSets::of(tid);
    (1..=64).find(|&signal| sets.pending & !sets.blocked & signal_bit(signal) != 0 && is_fatal(&sets, signal))
}

fn is_fatal(sets: &SignalSets, signal: i32) -> bool {
    (sets.ignored | sets.caught) & signal_bit(signal) == 0 && !HARMLESS_BY_DEFAULT.contains(&signal)
}
