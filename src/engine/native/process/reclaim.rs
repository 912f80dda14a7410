//! Gives a leader its pages back once its checkpoint is gone.
//!
//! A fork leaves every page write-protected. Taking those faults on the run's clock would draw later stops toward the
//! code that writes most, so they are taken beforehand.

use std::{fs::File, ops::Range};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use libc::{MADV_POPULATE_WRITE, SYS_madvise};
use nix::errno::Errno;
use procfs::process::{MMPermissions, MemoryMap, Process};

use super::run::Run;
use crate::{
    arch::page_size,
    sys::pagemap::{self, IS_EXCLUSIVE, IS_OF_FILE, IS_PRESENT, PAGES_A_READ},
    tracer::Tid,
};

/// Bytes. Before Linux 6.7 each page of a mapping that is in use must be looked at, used or not.
const MOST_UNUSED_MEMORY: u64 = 16 << 30;

pub fn reclaim_pages(leader: &mut Run) -> Result<()> {
    leader.reap_checkpoint()?;
    let Some(root) = leader.write_protected.take() else { return Ok(()) };
    leader.pin.pin(&leader.tasks);
    let spans = written_pages(root)?;
    let remote = leader.tasks.remote(root)?;
    for Range { start, end } in spans {
        remote.call(SYS_madvise, &[start, end - start, MADV_POPULATE_WRITE as u64]).map_err(|error| {
            let is_unknown = error.downcast_ref() == Some(&Errno::EINVAL);
            error.context(
                if is_unknown { "Linux 5.14 is needed to" } else { "cannot" }.to_owned() + " take page faults ahead",
            )
        })?;
    }
    Ok(())
}

fn is_written_privately(mapping: &MemoryMap) -> bool {
    mapping.perms.contains(MMPermissions::WRITE | MMPermissions::PRIVATE)
}

fn written_pages(tid: Tid) -> Result<Vec<Range<u64>>> {
    let file = File::open(tid.proc("pagemap")).context("cannot open /proc/PID/pagemap")?;
    let process = Process::new(tid.0)?;
    let mut spans = vec![];
    for MemoryMap { address: (start, end), .. } in process.maps()?.into_iter().filter(is_written_privately) {
        match pagemap::scan_written(&file, start..end) {
            Ok(found) => spans.extend(found),
            Err(_) => return without_scan(&process, &file),
        }
    }
    Ok(spans)
}

/// For older kernels.
fn without_scan(process: &Process, pagemap: &File) -> Result<Vec<Range<u64>>> {
    const PRESENT_AND_EXCLUSIVE: u64 = IS_PRESENT | IS_EXCLUSIVE;
    let mut spans: Vec<Range<u64>> = vec![];
    let mut unused = 0;
    for mapping in process.smaps()?.into_iter().filter(is_written_privately) {
        let (start, end) = mapping.address;
        let Some(&written @ 1..) = mapping.extension.map.get("Anonymous") else { continue };
        unused += (end - start).saturating_sub(written);
        ensure!(
            unused <= MOST_UNUSED_MEMORY,
            "it has reserved over {} around the memory that it uses, which only Linux 6.7 or later can skip",
            HumanBytes(MOST_UNUSED_MEMORY)
        );
        for first in (start..end).step_by((PAGES_A_READ * page_size()) as usize) {
            let entries =
                pagemap::entries(pagemap, first / page_size(), ((end - first) / page_size()).min(PAGES_A_READ))?;
            for (address, entry) in (first..).step_by(page_size() as usize).zip(entries) {
                match spans.last_mut() {
                    _ if entry & (PRESENT_AND_EXCLUSIVE | IS_OF_FILE) != PRESENT_AND_EXCLUSIVE => {}
                    Some(span) if span.end == address => span.end += page_size(),
                    _ => spans.push(address..address + page_size()),
                }
            }
        }
    }
    Ok(spans)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_find_the_written_pages_of_a_mapping_that_takes_several_reads() {
        // Far enough apart for huge pages to leave gaps.
        const STEP: usize = 100 << 20;
        let mut memory = memmap2::MmapMut::map_anon(4 * STEP).unwrap();
        memory[STEP] = 1;
        memory[3 * STEP] = 1 + std::hint::black_box(&memory)[2 * STEP];
        let file = File::open("/proc/self/pagemap").unwrap();
        // Another test's fork would share the pages for a moment, so only a look that finds them all is judged.
        let is_found = |spans: &[Range<u64>], step: usize| {
            spans.iter().any(|span| span.contains(&((memory.as_ptr().addr() + step * STEP) as u64)))
        };
        let ways: [&dyn Fn() -> Vec<Range<u64>>; 2] =
            [&|| written_pages(nix::unistd::gettid().into()).unwrap(), &|| {
                without_scan(&Process::myself().unwrap(), &file).unwrap()
            }];
        for way in ways {
            let spans = (0..100).map(|_| way()).find(|spans| is_found(spans, 1) && is_found(spans, 3)).unwrap();
            assert!(!is_found(&spans, 2));
        }
    }
}
