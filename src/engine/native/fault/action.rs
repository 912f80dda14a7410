//! What a trial needs of a fault.

use anyhow::Result;

use crate::{
    engine::native::{inspect::Target, process::Run},
    fault::Fault,
    tracer::Tid,
};

/// A fault that is chosen. It may be applied to a checkpoint of the run that it was chosen on.
pub trait Action {
    fn chosen(&self) -> &Chosen;

    /// Only if it is one write and nothing more. No other fault is ever proved masked.
    fn change(&self) -> Option<&Change> {
        None
    }

    /// `tid` is the target's thread, in a halted run.
    fn apply(&mut self, run: &mut Run, tid: Tid) -> Result<()>;
}

/// What the selector has picked, or a record says.
pub struct Chosen {
    pub change: Change,
    /// As it is recorded.
    pub fault: Fault,
}

/// A value or some code, with its bytes as the selector gives them.
#[derive(Clone)]
pub struct Change {
    pub target: Target,
    pub before: Vec<u8>,
    pub after: Vec<u8>,
}
