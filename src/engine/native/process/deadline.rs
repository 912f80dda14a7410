//! When a run has lasted too long.

use anyhow::{Result, ensure};

use super::tasks::Tasks;
use crate::{
    dwarf::AddressSpace,
    engine::{
        OutsideTrouble,
        clock::Clock,
        disk_wait::DiskWait,
        native::inspect,
        sanitizers::{self, LONGEST_REPORT, REPORT_FRAMES},
        trouble::Since,
    },
    outcome::Ending,
    tracer::Tid,
};

/// Waiting for a disk is off the run's clock, so it has a deadline of its own: this many seconds, and this many
/// times the run's.
const DISK_PATIENCE: f64 = 120.0;
const MOST_LOAD: f64 = 8.0;
/// How many deadlines a run gets whose ranks never have their cores all at once.
const MOST_SPINNING: f64 = 16.0;

#[derive(Clone, Copy)]
pub struct Deadline {
    /// On the run's clock.
    pub seconds: f64,
    /// A run that is writing a sanitizer's report is then no hang.
    pub waits_for_reports: bool,
    /// Seconds that are given once, to a run that is overdue and not seen to loop.
    pub grace: Option<f64>,
    /// They spin whenever one of them waits for a core, however far that puts the clock on.
    pub(super) has_ranks: bool,
    /// The seconds that do not count towards it.
    uncounted_seconds: f64,
    /// It has ended the run, which may yet go on.
    is_overdue: bool,
    began: Since,
    disk: DiskWait,
}

impl Deadline {
    pub(super) fn new(seconds: f64) -> Self {
        Self {
            seconds,
            waits_for_reports: false,
            grace: None,
            has_ranks: false,
            uncounted_seconds: 0.0,
            is_overdue: false,
            began: Since::now(),
            disk: DiskWait::default(),
        }
    }

    /// For a run that has ended, whether or not [`Self::check`] ended it.
    pub(super) fn ensure_untouched(&self) -> Result<()> {
        ensure!(!self.disk.has_stalled, OutsideTrouble(format!("it waited {:.0} s for a disk", self.disk.seconds)));
        self.began.ensure_not_suspended()
    }

    pub(super) fn extend(&mut self, seconds: f64) {
        self.uncounted_seconds += seconds;
    }

    pub(super) fn check(&mut self, clock: &Clock, threads: usize) -> Option<Ending> {
        // Threads that spin on a lock burn time while its holder waits for a core.
        let load = (clock.wall_seconds / clock.seconds).clamp(1.0, MOST_LOAD);
        let deadline = match self.has_ranks {
            true => (self.seconds + clock.contended_seconds).min(MOST_SPINNING * self.seconds),
            false => self.seconds * if threads > 1 { load } else { 1.0 },
        };
        self.uncounted_seconds += self.disk.look(clock, deadline);
        if self.disk.has_stalled || self.began.is_known_to_be_suspended() {
            return Some(Ending::Broken("it was held up from outside".into()));
        }
        self.is_overdue = clock.seconds - self.uncounted_seconds > deadline;
        if self.is_overdue {
            Some(Ending::Hung(format!("it ran past its deadline of {deadline:.3} s")))
        } else if clock.disk_seconds > DISK_PATIENCE * (1.0 + deadline) {
            Some(Ending::Broken(format!("it waited {:.0} s for a disk", clock.disk_seconds)))
        } else {
            None
        }
    }

    pub(super) fn take_grace(&mut self) -> Option<f64> {
        self.grace.take_if(|_| self.is_overdue)
    }

    pub(super) fn grant(&mut self, grace: f64) {
        self.extend(grace);
        self.is_overdue = false;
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks each second of a run that waits for a disk, and computes for a moment after every `break_every`.
    fn on_a_disk(break_every: u32) -> (u32, Deadline) {
        let mut deadline = Deadline::new(1.0);
        let mut clock = Clock::default();
        let ends = |second: &u32| {
            clock.wall_seconds += 1.0;
            clock.disk_seconds += 1.0;
            clock.seconds += if second.is_multiple_of(break_every) { 1e-3 } else { 0.0 };
            deadline.check(&clock, 1).inspect(|ending| assert!(matches!(ending, Ending::Broken(_)))).is_some()
        };
        ((1..1000).find(ends).unwrap(), deadline)
    }

    #[test]
    fn ranks_are_not_late_for_the_time_in_which_one_of_them_had_no_core() {
        for (seconds, contended_seconds, is_late) in
            [(1.1, 0.0, true), (9.0, 8.5, false), (9.0, 7.5, true), (17.0, 17.0, true)]
        {
            let mut clock = Clock::default();
            (clock.seconds, clock.wall_seconds, clock.contended_seconds) = (seconds, seconds, contended_seconds);
            assert_eq!(Deadline { has_ranks: true, ..Deadline::new(1.0) }.check(&clock, 2).is_some(), is_late);
        }
    }

    #[test]
    fn a_stalled_disk_is_trouble_from_outside_and_endless_use_of_one_is_not() {
        let (seconds, stalled) = on_a_disk(1000);
        assert!(seconds == 62 && stalled.ensure_untouched().unwrap_err().is::<OutsideTrouble>());
        let (seconds, busy) = on_a_disk(5);
        assert!(seconds == 241 && busy.ensure_untouched().is_ok());
    }
}
