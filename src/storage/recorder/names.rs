//! Records a change of names by looking at them once the call is over.

use std::{
    ffi::OsString,
    fs::{self, File},
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::journal::Journal;
use crate::storage::record::{Change, Id};

/// A name in a folder, which stays within reach wherever the call moves the folder.
pub struct Slot {
    folder: File,
    name: OsString,
}

impl Slot {
    /// `None` if there is no such folder.
    pub fn at(path: &Path) -> Option<Self> {
        let folder = File::options().read(true).custom_flags(libc::O_PATH).open(path.parent()?).ok()?;
        Some(Self { folder, name: path.file_name()?.into() })
    }

    pub fn place(&self) -> PathBuf {
        Path::new("/proc/self/fd").join(self.folder.as_raw_fd().to_string()).join(&self.name)
    }

    pub fn folder(&self, journal: &Journal) -> Option<Id> {
        journal.id(&self.folder.metadata().ok()?)
    }

    fn path(&self, journal: &Journal) -> Option<PathBuf> {
        Some(journal.record.paths[self.folder(journal)?].join(&self.name))
    }
}

/// One slot, or the two of a rename with the new name first.
pub fn record(journal: &mut Journal, verb: &str, slots: &[Slot]) -> Result<()> {
    let shown = |slot: &Slot| slot.path(journal).map_or("(outside the root)".into(), |path| path.display().to_string());
    let text = format!("{verb} {}", slots.iter().rev().map(shown).collect::<Vec<_>>().join(" to "));
    let mut changed = Vec::new();
    for slot in slots {
        let (Some(folder), Some(path)) = (slot.folder(journal), slot.path(journal)) else {
            journal.elsewhere.unsynced.insert((&slot.folder.metadata()?).into());
            continue;
        };
        let exists = fs::symlink_metadata(slot.place()).is_ok();
        let id = if exists { journal.adopt(&slot.place(), path.clone())? } else { None };
        if id != journal.entry(folder, &slot.name) {
            id.inspect(|&id| journal.rename(id, path));
            changed.push((folder, (slot.name.clone(), id)));
        }
    }
    match &changed[..] {
        [] => Ok(()),
        // An exchange, or a rename between folders, can be kept in half.
        [(to, new), (from, old)] if to != from || old.1.is_some() => {
            let first = journal.record.ops.len();
            let text = if old.1.is_some() { format!("{text}, as an exchange") } else { text };
            journal.change(*to, Change::Names { names: vec![new.clone()], needs: None }, text.clone())?;
            let text = format!("{text} (the old name)");
            journal.change(*from, Change::Names { names: vec![old.clone()], needs: Some(first) }, text)
        }
        [(folder, _), ..] => {
            let names = changed.iter().map(|(_, name)| name.clone()).collect();
            journal.change(*folder, Change::Names { names, needs: None }, text)
        }
    }
}
