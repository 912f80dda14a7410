//! A run that gets to a landmark in the state of the traced run, as far as that went on to read it.

use std::cell::LazyCell;

use anyhow::Result;
use procfs::process::MMPermissions;

use super::interface::{Monitor, Proof, Report, Subject, Watched};
use crate::{
    engine::native::{
        fault::Change,
        golden_trace::{Comparison, GoldenTrace},
        inspect::Home,
        process::{Observed, Stop, kernel_state},
    },
    outcome::Shortcut,
    tracer::Tid,
};

/// So many states are looked at straight after the fault. Each later look is at one, after twice the time so far.
const FIRST_STATES: u32 = 3;
/// In baseline lengths. A run that takes longer is not about to rejoin.
const LATEST: f64 = 1.5;
/// In baseline lengths, between the end that a state promises and the deadline.
const TIME_TO_SPARE: f64 = 0.25;

struct Rejoining<'a> {
    trace: &'a GoldenTrace,
    comparison: Comparison<'a>,
    thread: Tid,
    change: Change,
    events: [u64; 3],
    began: f64,
    baseline_seconds: f64,
    deadline: f64,
    /// Until this look ends.
    passes_left: u32,
    next_look: f64,
}

pub fn attach<'a>(subject: &Subject<'_, 'a>) -> Option<Box<dyn Monitor + 'a>> {
    let (run, trace) = (subject.run, subject.policy.trace.get()?);
    let (thread, change) = subject.change?;
    subject.policy.allows_rejoining(run, thread).then_some(())?;
    let mut comparison = Comparison::begin(trace, run, thread).ok()?;
    let mappings = LazyCell::new(|| kernel_state::mappings(run, thread.pid()).unwrap_or_default());
    for piece in &change.target.pieces {
        let Home::Memory(address) = piece.home else { continue };
        // The trace does not show which bytes were fetched as instructions.
        let around = mappings.iter().find(|map| (map.address.0..map.address.1).contains(&address))?;
        (!around.perms.contains(MMPermissions::EXECUTE)).then_some(())?;
        comparison.suspect(address);
    }
    Some(Box::new(Rejoining {
        trace,
        comparison,
        thread,
        change: change.clone(),
        events: events(&run.observed),
        began: run.clock.seconds,
        baseline_seconds: subject.baseline.seconds,
        deadline: run.deadline.seconds,
        passes_left: FIRST_STATES * trace.passes_between,
        next_look: 0.0,
    }))
}

/// What a comparison does not show: the calls that name files or change other state, signals and spawns.
fn events(observed: &Observed) -> [u64; 3] {
    [observed.trapped_calls, observed.changes_of_context, observed.execs.into()]
}

/// Of a state that counts. A fault may have sent the run back to an earlier one, from which it would not end in time.
fn earliest_progress(seconds_left: f64, baseline_seconds: f64) -> f64 {
    (1.0 + TIME_TO_SPARE - seconds_left / baseline_seconds).max(0.0)
}

impl Monitor for Rejoining<'_> {
    fn breakpoints(&self) -> &[u64] {
        if self.passes_left > 0 { &self.trace.landmarks } else { &[] }
    }

    fn on_stop(&mut self, run: &mut Watched, stop: &Stop) -> Result<Report> {
        let now = run.clock.seconds;
        if events(&run.observed) != self.events || now > LATEST * self.baseline_seconds {
            return Ok(Report::Abandoned);
        }
        match stop {
            Stop::Watchpoint(tid) if self.passes_left > 0 && self.trace.landmarks.contains(&tid.registers()?.pc()) => {
                let earliest = |deadline: f64| earliest_progress(deadline - now, self.baseline_seconds);
                let has_time = |limit: f64| earliest(limit) <= earliest(self.deadline);
                if self.comparison.matches(run, *tid, earliest(self.deadline))
                    && kernel_state::cpu_limit_seconds(tid.pid()).is_ok_and(has_time)
                {
                    let is_in_place =
                        self.change.target.read(self.thread).is_ok_and(|value| value == self.change.after);
                    return Ok(Report::Proved(Proof::masked(if is_in_place {
                        Shortcut::Pruned
                    } else {
                        Shortcut::Rejoined
                    })));
                }
                self.passes_left -= 1;
                self.next_look = now + (now - self.began);
            }
            Stop::Tick(_) if self.passes_left == 0 && now >= self.next_look => {
                self.passes_left = self.trace.passes_between;
            }
            _ => {}
        }
        Ok(Report::Undecided)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_counts_only_if_the_rest_of_the_run_fits_well_before_the_deadline() {
        for seconds_left in [0.0, 1.0, 4.0] {
            let rest = (1.0 - earliest_progress(seconds_left, 4.0)) * 4.0;
            assert!(rest < seconds_left - 0.5, "{rest} of {seconds_left}");
        }
        assert_eq!([8.0, f64::INFINITY].map(|seconds_left| earliest_progress(seconds_left, 4.0)), [0.0; 2]);
    }
}
