//! The page faults that a fork takes and its original would not: at its first write to a page that both have, and at
//! its first use of a file's page. Left on its clock, they would draw moments toward the code that takes them.
//! Taken one by one beside other threads, each would also interrupt those threads' cores.

use std::{fs::File, ops::Range};

use anyhow::{Context, Result};
use libc::{MADV_POPULATE_READ, MADV_POPULATE_WRITE, SYS_madvise, c_int};
use procfs::process::{MMPermissions, MMapPath, Process};

use super::{core_pin::CorePin, run::Run};
use crate::{
    arch::page_size,
    sys::pagemap::{self, IS_EXCLUSIVE, IS_OF_FILE, IS_PRESENT, PAGES_A_READ, entries},
    tracer::Tid,
};

/// Copying so many pages costs about as much as one more call.
const WIDEST_GAP: u64 = 16;

/// Each span with the advice that takes its faults.
#[derive(Default)]
pub struct ForkFaults(Vec<(Range<u64>, c_int)>);

/// The resident pages of a halted process, and which of them its fork has been seen to fault on.
pub struct TouchedPages(Vec<(u64, Vec<Page>)>);

/// The advice that fits it, and whether it needs that.
type Page = (Option<c_int>, bool);

impl TouchedPages {
    pub fn of(original: Tid) -> Result<Self> {
        let pagemap = open(original)?;
        let mut stretches = vec![];
        for mapping in Process::new(original.0)?.smaps()? {
            let is_resident = mapping.extension.map.get("Rss").is_some_and(|&bytes| bytes > 0);
            if !is_resident || !mapping.perms.contains(MMPermissions::READ) {
                continue;
            }
            let is_of_file = matches!(mapping.pathname, MMapPath::Path(_));
            let is_copied = mapping.perms.contains(MMPermissions::WRITE | MMPermissions::PRIVATE);
            let fits = |advice: &c_int| if *advice == MADV_POPULATE_READ { is_of_file } else { is_copied };
            let whole = mapping.address.0..mapping.address.1;
            for Range { start, end } in pagemap::scan(&pagemap, whole.clone()).unwrap_or_else(|_| vec![whole]) {
                for first in (start..end).step_by((PAGES_A_READ * page_size()) as usize) {
                    let entries =
                        entries(&pagemap, first / page_size(), ((end - first) / page_size()).min(PAGES_A_READ))?;
                    stretches.push((first, entries.map(|entry| (advice(entry).filter(fits), false)).collect()));
                }
            }
        }
        Ok(Self(stretches))
    }

    /// At the pages of the fork that lie within these addresses. The original has not run since.
    pub fn look_at(&mut self, fork: Tid, within: Range<u64>) -> Result<()> {
        let pagemap = open(fork)?;
        for (first, pages) in &mut self.0 {
            let index = |address: u64| (address.saturating_sub(*first) / page_size()).min(pages.len() as u64);
            let (from, to) = (index(within.start), index(within.end.saturating_add(page_size() - 1)));
            let entries = entries(&pagemap, *first / page_size() + from, to.saturating_sub(from))?;
            for (entry, (fitting, is_taken)) in entries.zip(&mut pages[from as usize..]) {
                *is_taken |= advice(entry) == *fitting && entry & (IS_OF_FILE | IS_EXCLUSIVE) != 0;
            }
        }
        Ok(())
    }

    pub fn into_faults(self) -> ForkFaults {
        let mut faults = ForkFaults::default();
        self.0.into_iter().for_each(|(first, pages)| faults.add(first, pages.into_iter()));
        faults
    }
}

impl ForkFaults {
    fn add(&mut self, first: u64, pages: impl Iterator<Item = Page>) {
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
        let mut pin = CorePin::for_calls(fork.tasks.root());
        let remote = fork.tasks.remote(fork.tasks.root())?;
        for (span, advice) in &self.0 {
            remote.call(SYS_madvise, &[span.start, span.end - span.start, *advice as u64])?;
        }
        drop(remote);
        pin.unpin(&fork.tasks);
        Ok(())
    }
}

fn open(tid: Tid) -> Result<File> {
    File::open(tid.proc("pagemap")).context("cannot open /proc/PID/pagemap")
}

fn advice(entry: u64) -> Option<c_int> {
    (entry & IS_PRESENT != 0).then_some(if entry & IS_OF_FILE != 0 { MADV_POPULATE_READ } else { MADV_POPULATE_WRITE })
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
        assert_eq!(spans(&format!("W{}W", "w".repeat(17))), [(0, 1), (18, 19)]);
    }
}
