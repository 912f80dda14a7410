//! What a leader and its checkpoint keep of the wrapper that waits for their process.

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
}
