//! Takes a run to a moment or to its end, in whichever way that needs.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{
    endings::{self, Ended},
    run::{Goal, Run},
};
use crate::outcome::Ending;

impl Run<'_> {
    /// Runs on to the goal and stops there, unless the run ends first.
    pub fn advance(&mut self, goal: Goal) -> Result<Option<Ending>> {
        match goal {
            Goal::Hit(hit) if self.setup.settings.is_sweep => self.walk_to(hit),
            _ => {
                self.breakpoints.set_entries(&mut self.gdb.mi, &BTreeSet::new())?;
                self.run_to(goal)
            }
        }
    }

    /// Lets the run end, unless it has. Its first fault came at this time.
    pub fn finish(&mut self, ending: Option<Ending>, fault_seconds: f64) -> Result<Ended> {
        let ending = if ending.is_some() { ending } else { self.advance(Goal::End)? };
        let ending = ending.unwrap_or_else(|| Ending::Broken("GDB stopped the program".to_owned()));
        let mut ended = self.conclude(ending, fault_seconds)?;
        if !ended.processes.failed_exits.is_empty() {
            ended.processes.injected_program = Some(endings::program_of(self.gdb, self.gdb.inferiors.first)?);
        }
        Ok(ended)
    }
}
