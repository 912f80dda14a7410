//! An address that can be found again in another run, even where the host randomises addresses.

use anyhow::Result;
use procfs::process::Process;

use crate::tracer::Tid;

/// The kernel leaves at least twice as much between the stack's top and the other mappings.
const STACK_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Anchored {
    /// Into the [`anchors`].
    anchor: usize,
    offset: u64,
}

impl Anchored {
    pub fn new(tid: Tid, stack_top: Option<u64>, address: u64) -> Result<Self> {
        let anchors @ [executable, heap, mappings, stack] = anchors(tid, stack_top)?;
        let regions = [
            (executable..heap).contains(&address),
            address.abs_diff(heap) < address.abs_diff(mappings),
            address.abs_diff(stack) > STACK_BYTES,
        ];
        let anchor = regions.iter().position(|is_there| *is_there).unwrap_or(regions.len());
        Ok(Self { anchor, offset: address.wrapping_sub(anchors[anchor]) })
    }

    pub fn address_in(self, tid: Tid, stack_top: Option<u64>) -> Result<u64> {
        Ok(anchors(tid, stack_top)?[self.anchor].wrapping_add(self.offset))
    }
}

/// One address in each part of a process that moves as a whole. All are settled by its `exec`.
fn anchors(tid: Tid, stack_top: Option<u64>) -> Result<[u64; 4]> {
    let process = Process::new(tid.0)?;
    let (stat, auxv) = (process.stat()?, process.auxv()?);
    let mapped =
        [libc::AT_BASE, libc::AT_SYSINFO_EHDR].into_iter().filter_map(|key| auxv.get(&key)).find(|it| **it != 0);
    Ok([
        stat.startcode,
        stat.start_brk.unwrap_or(0),
        mapped.copied().unwrap_or(0),
        stack_top.unwrap_or(stat.startstack),
    ])
}
