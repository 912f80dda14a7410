//! A corrupted register that is read, and leaves no trace. The checkpoint is stepped beside its leader to show it.

use anyhow::Result;
use nix::unistd::Pid;

use super::{
    dead_value::DeadValue,
    interface::{Monitor, Proof, Report, Subject, Watched},
};
use crate::{
    engine::native::{
        inspect::Home,
        process::{Run, Stop},
        proof::{self, Likeness, Rewinding},
    },
    outcome::Shortcut,
    tracer::{Tid, Watchpoint},
};

/// In baseline lengths: about how far a run goes until the golden trace shows that it has converged.
const WAY_TO_REJOIN: f64 = 0.02;

struct Convergence {
    thread: Tid,
    /// Until the start.
    leader: Option<Rewinding>,
    baseline_seconds: f64,
    /// The most that a proof can save.
    seconds_left: f64,
    may_part: bool,
    /// Where the two still differ.
    remainder: Option<DeadValue>,
}

pub fn attach<'a>(subject: &Subject<'_, 'a>) -> Option<Box<dyn Monitor + 'a>> {
    let (thread, change) = subject.change?;
    subject.policy.allows_register_proof(subject.run, thread).then_some(())?;
    let (leaders_thread, state) = subject.leader?.tasks.numbered(change.target.thread).ok()?;
    let in_registers = change.target.pieces.iter().all(|piece| matches!(piece.home, Home::Register(_)));
    // A leader must stay at its breakpoint.
    let can_step = !state.waiting && !subject.is_at_breakpoint;
    let leader = (in_registers && can_step).then(|| proof::align(thread, leaders_thread))??;
    let baseline_seconds = subject.baseline.seconds;
    let may_part = !subject.policy.detects_functions;
    let seconds_left = match subject.policy.trace.get() {
        Some(trace)
            if trace.covers(subject.run.clock.seconds / baseline_seconds) && !subject.policy.audits.takes_all() =>
        {
            WAY_TO_REJOIN * baseline_seconds
        }
        _ => baseline_seconds - subject.run.clock.seconds,
    };
    Some(Box::new(Convergence {
        thread,
        leader: Some(leader),
        baseline_seconds,
        seconds_left,
        may_part,
        remainder: None,
    }))
}

impl Monitor for Convergence {
    fn start(&mut self, run: &Run) -> Report {
        let remainder = match self
            .leader
            .take()
            .and_then(|leader| proof::converge(self.thread, leader, self.seconds_left, self.may_part))
        {
            Some(Likeness::Same) => return Report::Proved(Proof::masked(Shortcut::Converged)),
            Some(Likeness::DiffersIn(point)) => DeadValue::new(run, self.thread, point, self.baseline_seconds),
            None => None,
        };
        self.remainder = remainder;
        self.remainder.as_mut().map_or(Report::Abandoned, |remainder| remainder.start(run))
    }

    fn watchpoint(&self) -> Option<(Pid, Watchpoint)> {
        self.remainder.as_ref()?.watchpoint()
    }

    fn run_is_undisturbed(&self) -> bool {
        true
    }

    fn on_stop(&mut self, run: &mut Watched, stop: &Stop) -> Result<Report> {
        let Some(remainder) = &mut self.remainder else { return Ok(Report::Abandoned) };
        Ok(match remainder.on_stop(run, stop)? {
            Report::Proved(_) => Report::Proved(Proof::masked(Shortcut::Converged)),
            report => report,
        })
    }
}
