//! Appends, replacements and locks that a kill or a full disk cannot leave half done.

use std::{
    fs::{self, File, TryLockError},
    io::{self, BufWriter, Write},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{store::readers::Readers, sys::interrupt};

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

pub fn open_to_append(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}

/// Appends all of `bytes` or none. Nobody else may append meanwhile.
pub fn append_whole(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    let length = file.metadata()?.len();
    file.write_all(bytes).inspect_err(|_| drop(file.set_len(length)))
}

/// Gives `path` new content in one step. Nobody else may replace it meanwhile.
pub fn replace(path: &Path, readers: Readers, fill: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
    let draft = path.with_added_extension("new");
    let write = || -> Result<()> {
        let mut file = BufWriter::new(readers.create(&draft)?);
        fill(&mut file)?;
        file.flush()?;
        file.get_ref().sync_all()?;
        Ok(fs::rename(&draft, path)?)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// False if another process keeps the lock for all of `patience`. On a file system without locks, such as some
/// clusters have, there is nothing to wait for.
pub fn lock_within(file: &File, patience: Duration) -> Result<bool> {
    let start = Instant::now();
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        if start.elapsed() >= patience {
            return Ok(false);
        }
        interrupt::check()?;
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_micros(100), Duration::from_millis(100)));
    }
    Ok(true)
}
