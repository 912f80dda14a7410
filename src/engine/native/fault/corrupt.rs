//! Changes some bits of a value, once.

use anyhow::Result;

use super::action::{Action, Change, Chosen};
use crate::{engine::native::process::Run, tracer::Tid};

pub struct Corruption(pub Chosen);

impl Action for Corruption {
    fn chosen(&self) -> &Chosen {
        &self.0
    }

    fn change(&self) -> Option<&Change> {
        Some(&self.0.change)
    }

    fn apply(&mut self, _run: &mut Run, tid: Tid) -> Result<()> {
        self.0.change.target.write(tid, &self.0.change.after)
    }
}
