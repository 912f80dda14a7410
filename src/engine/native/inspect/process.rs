//! What has been read of a stopped process.

use std::{cell::OnceCell, ops::Range, rc::Rc};

use anyhow::Result;
use procfs::{
    FromRead,
    process::{MMPermissions, MemoryMap, MemoryMaps},
};

use super::{pages::Pages, resident};
use crate::{
    dwarf::{self, AddressSpace},
    site::{complement, overlaps},
    tracer::Tid,
};

pub struct Process {
    /// Any of its threads: the first may have ended.
    pub tid: Tid,
    pub space: AddressSpace,
    pub pages: Rc<Pages>,
    maps: OnceCell<Vec<MemoryMap>>,
    resident: OnceCell<Vec<Range<u64>>>,
    /// Each with the number of its thread.
    pub suspended: OnceCell<Vec<(u32, dwarf::Walk)>>,
    pub globals: OnceCell<Vec<(Range<u64>, dwarf::Variable)>>,
}

impl Process {
    pub fn open(tid: Tid) -> Result<Self> {
        Ok(Self {
            tid,
            space: AddressSpace::of_process(tid.0, false)?,
            pages: Pages::open(tid)?,
            maps: OnceCell::new(),
            resident: OnceCell::new(),
            suspended: OnceCell::new(),
            globals: OnceCell::new(),
        })
    }

    pub fn id(&self) -> u32 {
        self.tid.0 as u32
    }

    pub fn program(&self) -> Option<String> {
        let path = std::fs::read_link(self.tid.proc("exe")).ok()?;
        let name = path.file_name()?.to_string_lossy();
        Some(name.strip_suffix(" (deleted)").filter(|_| !path.exists()).unwrap_or(&name).to_owned())
    }

    pub fn maps(&self) -> Result<&[MemoryMap]> {
        if let Some(maps) = self.maps.get() {
            return Ok(maps);
        }
        // A mapped file's name need not be UTF-8.
        let text = std::fs::read(self.tid.proc("maps"))?;
        let maps = MemoryMaps::from_read(String::from_utf8_lossy(&text).as_bytes())?.0;
        Ok(self.maps.get_or_init(|| maps))
    }

    /// Its private, writable memory, ascending.
    pub fn writable(&self) -> Result<Vec<Range<u64>>> {
        let data = self.maps()?.iter().filter(|map| map.perms.contains(MMPermissions::WRITE | MMPermissions::PRIVATE));
        Ok(data.map(|map| map.address.0..map.address.1).collect())
    }

    /// The part of that which it has touched.
    pub fn resident(&self) -> Result<&[Range<u64>]> {
        if let Some(resident) = self.resident.get() {
            return Ok(resident);
        }
        let maps = self.maps()?;
        let writable = self.writable()?;
        let resident = resident::pages(self.tid, &writable)?;
        self.pages.untouched.get_or_init(|| {
            let absent = complement(resident.clone());
            let is_anonymous = |bytes: &&Range<u64>| mapping_at(maps, bytes.start).is_some_and(|map| map.inode == 0);
            writable.iter().filter(is_anonymous).flat_map(|bytes| overlaps(bytes.clone(), &absent)).collect()
        });
        Ok(self.resident.get_or_init(|| resident))
    }
}

pub fn mapping_at(maps: &[MemoryMap], address: u64) -> Option<&MemoryMap> {
    maps.get(maps.partition_point(|map| map.address.1 <= address)).filter(|map| map.address.0 <= address)
}
