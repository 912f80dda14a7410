//! What a leader and its checkpoint keep of the wrapper that waits for their process.

use nix::unistd::Pid;

use super::{
    ancestry::Lineage,
    epilogue::{EpilogueWatch, Epilogues},
};
use crate::tracer::Tid;

#[derive(Default)]
pub(super) struct Wrapper {
    /// In a leader.
    pub watch: Option<EpilogueWatch>,
    /// In a leader: a checkpoint's parent, which must not hear of it, and the checkpoint.
    pub unreaped: Option<(Tid, Tid)>,
    /// In a checkpoint, which has left its wrapper behind.
    pub left_behind: Option<(Lineage, Epilogues)>,
    /// In a checkpoint: what its wrapper would do after its death counts.
    pub death_is_hazard: bool,
}

impl Wrapper {
    /// One that takes the fault itself shows nothing of an undisturbed one.
    pub fn note_fault(&mut self, process: Pid) {
        self.watch.take_if(|watch| watch.wrapped != process);
        self.watch.iter_mut().for_each(|watch| watch.is_undisturbed = false);
    }
}
