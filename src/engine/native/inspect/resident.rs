//! The pages that a process has touched.

use std::{fs::File, ops::Range};

use anyhow::{Context, Result, ensure};
use procfs::{FromRead, process::MemoryMaps};

use crate::{
    arch::page_size,
    site::OutOfSight,
    sys::pagemap::{self, PAGES_A_READ},
    tracer::{
        Tid,
        host::{self, Mechanism},
    },
};

/// In an entry of `/proc/PID/pagemap`.
const PRESENT_OR_SWAPPED: u64 = 3 << 62;
/// Reading an entry for each page of a mapping this large takes about a second.
const LARGEST_READ: u64 = 512 << 30;

/// Those in the `mappings`, in their order.
pub fn pages(tid: Tid, mappings: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
    host::offers(&[Mechanism::Pagemap]).map_err(|lack| OutOfSight(lack.with_remedy()))?;
    let file = File::open(tid.proc("pagemap")).context("cannot open /proc/PID/pagemap")?;
    let mut resident = vec![];
    for bytes in mappings {
        resident.extend(pagemap::scan(&file, bytes.clone()).or_else(|_| without_scan(tid, &file, bytes.clone()))?);
    }
    Ok(resident)
}

/// For older kernels.
fn without_scan(tid: Tid, pagemap: &File, mapping: Range<u64>) -> Result<Vec<Range<u64>>> {
    if mapping.end - mapping.start <= LARGEST_READ {
        return by_entries(pagemap, mapping);
    }
    let text = std::fs::read(tid.proc("smaps"))?;
    let maps = MemoryMaps::from_read(String::from_utf8_lossy(&text).as_bytes())?.0;
    let map = maps.iter().find(|map| (map.address.0..map.address.1).contains(&mapping.start));
    let has = |key| map.is_some_and(|map| map.extension.map.get(key) != Some(&0));
    ensure!(
        !has("Rss") && !has("Swap"),
        OutOfSight(format!(
            "the program has reserved {} GiB in one piece, as sanitizers do, and only Linux 6.7 or later tells in \
                 good time which of it is in use; use faultSite = register, or a build without the sanitizer",
            (mapping.end - mapping.start) >> 30
        ))
    );
    Ok(vec![])
}

/// The runs of pages around `bytes` that the program has touched.
fn by_entries(pagemap: &File, bytes: Range<u64>) -> Result<Vec<Range<u64>>> {
    let mut runs: Vec<Range<u64>> = vec![];
    let end = bytes.end.div_ceil(page_size());
    for first in (bytes.start / page_size()..end).step_by(PAGES_A_READ as usize) {
        let entries = pagemap::entries(pagemap, first, (end - first).min(PAGES_A_READ));
        for (entry, page) in entries.context("cannot read /proc/PID/pagemap")?.zip(first..) {
            match runs.last_mut() {
                _ if entry & PRESENT_OR_SWAPPED == 0 => {}
                Some(run) if run.end == page * page_size() => run.end += page_size(),
                _ => runs.push(page * page_size()..(page + 1) * page_size()),
            }
        }
    }
    Ok(runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_of_asking_find_the_pages_that_were_written() {
        // Far enough apart for huge pages to leave gaps.
        const STEP: u64 = 8 << 20;
        let mut memory = memmap2::MmapMut::map_anon(4 * STEP as usize).unwrap();
        memory[STEP as usize] = 1;
        memory[3 * STEP as usize] = 1;
        let start = memory.as_ptr().addr() as u64;
        let file = File::open("/proc/self/pagemap").unwrap();
        let read = by_entries(&file, start..start + 4 * STEP).unwrap();
        let is_found = |step| read.iter().any(|run| run.contains(&(start + step * STEP)));
        assert_eq!([1, 2, 3].map(is_found), [true, false, true]);
        match pagemap::scan(&file, start..start + 4 * STEP) {
            Ok(scanned) => assert_eq!(scanned, read),
            Err(error) => assert_eq!(error.raw_os_error(), Some(libc::ENOTTY)),
        }
    }
}
