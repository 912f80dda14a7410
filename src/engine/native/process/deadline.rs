//! When a run has lasted too long.

use super::tasks::Tasks;
use crate::{
    dwarf::AddressSpace,
    engine::{
        clock::Clock,
        native::inspect,
        sanitizers::{self, LONGEST_REPORT, REPORT_FRAMES},
    },
    outcome::Ending,
    tracer::Tid,
};

/// Waiting for a disk is off the run's clock, so it has a deadline of its own: this many seconds, and this many
/// times the run's.
const DISK_PATIENCE: f64 = 120.0;
const MOST_LOAD: f64 = 8.0;

#[derive(Clone, Copy)]
pub struct Deadline {
    /// On the run's clock.
    pub seconds: f64,
    /// A run that is writing a sanitizer's report is then no hang.
    pub waits_for_reports: bool,
    /// The seconds that do not count towards it.
    uncounted_seconds: f64,
    /// It has ended the run, which may yet go on.
    is_overdue: bool,
}

impl Deadline {
    pub(super) fn new(seconds: f64) -> Self {
        Self { seconds, waits_for_reports: false, uncounted_seconds: 0.0, is_overdue: false }
    }

    pub(super) fn check(&mut self, clock: &Clock, threads: usize) -> Option<Ending> {
        // Threads that spin on a lock burn time while its holder waits for a core.
        let load = (clock.wall_seconds / clock.seconds).clamp(1.0, MOST_LOAD);
        let deadline = self.seconds * if threads > 1 { load } else { 1.0 };
        self.is_overdue = clock.seconds - self.uncounted_seconds > deadline;
        if self.is_overdue {
            Some(Ending::Hung(format!("it ran past its deadline of {deadline:.3} s")))
        } else if clock.disk_seconds > DISK_PATIENCE * (1.0 + deadline) {
            Some(Ending::Broken(format!("it waited {:.0} s for a disk", clock.disk_seconds)))
        } else {
            None
        }
    }

    /// True once after it has ended a run that may be writing a report.
    pub(super) fn may_be_writing_report(&mut self) -> bool {
        std::mem::take(&mut self.is_overdue) && self.waits_for_reports
    }

    /// For a halted run: whether it is writing a report. Its time then starts again.
    pub(super) fn is_writing_report(&mut self, clock: &Clock, tasks: &Tasks) -> bool {
        self.uncounted_seconds = clock.seconds;
        clock.seconds < self.seconds + LONGEST_REPORT && tasks.living().any(|(tid, _)| is_reporting(tid))
    }
}

fn is_reporting(tid: Tid) -> bool {
    let Ok(space) = AddressSpace::of_process(tid.0, false) else { return false };
    let calls = inspect::return_addresses(tid, REPORT_FRAMES).unwrap_or_default();
    calls.iter().any(|end| space.position(end.wrapping_sub(1)).function.as_deref().is_some_and(sanitizers::reports))
}
