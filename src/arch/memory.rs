//! How a backend reaches a process's memory.

use std::io;

pub trait ProcessMemory {
    /// Reads up to the first address that is not mapped.
    fn read_some(&self, address: u64, most: usize) -> Vec<u8>;

    /// It also reaches code.
    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()>;
}
