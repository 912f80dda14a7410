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
    /// Synced, and not moved in. Each with the length of the record by then.
    pub synced: HashMap<Key, (PathBuf, usize)>,
    /// Those of the unsynced that held bytes before.
    pub overwritten: HashSet<Key>,
    /// What they were before a call set them, while that is not synced.
    pub old_modes: HashMap<Key, u32>,
    pub old_times: HashMap<Key, SystemTime>,
}

impl Elsewhere {
    /// The inode may have the number of one that is gone.
    pub fn note_creation(&mut self, key: Key) {
        self.created.insert(key);
        self.written.remove(&key);
        self.note_saved(key, false);
        self.mapped.remove(&key);
    }

    /// `path` may be that of a descriptor in `/proc`.
    pub fn note_write(&mut self, metadata: &Metadata, path: &Path) {
        let key = metadata.into();
        if self.unsynced.insert(key) && metadata.len() > 0 {
            self.overwritten.insert(key);
        }
        self.written.entry(key).or_insert_with(|| fs::canonicalize(path).unwrap_or_default());
    }

    /// `ops` is the length of the record.
    pub fn note_sync(&mut self, metadata: &Metadata, descriptor: &Path, data_only: bool, ops: usize) {
        self.note_saved(metadata.into(), data_only);
        if metadata.is_file() {
            self.synced.extend(fs::read_link(descriptor).map(|path| (metadata.into(), (path, ops))));
        }
    }

    pub fn note_sync_of_all(&mut self) {
        self.unsynced.clear();
        self.overwritten.clear();
        self.old_modes.clear();
        self.old_times.clear();
    }

    fn note_saved(&mut self, key: Key, data_only: bool) {
        self.unsynced.remove(&key);
        self.overwritten.remove(&key);
        if !data_only {
            self.old_modes.remove(&key);
            self.old_times.remove(&key);
        }
    }
}
