//! The files whose change would make a section's results wrong.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex, PoisonError},
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::sys::interrupt;

/// A program may read only a little of a larger file, so its length and time stand for its content.
const LARGEST_HASHED: u64 = 4 << 30;

/// Files, and the hash of what each held when it was added.
#[derive(Clone, Default)]
pub struct Pins(pub BTreeMap<PathBuf, String>);

/// Differs after any write to any of the files, even one that was undone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version(u64);

impl Pins {
    pub fn add(&mut self, path: &Path) -> Result<String> {
        if !self.0.contains_key(path) {
            self.0.insert(path.to_owned(), sha256(path)?);
        }
        Ok(self.0[path].clone())
    }

    /// Fails if a file has another content now. It is cheap enough to ask after every run.
    pub fn check(&self) -> Result<Version> {
        let mut version = DefaultHasher::new();
        for (path, pinned) in &self.0 {
            let (stamp, sha256) = look_up(path)?;
            ensure!(sha256 == *pinned, "{} has changed", path.display());
            stamp.hash(&mut version);
        }
        Ok(Version(version.finish()))
    }
}

/// Unlike the time of the last modification, that of the last change cannot be set back.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stamp {
    file: (u64, u64),
    length: u64,
    changed: (i64, i64),
}

pub fn sha256(path: &Path) -> Result<String> {
    Ok(look_up(path)?.1)
}

/// Reads a file again only if its stamp is new.
fn look_up(path: &Path) -> Result<(Stamp, String)> {
    static KNOWN: LazyLock<Mutex<HashMap<Stamp, String>>> = LazyLock::new(Mutex::default);
    let look_up = || -> Result<(Stamp, String)> {
        let now = fs::metadata(path)?;
        ensure!(now.is_file(), "it is not a regular file");
        let stamp = Stamp { file: (now.dev(), now.ino()), length: now.len(), changed: (now.ctime(), now.ctime_nsec()) };
        if stamp.length > LARGEST_HASHED {
            return Ok((stamp, format!("{}-bytes-at-{}.{:09}", stamp.length, now.mtime(), now.mtime_nsec())));
        }
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let sha256 = known.get(&stamp).map_or_else(|| digest(path), |sha256| Ok(sha256.clone()))?;
        known.insert(stamp, sha256.clone());
        Ok((stamp, sha256))
    };
    look_up().with_context(|| format!("cannot read {}", path.display()))
}

pub fn digest(path: &Path) -> Result<String> {
    let mut file = File::open(path)?;
    let mut hash = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        interrupt::check()?;
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            length => hash.update(&buffer[..length]),
        }
    }
}
