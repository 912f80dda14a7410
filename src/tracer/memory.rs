//! A tracee's memory.

use std::{
    ffi::OsString,
    fs::File,
    io,
    os::unix::{ffi::OsStringExt, fs::FileExt},
    path::PathBuf,
};

use super::tid::Tid;
use crate::arch::{ProcessMemory, page_size};

/// Valid until the process calls `exec`. Like a debugger, it also reaches pages that are mapped read-only.
pub struct Memory(File);

impl Memory {
    pub fn open(tid: Tid) -> io::Result<Self> {
        File::options().read(true).write(true).open(tid.proc("mem")).map(Self)
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(bytes, address)
    }

    /// Reads up to the first address that is not mapped.
    pub fn read_some(&self, address: u64, most: usize) -> Vec<u8> {
        let mut bytes = vec![0; most];
        let length = self.0.read_at(&mut bytes, address).unwrap_or(0);
        bytes.truncate(length);
        bytes
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, address)
    }

    pub fn words<const N: usize>(&self, address: u64) -> io::Result<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.read(address, words.as_flattened_mut()).map(|()| words.map(u64::from_ne_bytes))
    }

    /// The C string there. `None` where the kernel too would refuse it as a path.
    pub fn path(&self, address: u64) -> Option<PathBuf> {
        // Reading the next page unasked would make it resident.
        let mut bytes = self.read_some(address, (page_size() - address % page_size()) as usize);
        if !bytes.contains(&0) {
            bytes = self.read_some(address, libc::PATH_MAX as usize);
        }
        bytes.truncate(memchr::memchr(0, &bytes)?);
        Some(OsString::from_vec(bytes).into())
    }
}

impl ProcessMemory for Memory {
    fn read_some(&self, address: u64, most: usize) -> Vec<u8> {
        Memory::read_some(self, address, most)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        Memory::write(self, address, bytes)
    }
}
