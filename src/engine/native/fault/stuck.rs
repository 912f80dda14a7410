//! Holds one bit of a value in memory.

use anyhow::{Context, Result};

use super::action::{Action, Chosen};
use crate::{engine::native::process::Run, fault::Lifetime, tracer::Tid};

/// It is no [change](Action::change): a bit that has its value already may yet be written.
pub struct StuckBit {
    pub chosen: Chosen,
    pub value: bool,
    pub lifetime: Lifetime,
}

impl Action for StuckBit {
    fn chosen(&self) -> &Chosen {
        &self.chosen
    }

    fn apply(&mut self, run: &mut Run, tid: Tid) -> Result<()> {
        let bit = self.chosen.fault.stuck_bit.context("the fault names no bit to hold")?;
        let place = self.chosen.change.target.locate(bit).context("the chosen bit is not in memory")?;
        let seconds = if let Lifetime::Seconds(seconds) = self.lifetime { Some(seconds) } else { None };
        run.hold_bit(tid, place, self.value, seconds)
    }
}
