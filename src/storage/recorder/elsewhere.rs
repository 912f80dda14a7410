//! What the workload does to files outside the root.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

/// An inode. Its time of birth tells it from an earlier one with the same number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(u64, u64, Option<SystemTime>);

impl From<&Metadata> for Key {
    fn from(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino(), metadata.created().ok())
    }
}

#[derive(Default)]
pub struct Elsewhere {
    pub created: HashSet<Key>,
    pub written: HashMap<Key, PathBuf>,
    /// Changed and not synced. They may yet be moved in.
    pub unsynced: HashSet<Key>,
    /// Mapped for writing. Their stores are not followed.
    pub mapped: HashSet<Key>,
    /// Synced, and not moved in.
    pub synced: HashMap<Key, PathBuf>,
}

impl Elsewhere {
    /// The inode may have the number of one that is gone.
    pub fn note_creation(&mut self, key: Key) {
        self.created.insert(key);
        self.written.remove(&key);
        self.unsynced.remove(&key);
        self.mapped.remove(&key);
    }

    /// `path` may be that of a descriptor in `/proc`.
    pub fn note_write(&mut self, key: Key, path: &Path) {
        self.unsynced.insert(key);
        self.written.entry(key).or_insert_with(|| fs::canonicalize(path).unwrap_or_default());
    }

    pub fn note_sync(&mut self, metadata: &Metadata, descriptor: &Path) {
        self.unsynced.remove(&metadata.into());
        if metadata.is_file() {
            self.synced.extend(fs::read_link(descriptor).map(|path| (metadata.into(), path)));
        }
    }
}
