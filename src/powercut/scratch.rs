//! The folders in which the workload runs and the states are built.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use anyhow::{Context, Result};
use nix::{
    sys::statvfs::{FsFlags, statvfs},
    unistd::{AccessFlags, access},
};

use crate::sys::tree::remove_tree;

const MEMORY: &str = "/dev/shm";
const ROOM_IN_MEMORY: u64 = 2 << 30;

/// Dropping it removes them.
pub struct Scratch {
    /// Where carolfi was started.
    pub caller: PathBuf,
    work: Folder,
    states: Folder,
    built: AtomicUsize,
}

struct Folder(PathBuf);

impl Scratch {
    pub fn new(parent: Option<&Path>) -> Result<Self> {
        let temporary = env::temp_dir();
        let work = Folder(new_folder(parent.unwrap_or(&temporary), "carolfi-scratch-")?);
        let for_states = parent.or(has_room_in_memory().then_some(Path::new(MEMORY))).unwrap_or(&temporary);
        let states = Folder(new_folder(for_states, "carolfi-states-")?);
        let scratch = Self { caller: env::current_dir()?, work, states, built: AtomicUsize::new(0) };
        fs::create_dir(scratch.root())?;
        Ok(scratch)
    }

    pub fn root(&self) -> PathBuf {
        self.beside_root("root")
    }

    pub fn beside_root(&self, name: &str) -> PathBuf {
        self.work.0.join(name)
    }

    /// Never the same twice, since a check that lives on may remember what it read under a path.
    pub fn place_for_state(&self) -> PathBuf {
        self.states.0.join(self.built.fetch_add(1, Ordering::Relaxed).to_string())
    }

    /// For a command that starts in `root`.
    pub fn environment<'a>(&'a self, root: &'a Path) -> [(&'static str, &'a Path); 3] {
        [("CAROLFI_ROOT", root), ("PWD", root), ("CAROLFI_CWD", &self.caller)]
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = remove_tree(&self.0);
    }
}

/// A folder with a name of its own, by its real path.
pub fn new_folder(parent: &Path, prefix: &str) -> Result<PathBuf> {
    let create = || tempfile::Builder::new().prefix(prefix).tempdir_in(parent)?.keep().canonicalize();
    create().with_context(|| format!("cannot create a folder in {}", parent.display()))
}

/// States are built faster in memory, where the syncs of a check's recovery also cost nothing.
fn has_room_in_memory() -> bool {
    let is_roomy = statvfs(MEMORY).is_ok_and(|memory| {
        !memory.flags().contains(FsFlags::ST_NOEXEC)
            && memory.blocks_available().saturating_mul(memory.fragment_size()) >= ROOM_IN_MEMORY
    });
    is_roomy && access(MEMORY, AccessFlags::W_OK).is_ok()
}
