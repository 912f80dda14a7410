//! Lets a run go on that has ended for its many stops, if an undisturbed one makes as many.

use anyhow::Result;

use super::run::Run;
use crate::outcome::Ending;

impl Run {
    /// True if the run had ended for its many stops, and they are not yet weighed. It is then halted, unless it has
    /// ended in another way meanwhile.
    pub fn take_back_hang(&mut self) -> Result<bool> {
        if !self.holding_cost.take_suspicion() {
            return Ok(false);
        }
        self.ending = None;
        self.halt()?;
        self.unpin();
        Ok(true)
    }

    /// After [`Self::take_back_hang`]. An undisturbed run has made the `usual` stops, so this one may make `more`.
    pub fn allow_held_stops(&mut self, usual: u64, more: u64) {
        if self.ending.is_none() {
            self.ending = self.holding_cost.allow(usual, more, self.deadline.seconds).map(Ending::Hung);
        }
        self.restart_clock();
    }
}
