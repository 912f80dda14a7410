//! Changes some bits of a value, once.

use anyhow::Result;

use super::action::{Action, Change};
use crate::{
    engine::native::{
        inspect::{Inspector, Target},
        process::Run,
    },
    fault::Fault,
    seed::Rng,
    site::Selector,
    tracer::Tid,
};

pub struct Corruption {
    pub change: Change,
    pub fault: Fault,
}

impl Corruption {
    /// `None` if nothing qualifies at this stop.
    pub fn choose(selector: &Selector, inspector: &mut Inspector, rng: &mut Rng) -> Result<Option<Self>> {
        Ok(selector.choose(inspector, rng)?.map(|choice| Self {
            change: Change { target: choice.value.target(), before: choice.before, after: choice.after },
            fault: choice.fault,
        }))
    }
}

impl Action for Corruption {
    fn fault(&self) -> &Fault {
        &self.fault
    }

    fn target(&self) -> &Target {
        &self.change.target
    }

    fn change(&self) -> Option<&Change> {
        Some(&self.change)
    }

    fn apply(&mut self, _run: &mut Run, tid: Tid) -> Result<()> {
        self.change.target.write(tid, &self.change.after)
    }
}
