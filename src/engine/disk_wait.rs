//! Tells a stalled disk from a run that keeps using one.

use super::clock::Clock;

/// A disk has stalled if a run waits for it without a break for this many seconds more than its deadline.
const LONGEST_WAIT: f64 = 60.0;

/// A run's latest wait for a disk.
#[derive(Clone, Copy, Default)]
pub struct DiskWait {
    /// On the wall clock.
    pub seconds: f64,
    /// The clock's `seconds`, `wall_seconds` and `disk_seconds` at the last look.
    seen: (f64, f64, f64),
    pub has_stalled: bool,
}

impl DiskWait {
    /// Gives the time on the run's clock that has passed in such a wait since the last look: other threads may spin
    /// meanwhile. That is looked for only in a run that has used half of its time.
    pub fn look(&mut self, clock: &Clock, deadline: f64) -> f64 {
        let now = (clock.seconds, clock.wall_seconds, clock.disk_seconds);
        let (seconds, wall_seconds, disk_seconds) = std::mem::replace(&mut self.seen, now);
        let passed = clock.seconds - seconds;
        let is_still = clock.disk_seconds > disk_seconds && passed == 0.0;
        let is_waiting = is_still || (clock.seconds > deadline / 2.0 && passed > 0.0 && clock.has_thread_on_disk());
        self.seconds = if is_waiting { self.seconds + clock.wall_seconds - wall_seconds } else { 0.0 };
        self.has_stalled = self.seconds > LONGEST_WAIT + deadline;
        if is_waiting { passed } else { 0.0 }
    }
}
