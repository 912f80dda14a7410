//! Shared mappings. A store makes no system call, so it is found by comparing the file with the record.
//!
//! Doing that before each sync, promise and other change to the same file is enough: between those, the model lets
//! unsynced changes reach the disk in any order anyway.

use std::{
    collections::{BTreeMap, HashSet},
    fs::File,
    ops::Range,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
};

use anyhow::{Context, Result};
use procfs::{
    FromRead,
    process::{MMPermissions, MemoryMap, MemoryMaps},
};

use super::journal::Journal;
use crate::{
    storage::{advice::UNREADABLE, content::Content, record::Id},
    tracer::Tid,
};

const FEW: usize = 8;

pub struct Mapping {
    pub id: Id,
    pub file: File,
    pub writable: bool,
}

/// By inode number, which is all that `/proc` tells reliably.
#[derive(Default)]
pub struct Mappings {
    files: BTreeMap<u64, Mapping>,
    after_last_sweep: usize,
}

impl Mappings {
    pub fn add(&mut self, mapping: Mapping) -> Result<()> {
        let writable = mapping.writable;
        self.files.entry(mapping.file.metadata()?.ino()).or_insert(mapping).writable |= writable;
        Ok(())
    }

    /// Records the stores into one file, or into all.
    pub fn collect_stores(&self, journal: &mut Journal, only: Option<Id>) -> Result<()> {
        journal.source.clear();
        let mut files =
            self.files.values().filter(|mapping| mapping.writable && only.is_none_or(|id| id == mapping.id));
        files.try_for_each(|mapping| journal.catch_up(mapping.id, &mapping.file, "store (through a mapping)"))
    }

    /// Makes a file hold `content`, if it is mapped for writing.
    pub fn evict(&self, journal: &mut Journal, id: Id, content: &Content) -> Result<()> {
        let Some(mapping) = self.files.values().find(|mapping| mapping.id == id && mapping.writable) else {
            return Ok(());
        };
        let file = File::options().read(true).write(true).open(format!("/proc/self/fd/{}", mapping.file.as_raw_fd()));
        file.and_then(|file| content.store_over(&file, None)).with_context(|| {
            format!("cannot drop data of {}; keep it writable by its owner", journal.record.path(id))
        })?;
        journal.catch_up(id, &mapping.file, "drop")
    }

    pub fn make_writable(&mut self, tid: Tid, addresses: &Range<u64>) -> Result<()> {
        if self.files.values().any(|mapping| !mapping.writable) {
            for map in shared_maps(tid, addresses)? {
                self.files.entry(map.inode).and_modify(|mapping| mapping.writable = true);
            }
        }
        Ok(())
    }

    /// The parts of files that lie behind the addresses.
    pub fn behind(&self, tid: Tid, addresses: &Range<u64>) -> Result<Vec<(Id, Range<u64>)>> {
        let part = |map: MemoryMap| {
            let (start, end) = map.address;
            let offset = |address: u64| map.offset + (address.clamp(start, end) - start);
            Some((self.files.get(&map.inode)?.id, offset(addresses.start)..offset(addresses.end)))
        };
        Ok(shared_maps(tid, addresses)?.into_iter().filter_map(part).collect())
    }

    /// Now and then, lets go of the files that none of the threads has mapped any more.
    pub fn sweep(&mut self, journal: &mut Journal, threads: &HashSet<Tid>) -> Result<()> {
        if self.files.len() >= FEW.max(2 * self.after_last_sweep) {
            let maps = threads.iter().flat_map(|&tid| shared_maps(tid, &(0..u64::MAX)).unwrap_or_default());
            let mapped: HashSet<u64> = maps.map(|map| map.inode).collect();
            self.collect_stores(journal, None)?;
            self.files.retain(|inode, _| mapped.contains(inode));
            self.after_last_sweep = self.files.len();
        }
        Ok(())
    }
}

fn shared_maps(tid: Tid, addresses: &Range<u64>) -> Result<Vec<MemoryMap>> {
    // Only the numbers matter, and a path need not be text.
    let text = std::fs::read(tid.proc("maps")).context(UNREADABLE)?;
    let mut maps = MemoryMaps::from_read(String::from_utf8_lossy(&text).as_bytes())?.0;
    maps.retain(|map| {
        map.perms.contains(MMPermissions::SHARED) && map.address.0 < addresses.end && addresses.start < map.address.1
    });
    Ok(maps)
}
