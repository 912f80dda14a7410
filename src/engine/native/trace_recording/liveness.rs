//! Works back from a run's end to what it reads of each state. A byte is live if its next access is a read.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    memory_image::{Content, MemoryImage},
    shadow::PageAccesses,
};
use crate::{
    arch::{Copies, RegisterUse, Registers, Translator, VectorRegisters},
    engine::native::golden_trace::{Bytes, KernelView, LivePage, State},
};

pub struct Snapshot {
    /// The share of the run that lies before it.
    pub progress: f64,
    pub registers: Registers,
    pub vectors: VectorRegisters,
    pub memory: MemoryImage,
    pub kernel: KernelView,
}

/// From one snapshot to the next, or to the end.
pub struct Stretch {
    pub start: Snapshot,
    pub registers: RegisterUse,
    pub copies: Copies,
    pub pages: Vec<PageAccesses>,
}

/// In the order of the stretches, of which the last ends with the run.
pub fn states(stretches: Vec<Stretch>, labels: u8) -> Vec<State> {
    let mut live = BTreeMap::new();
    let mut live_registers = 0;
    let mut states = vec![];
    for Stretch { start, registers, copies, pages } in stretches.into_iter().rev() {
        let after = live_registers;
        live_registers = registers.read | after & !registers.written;
        let used = pages.iter().fold(copies.used, |all, page| all | page.used_labels | live_copies(&live, page));
        for (label, parts) in Translator::labelled_registers().filter(|(label, _)| labels & label != 0) {
            let kept = if copies.in_place & label != 0 { after & parts } else { 0 };
            live_registers = live_registers & !parts | if used & label != 0 { parts } else { kept };
        }
        pages.into_iter().for_each(|accesses| step_back(&mut live, accesses));
        let Snapshot { progress, registers, vectors, memory, kernel } = start;
        let mut state =
            State { progress, registers, vectors, live_registers, pages: vec![], file_pages: vec![], kernel };
        for (&in_shadow, bytes) in &live {
            match memory.find(in_shadow) {
                Some((address, Content::Known(content))) => {
                    state.pages.push(LivePage { address, content, live: Arc::clone(bytes) })
                }
                Some((address, Content::OfFile)) => state.file_pages.push(address),
                // It is mapped later, with what the kernel puts there.
                None => {}
            }
        }
        state.pages.sort_by_key(|page| page.address);
        state.file_pages.sort();
        states.push(state);
    }
    states.reverse();
    states
}

/// The labels of the copies that a stretch leaves in live bytes.
fn live_copies(live: &BTreeMap<u64, Arc<Bytes>>, page: &PageAccesses) -> u8 {
    let Some(bytes) = live.get(&page.address) else { return 0 };
    page.copies
        .iter()
        .filter(|(offset, _)| bytes[offset / 8] >> (offset % 8) & 1 == 1)
        .fold(0, |all, (_, label)| all | label)
}

fn step_back(live: &mut BTreeMap<u64, Arc<Bytes>>, PageAccesses { address, touched, read_first, .. }: PageAccesses) {
    let before = match live.remove(&address) {
        None => read_first,
        Some(after) => {
            let before: Bytes = std::array::from_fn(|word| read_first[word] | after[word] & !touched[word]);
            [after, read_first].into_iter().find(|known| **known == before).unwrap_or_else(|| before.into())
        }
    };
    if before.iter().any(|word| *word != 0) {
        live.insert(address, before);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_ends_the_life_of_its_own_bytes_alone() {
        let word = |bits: u8| Arc::new(std::array::from_fn(|index| if index == 3 { bits } else { 0 }));
        let mut live = BTreeMap::new();
        let mut back = |touched, read_first| {
            let (touched, read_first) = (word(touched), word(read_first));
            step_back(&mut live, PageAccesses { address: 0, touched, read_first, copies: vec![], used_labels: 0 });
            live.get(&0).map(|bytes| bytes[3])
        };
        assert_eq!(back(0xff, 0xfe), Some(0xfe));
        assert_eq!(back(0x0f, 0x02), Some(0xf2));
        assert_eq!(back(0x00, 0x00), Some(0xf2));
        assert_eq!(back(0xff, 0x00), None);
    }
}
