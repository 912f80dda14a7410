//! The folders in which the workload runs and the states are built. No other user can enter them.

use std::{
    env,
    ffi::OsStr,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use anyhow::{Context, Result, ensure};

use super::advice::WHERE_COMMANDS_START;
use crate::{child, sys::tree::remove_tree};

/// Dropping it removes them.
pub struct Scratch {
    /// Where carolfi was started.
    pub caller: PathBuf,
    /// The folder that the user chose for them.
    pub chosen: Option<PathBuf>,
    pub beside_root: Temporary,
    root: PathBuf,
    /// Until its `exec`, a new process holds the files that another job is writing, and none of them can be run.
    writing: RwLock<()>,
}

/// A folder that is removed when this is dropped.
pub struct Temporary(pub PathBuf);

impl Scratch {
    pub fn new(chosen: Option<&Path>) -> Result<Self> {
        let beside_root = Temporary(new_folder(chosen.unwrap_or(&env::temp_dir()), "carolfi-scratch-")?);
        let root = beside_root.0.join("root");
        fs::create_dir(&root)?;
        let chosen = chosen.map(PathBuf::from);
        Ok(Self { caller: env::current_dir()?, chosen, beside_root, root, writing: RwLock::new(()) })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn environment(&self) -> [(&'static str, &Path); 3] {
        [("CAROLFI_ROOT", &self.root), ("PWD", &self.root), ("CAROLFI_CWD", &self.caller)]
    }

    pub fn set_up(&self, script: Option<&OsStr>) -> Result<()> {
        let Some(script) = script else { return Ok(()) };
        let finished = child::run(child::shell(script).current_dir(&self.root).envs(self.environment()), None)?;
        ensure!(finished.succeeded(), "--setup failed. {WHERE_COMMANDS_START}\n{}", finished.output);
        Ok(())
    }

    /// Removes the root and all beside it, which no fault has touched.
    pub fn clear(&self) -> Result<()> {
        Ok(remove_all_but(&self.beside_root.0, Path::new(""))?)
    }

    pub fn write_files(&self) -> RwLockReadGuard<'_, ()> {
        self.writing.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn start_process(&self) -> RwLockWriteGuard<'_, ()> {
        self.writing.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = remove_tree(&self.0);
    }
}

/// A folder with a name of its own, by its real path.
pub fn new_folder(parent: &Path, prefix: &str) -> Result<PathBuf> {
    let private = Permissions::from_mode(0o700);
    let create =
        || tempfile::Builder::new().prefix(prefix).permissions(private).tempdir_in(parent)?.keep().canonicalize();
    create().with_context(|| format!("cannot create a folder in {}", parent.display()))
}

pub fn remove_all_but(folder: &Path, spared: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        Some(entry?.path()).filter(|path| path != spared).map_or(Ok(()), |path| remove(&path))?;
    }
    Ok(())
}

/// Whatever is there, if anything.
pub fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|_| remove_tree(path))
}
