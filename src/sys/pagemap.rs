//! Asks `/proc/PID/pagemap` for the pages in use, at no cost for those that are only reserved (Linux 6.7).
//! Any kernel gives the entry of each page.

use std::{
    fs::File,
    io,
    ops::Range,
    os::{fd::AsRawFd, unix::fs::FileExt},
};

/// The bits of an entry.
pub const IS_PRESENT: u64 = 1 << 63;
pub const IS_SWAPPED: u64 = 1 << 62;
pub const IS_OF_FILE: u64 = 1 << 61;
pub const IS_EXCLUSIVE: u64 = 1 << 56;
/// Bounds the memory for one call of [`entries`].
pub const PAGES_A_READ: u64 = 1 << 16;

const PAGEMAP_SCAN: u32 = 0xc060_6610;
const PRESENT_OR_SWAPPED: u64 = 3 << 3;
const FILE_OR_ZEROS: u64 = 1 << 2 | 1 << 5;
const PRESENT: u64 = 1 << 3;
const RUNS_A_CALL: usize = 512;

/// `struct pm_scan_arg`.
#[repr(C)]
#[derive(Default)]
struct Scan {
    size: u64,
    flags: u64,
    start: u64,
    end: u64,
    walk_end: u64,
    vec: u64,
    vec_len: u64,
    max_pages: u64,
    category_inverted: u64,
    category_mask: u64,
    category_anyof_mask: u64,
    return_mask: u64,
}

/// Those of so many pages, from the one with this number on.
pub fn entries(pagemap: &File, first: u64, pages: u64) -> io::Result<impl Iterator<Item = u64> + use<>> {
    let mut entries = vec![[0; 8]; pages as usize];
    pagemap.read_exact_at(entries.as_flattened_mut(), first * 8)?;
    Ok(entries.into_iter().map(u64::from_ne_bytes))
}

/// The runs of whole pages in `bytes` that are present or swapped, ascending.
pub fn scan(pagemap: &File, bytes: Range<u64>) -> io::Result<Vec<Range<u64>>> {
    scan_for(pagemap, bytes, PRESENT_OR_SWAPPED, 0)
}

/// Those that are present and have been written: neither a file's own nor the shared page of zeros.
pub fn scan_written(pagemap: &File, bytes: Range<u64>) -> io::Result<Vec<Range<u64>>> {
    scan_for(pagemap, bytes, PRESENT, FILE_OR_ZEROS)
}

fn scan_for(pagemap: &File, mut bytes: Range<u64>, any_of: u64, none_of: u64) -> io::Result<Vec<Range<u64>>> {
    let mut runs = vec![];
    while !bytes.is_empty() {
        // Each is a start, an end and the categories.
        let mut found = [[0_u64; 3]; RUNS_A_CALL];
        let mut scan = Scan {
            size: size_of::<Scan>() as u64,
            start: bytes.start,
            end: bytes.end,
            vec: found.as_mut_ptr().expose_provenance() as u64,
            vec_len: RUNS_A_CALL as u64,
            category_inverted: none_of,
            category_mask: none_of,
            category_anyof_mask: any_of,
            return_mask: any_of,
            ..Scan::default()
        };
        // SAFETY: the kernel writes to `scan`, and to at most `vec_len` entries of `found`. Both outlive the call.
        let count = unsafe { libc::ioctl(pagemap.as_raw_fd(), PAGEMAP_SCAN as _, &raw mut scan) };
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
        runs.extend(found[..count].iter().map(|&[start, end, _]| start..end));
        bytes.start = if count < RUNS_A_CALL { bytes.end } else { found[count - 1][1] };
    }
    Ok(runs)
}
