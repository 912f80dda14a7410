//! The one temporary folder of a campaign.

use std::{
    env,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use nix::unistd::geteuid;

use super::host;
use crate::{store::write::lock_within, sys::tree::remove_tree};

/// Locked while its campaign lives, so that the next campaign can tell an abandoned one.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let base = env::temp_dir();
        Self::create(&base)
            .with_context(|| format!("cannot make a folder in {}; set TMPDIR to a writable one", base.display()))
    }

    fn create(base: &Path) -> Result<Self> {
        let base = base.canonicalize()?;
        // Locks prove nothing between machines, and some clusters share TMPDIR.
        let prefix = format!("carolfi-{}-", host::tag());
        remove_abandoned(&base, &prefix);
        loop {
            let mut builder = tempfile::Builder::new();
            let path = builder.prefix(&prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(&base)?.keep();
            // Until it is locked, another campaign may take it for abandoned.
            match File::open(&path) {
                Ok(lock) if lock_within(&lock, Duration::ZERO)? && path.exists() => {
                    return Ok(Self { path, _lock: lock });
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
                _ => {}
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// An empty folder for a worker. A path's length can move a program's stack, so all are equally long.
    pub fn for_job(&self, job: usize) -> Result<PathBuf> {
        let path = self.path.join(format!("{job:04}"));
        let _ = remove_tree(&path);
        fs::create_dir(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_tree(&self.path);
    }
}

fn remove_abandoned(base: &Path, prefix: &str) {
    for entry in fs::read_dir(base).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            && entry.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == geteuid().as_raw())
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            let _ = remove_tree(&entry.path());
        }
    }
}
