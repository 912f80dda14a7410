//! Files mapped into memory.

use std::{fs::File, io, path::Path};

pub use memmap2::Mmap;

/// Maps a whole file for reading, so that only the pages in use cost memory.
pub fn map_file(path: &Path) -> io::Result<Mmap> {
    // SAFETY: sound while nobody rewrites the file in place. These are programs and libraries, which the kernel
    // maps in the same way, and which linkers replace rather than rewrite.
    unsafe { Mmap::map(&File::open(path)?) }
}

/// The same for a file in a folder of our own, which the caller reads only while it is unchanged.
pub fn map_unchanging(file: &File) -> io::Result<Mmap> {
    // SAFETY: as above; the caller takes a copy before it lets anything write to the file.
    unsafe { Mmap::map(file) }
}
