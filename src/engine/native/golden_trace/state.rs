//! One state of a trace.

use std::{fs::File, ops::Range, sync::Arc};

use anyhow::Result;

use super::kernel_view::KernelView;
use crate::{
    arch::{Registers, VectorRegisters, page_size},
    sys::pagemap::{self, IS_OF_FILE, IS_PRESENT, IS_SWAPPED, PAGES_A_READ},
};

/// The unit of comparison, which divides every page size.
pub const PAGE: usize = 4 << 10;

pub type Page = [u8; PAGE];

/// A bit for each byte of a page. Each element is for one aligned word.
pub type Bytes = [u8; PAGE / 8];

/// The live part of a snapshot.
pub struct State {
    /// The share of the run that lies before it.
    pub progress: f64,
    pub registers: Registers,
    pub vectors: VectorRegisters,
    pub live_registers: u128,
    /// By their addresses.
    pub pages: Vec<LivePage>,
    /// Those with live bytes that are as in their files.
    pub file_pages: Vec<u64>,
    pub kernel: KernelView,
}

pub struct LivePage {
    pub address: u64,
    pub content: Arc<Page>,
    pub live: Arc<Bytes>,
}

/// The addresses of those among these pages that are the process's own, and so may differ from their file.
pub fn copied_pages(pagemap: &File, span: Range<u64>) -> Result<Vec<u64>> {
    let mut found = vec![];
    let (first, end) = (span.start / page_size(), span.end.div_ceil(page_size()));
    for first in (first..end).step_by(PAGES_A_READ as usize) {
        for (number, entry) in (first..).zip(pagemap::entries(pagemap, first, (end - first).min(PAGES_A_READ))?) {
            if entry & (IS_PRESENT | IS_SWAPPED) != 0 && entry & IS_OF_FILE == 0 {
                found.extend((number * page_size()..(number + 1) * page_size()).step_by(PAGE));
            }
        }
    }
    Ok(found)
}
