//! The page faults that a fork takes and its original would not: at its first write to a page that both have, and at
//! its first use of a file's page. Left on its clock, they would draw moments toward the code that takes them.

use std::{fs::File, ops::Range, os::unix::fs::FileExt};

use anyhow::{Context, Result};
use libc::{MADV_POPULATE_READ, MADV_POPULATE_WRITE, SYS_madvise, c_int};
use procfs::process::{MMPermissions, MMapPath, Process};

use super::run::Run;
use crate::{arch::page_size, sys::pagemap, tracer::Tid};

const PRESENT: u64 = 1 << 63;
const OF_FILE: u64 = 1 << 61;
const EXCLUSIVE: u64 = 1 << 56;
const PAGES_A_READ: u64 = 1 << 16;
/// Copying so many pages costs about as much as one more call.
const WIDEST_GAP: u64 = 8;

/// Each span with the advice that takes its faults.
pub struct ForkFaults(Vec<(Range<u64>, c_int)>);

impl ForkFaults {
    /// Those that this fork has taken so far. Both are halted, and the original has not run since.
    pub fn taken_by(fork: Tid, original: Tid) -> Result<Self> {
        let open = |tid: Tid| File::open(tid.proc("pagemap")).context("cannot open /proc/PID/pagemap");
        let (of_fork, of_original) = (open(fork)?, open(original)?);
        let mut faults = Self(vec![]);
        for mapping in Process::new(original.0)?.smaps()? {
            let is_resident = mapping.extension.map.get("Rss").is_some_and(|&bytes| bytes > 0);
            if !is_resident || !mapping.perms.contains(MMPermissions::READ) {
                continue;
            }
            let is_of_file = matches!(mapping.pathname, MMapPath::Path(_));
            let is_copied = mapping.perms.contains(MMPermissions::WRITE | MMPermissions::PRIVATE);
            let advice = |entry: u64| match (entry & PRESENT != 0, entry & OF_FILE != 0) {
                (true, true) if is_of_file => Some(MADV_POPULATE_READ),
                (true, false) if is_copied => Some(MADV_POPULATE_WRITE),
                _ => None,
            };
            let whole = mapping.address.0..mapping.address.1;
            for Range { start, end } in pagemap::scan(&of_original, whole.clone()).unwrap_or_else(|_| vec![whole]) {
                for first in (start..end).step_by((PAGES_A_READ * page_size()) as usize) {
                    let pages = ((end - first) / page_size()).min(PAGES_A_READ);
                    let both = entries(&of_original, first, pages)?.zip(entries(&of_fork, first, pages)?);
                    faults.add(
                        first,
                        both.map(|(original, fork)| {
                            let is_taken = advice(fork) == advice(original) && fork & (OF_FILE | EXCLUSIVE) != 0;
                            (advice(original), is_taken)
                        }),
                    );
                }
            }
        }
        Ok(faults)
    }

    /// For each page from `first` on: the advice that fits it, and whether it needs that.
    fn add(&mut self, first: u64, pages: impl Iterator<Item = (Option<c_int>, bool)>) {
        // A span must not grow over a page that the program has yet to touch, which would then be resident.
        let mut may_grow = false;
        for (address, (advice, is_taken)) in (first..).step_by(page_size() as usize).zip(pages) {
            let goes_on = |(span, last): &&mut (Range<u64>, c_int)| {
                may_grow && advice == Some(*last) && address - span.end <= WIDEST_GAP * page_size()
            };
            match (self.0.last_mut().filter(goes_on), advice.filter(|_| is_taken)) {
                (Some((span, _)), Some(_)) => span.end = address + page_size(),
                (Some(_), None) => {}
                (None, advice) => {
                    self.0.extend(advice.map(|advice| (address..address + page_size(), advice)));
                    may_grow = advice.is_some();
                }
            }
        }
    }

    /// For another fork of the same stop.
    pub fn take_ahead(&self, fork: &mut Run) -> Result<()> {
        let remote = fork.tasks.remote(fork.tasks.root())?;
        for (span, advice) in &self.0 {
            remote.call(SYS_madvise, &[span.start, span.end - span.start, *advice as u64])?;
        }
        Ok(())
    }
}

fn entries(pagemap: &File, first: u64, pages: u64) -> Result<impl Iterator<Item = u64>> {
    let mut entries = vec![[0; 8]; pages as usize];
    pagemap.read_exact_at(entries.as_flattened_mut(), first / page_size() * 8)?;
    Ok(entries.into_iter().map(u64::from_ne_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_bridges_only_a_few_pages_of_its_own_kind() {
        let spans = |pages: &str| {
            let mut faults = ForkFaults(vec![]);
            faults.add(
                0,
                pages.chars().map(|page| match page {
                    'w' | 'W' => (Some(MADV_POPULATE_WRITE), page == 'W'),
                    'r' | 'R' => (Some(MADV_POPULATE_READ), page == 'R'),
                    _ => (None, false),
                }),
            );
            Vec::from_iter(faults.0.iter().map(|(span, _)| (span.start / page_size(), span.end / page_size())))
        };
        assert_eq!(spans("wWwwWw"), [(1, 5)]);
        assert_eq!(spans("W.wWrWRR"), [(0, 1), (3, 4), (5, 6), (6, 8)]);
        assert_eq!(spans("WwwwwwwwwwW"), [(0, 1), (10, 11)]);
    }
}
