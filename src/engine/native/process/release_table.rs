//! The keys that a process's [checks](crate::arch::ReleaseCheck) look for, here and in its memory.

use std::{io, ops::Range, sync::Arc};

use crate::tracer::Memory;

/// It has room for any count that a check could read while the count is written.
pub(super) const TABLE_BYTES: u64 = 16 + (8 << 17);

#[derive(Clone, Default)]
pub(super) struct ReleaseTable {
    /// Ascending, each with the name of its buffer.
    keys: Arc<Vec<(u64, String)>>,
    pub address: Option<u64>,
    version: u64,
}

impl ReleaseTable {
    pub fn add(&mut self, memory: &Memory, key: u64, name: &str) -> io::Result<()> {
        let (Ok(index) | Err(index)) = self.find(key, name);
        Arc::make_mut(&mut self.keys).insert(index, (key, name.to_owned()));
        self.write_from(memory, index)
    }

    pub fn remove(&mut self, memory: &Memory, key: u64, name: &str) -> io::Result<()> {
        let Ok(index) = self.find(key, name) else { return Ok(()) };
        Arc::make_mut(&mut self.keys).remove(index);
        self.write_from(memory, index)
    }

    pub fn names_within(&self, bytes: &Range<u64>) -> Vec<String> {
        let from = &self.keys[self.keys.partition_point(|(key, _)| *key < bytes.start)..];
        from.iter().take_while(|(key, _)| *key < bytes.end).map(|(_, name)| name.clone()).collect()
    }

    fn find(&self, key: u64, name: &str) -> Result<usize, usize> {
        self.keys.binary_search_by(|(other, its)| (*other, its.as_str()).cmp(&(key, name)))
    }

    /// The process's threads may run meanwhile.
    pub fn write_from(&mut self, memory: &Memory, index: usize) -> io::Result<()> {
        let Some(address) = self.address else { return Ok(()) };
        let changed = self.keys[index..].iter().map(|(key, _)| *key).chain([u64::MAX]);
        memory.write(address, &(self.version + 1).to_ne_bytes())?;
        memory.write(address + 16 + 8 * index as u64, Vec::from_iter(changed.map(u64::to_ne_bytes)).as_flattened())?;
        memory.write(address + 8, &(self.keys.len() as u64 + 1).to_ne_bytes())?;
        self.version += 2;
        memory.write(address, &self.version.to_ne_bytes())
    }
}
