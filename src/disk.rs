//! A run that met a full disk says nothing about its fault.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result, bail};
use nix::sys::statvfs::{Statvfs, statvfs};

const SPARE_BYTES: u64 = 1 << 20;
const SPARE_INODES: u64 = 16;

/// Cheap enough for every run. Call it before the run's files are removed.
pub fn ensure_room(folder: &Path) -> Result<()> {
    let is_full = lacks(folder, 0).with_context(|| format!("cannot find the runs' files in {}", folder.display()))?;
    refuse_if(is_full, folder)
}

/// For a run that went wrong, and whose files of so many bytes may be gone. The folder need not exist.
pub fn ensure_room_for(folder: &Path, bytes: u64) -> Result<()> {
    refuse_if(lacks(folder, bytes).unwrap_or(false) || refuses_a_write(folder), folder)
}

/// `None` where the file system does not count them.
pub fn free_bytes(disk: &Statvfs) -> Option<u64> {
    (disk.blocks() > 0).then(|| disk.blocks_available().saturating_mul(disk.fragment_size()))
}

fn lacks(folder: &Path, bytes: u64) -> nix::Result<bool> {
    let disk = statvfs(folder)?;
    // Some file systems count neither.
    let lacks_bytes = free_bytes(&disk).is_some_and(|free| free < bytes.max(SPARE_BYTES));
    Ok(lacks_bytes || (disk.files() > 0 && disk.files_available() <= SPARE_INODES))
}

/// Only a write shows a quota.
fn refuses_a_write(folder: &Path) -> bool {
    let written = tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&[0]));
    written.is_err_and(|error| matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
}

/// Once full, always full: another job may have freed its files since this run failed to write.
fn refuse_if(is_full: bool, folder: &Path) -> Result<()> {
    static FULL: OnceLock<PathBuf> = OnceLock::new();
    let Some(full) = (if is_full { Some(FULL.get_or_init(|| folder.to_owned())) } else { FULL.get() }) else {
        return Ok(());
    };
    bail!(
        "the disk that holds the runs' files ({}) is full; free some space, or set TMPDIR to a larger disk",
        full.display()
    )
}
