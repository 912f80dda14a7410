//! Answers a program's marks, and counts its time within its windows.

use anyhow::{Result, anyhow};
use libc::EBADMSG;
use nix::unistd::Pid;

use super::{run::Run, stop::Stop, windows::Totals};
use crate::{
    engine::clock::{Activity, Clock},
    syscalls::Mark,
    tracer::{SyscallRegisters, Tid},
};

impl Run {
    /// The thread is about to make the call, which the kernel never sees.
    pub(super) fn on_mark(&mut self, tid: Tid, mark: Mark) -> Result<Option<Stop>> {
        let process = self.tasks.process_of(tid);
        let mut stop = None;
        let mut result = Ok(());
        match mark {
            Mark::Present => {}
            Mark::WindowBegin => stop = self.set_window_depth(process, |depth| depth + 1),
            Mark::WindowEnd => stop = self.set_window_depth(process, |depth| depth.saturating_sub(1)),
            Mark::Expose { name, description, length } => {
                result = self.buffers.expose(process, tid, [name, description, length]);
            }
            Mark::Withdraw { name } => result = self.buffers.withdraw(process, tid, name),
            Mark::Release { start, length } => self.buffers.release(process, tid, start..start.saturating_add(length)),
            Mark::Unknown => result = Err(anyhow!("the program was made for a later carolfi; use that one")),
        }
        let mut registers = tid.registers()?;
        registers.answer(if result.is_ok() { 0 } else { -i64::from(EBADMSG) });
        tid.set_registers(registers)?;
        self.buffers.problem = self.buffers.problem.take().or(result.err().map(|problem| format!("{problem:#}")));
        Ok(stop)
    }

    pub(super) fn set_window_depth(&mut self, process: Pid, depth: impl FnOnce(u64) -> u64) -> Option<Stop> {
        self.windows.set_depth(process, depth).then_some(())?;
        // A debug register would count the executions between two windows.
        self.observed.changes_of_context += 1;
        let others = if let Activity::Running(others) = self.tasks.activity() { others } else { 0 };
        self.sample_clock(Some(Activity::with_running(others + 1)));
        self.windows.date_last_change(self.totals());
        self.schedule_tick();
        Some(Stop::Window { has_others_running: others > 0 })
    }

    pub(super) fn totals(&self) -> Totals {
        let Clock { seconds, cpu_seconds, wall_seconds, asleep_seconds, .. } = self.clock;
        Totals { seconds, cpu_seconds, wall_seconds, asleep_seconds, trapped_calls: self.observed.trapped_calls as f64 }
    }

    /// Of the part of the run in which faults may fall.
    pub fn totals_in_windows(&self) -> Totals {
        if self.windows.are_in_force { self.windows.within(self.totals()) } else { self.totals() }
    }

    /// What moments are measured in: the seconds on its clock, within its windows if it marks any.
    pub fn time(&self) -> f64 {
        self.totals_in_windows().seconds
    }

    pub fn is_in_window(&self, process: Pid) -> bool {
        self.windows.admit(&self.tasks.ancestry, process)
    }
}
