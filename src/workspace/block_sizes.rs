//! The block sizes of another file system. The C library sizes its buffers by them, which moves the heap.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, LazyLock, PoisonError, RwLock},
};

static CURRENT: LazyLock<RwLock<Arc<BlockSizes>>> = LazyLock::new(RwLock::default);

/// Only those that differ from the true ones.
#[derive(Default)]
pub struct BlockSizes {
    pub of_real_files: BTreeMap<PathBuf, u64>,
    pub of_private_files: Option<u64>,
}

impl BlockSizes {
    pub(super) fn current() -> Arc<Self> {
        Arc::clone(&CURRENT.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// For the workspaces that are made from now on.
    pub fn install(self) {
        *CURRENT.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(self);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.of_real_files.is_empty() && self.of_private_files.is_none()
    }
}
