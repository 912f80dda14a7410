//! The machine code of a stopped process.

use std::ops::Range;

use super::mappings::Mappings;
use crate::arch::target::{Code, InstructionSet, Thread};

/// How many of the possible entry points before an instruction are tried.
const NEAREST_ENTRIES: usize = 8;

#[derive(Clone, Copy)]
pub struct ProcessCode<'a> {
    pub mappings: &'a Mappings,
    pub thread: &'a dyn Thread,
    pub instructions: &'static dyn InstructionSet,
}

impl<'a> ProcessCode<'a> {
    /// `None` if carolfi cannot read it.
    pub fn new(mappings: &'a Mappings, thread: &'a dyn Thread) -> Option<Self> {
        Some(Self { mappings, thread, instructions: mappings.instructions? })
    }
}

impl Code for ProcessCode<'_> {
    fn thread(&self) -> &dyn Thread {
        self.thread
    }

    fn is_code(&self, address: u64) -> bool {
        self.mappings.is_code(address)
    }

    /// From the file if there is one, since that holds no breakpoints.
    fn bytes(&self, addresses: Range<u64>) -> Option<Vec<u8>> {
        let in_file = self
            .mappings
            .image_at(addresses.start)
            .and_then(|image| image.module.file.code(image.in_file(addresses.start)..image.in_file(addresses.end)));
        in_file.map(<[u8]>::to_vec).or_else(|| {
            let mut bytes = vec![0; addresses.end.checked_sub(addresses.start)? as usize];
            self.thread.read_memory(addresses.start, &mut bytes).then_some(bytes)
        })
    }

    fn symbol_range(&self, address: u64) -> Option<Range<u64>> {
        let image = self.mappings.image_at(address)?;
        let code = image.module.file.symbols.functions().range_at(image.in_file(address))?;
        Some(code.start.wrapping_add(image.bias)..code.end.wrapping_add(image.bias))
    }

    fn entries_before(&self, address: u64) -> Vec<u64> {
        if let Some(code) = self.symbol_range(address) {
            return vec![code.start];
        }
        let Some(image) = self.mappings.image_at(address) else { return Vec::new() };
        let all = image.module.file.possible_entries();
        let before = &all[..all.partition_point(|&entry| entry <= image.in_file(address))];
        before.iter().rev().take(NEAREST_ENTRIES).map(|entry| entry.wrapping_add(image.bias)).collect()
    }

    fn past_entry_point(&self, address: u64) -> Option<u64> {
        let image = self.mappings.image_at(address)?;
        image.in_file(address).checked_sub(image.module.file.entry_point()?)
    }
}
