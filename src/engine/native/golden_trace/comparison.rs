//! Whether a run that is stopped at a landmark is in one of the trace's states. Most are not, so the cheapest
//! differences are looked for first.

use std::{collections::HashMap, fs::File};

use anyhow::Result;
use procfs::process::Process;

use super::{
    GoldenTrace,
    identity::Identity,
    kernel_view::{self, Files, KernelView},
    state::{LivePage, PAGE, State, copied_pages},
};
use crate::{
    engine::native::process::Run,
    tracer::{Memory, Tid},
};

const PAGES_A_READ: usize = 32;
const MOST_SUSPECTS: usize = 8;

pub struct Comparison<'a> {
    trace: &'a GoldenTrace,
    memory: Memory,
    identity: Identity,
    /// Before the fault. One that is closed by the landmark could have been written unseen.
    files: Files,
    /// The pages that have differed most lately.
    suspects: Vec<u64>,
}

impl<'a> Comparison<'a> {
    /// For a run without a fault so far.
    pub fn begin(trace: &'a GoldenTrace, run: &Run, tid: Tid) -> Result<Self> {
        let memory = Memory::open(tid)?;
        let identity = Identity::read(trace.identity.homes, &memory);
        Ok(Self { trace, memory, identity, files: kernel_view::files(run, tid)?, suspects: vec![] })
    }

    pub fn suspect(&mut self, address: u64) {
        let page = address / PAGE as u64 * PAGE as u64;
        self.suspects.retain(|other| *other != page);
        self.suspects.insert(0, page);
        self.suspects.truncate(MOST_SUSPECTS);
    }

    /// With a state that the traced run had after at least this share of its length. Whatever cannot be read counts as different.
    pub fn matches(&mut self, run: &Run, tid: Tid, earliest: f64) -> bool {
        let Ok(registers) = tid.registers() else { return false };
        let mut pages = HashMap::new();
        self.suspect(registers.sp());
        for state in self.trace.states.iter().filter(|state| state.progress >= earliest) {
            if registers.differing_parts(&state.registers).is_none_or(|parts| parts & state.live_registers != 0) {
                continue;
            }
            let differs = |address: &u64| {
                let Ok(index) = state.pages.binary_search_by_key(address, |page| page.address) else { return false };
                !self.is_alike(
                    pages.entry(*address).or_insert_with(|| self.memory.read_some(*address, PAGE)),
                    &state.pages[index],
                )
            };
            if state.kernel.files != self.files || self.suspects.iter().any(differs) {
                continue;
            }
            match self.differing_page(state) {
                Some(address) => self.suspect(address),
                None if is_otherwise_alike(run, tid, state).unwrap_or(false) => return true,
                None => {}
            }
        }
        false
    }

    fn differing_page(&self, state: &State) -> Option<u64> {
        let neighbours = state.pages.chunk_by(|a, b| a.address + PAGE as u64 == b.address);
        neighbours.flat_map(|pages| pages.chunks(PAGES_A_READ)).find_map(|pages| {
            let ours = self.memory.read_some(pages[0].address, pages.len() * PAGE);
            let mut ours = ours.chunks(PAGE).chain(std::iter::repeat(&[][..]));
            pages.iter().find(|theirs| !self.is_alike(ours.next().unwrap_or_default(), theirs)).map(|page| page.address)
        })
    }

    fn is_alike(&self, ours: &[u8], theirs: &LivePage) -> bool {
        if ours.len() != PAGE || *ours == *theirs.content {
            return ours.len() == PAGE;
        }
        let words = ours.as_chunks::<8>().0.iter().zip(theirs.content.as_chunks::<8>().0);
        let live = (theirs.address..).step_by(8).zip(theirs.live.iter());
        words.zip(live).filter(|((a, b), (_, live))| **live != 0 && a != b).all(|((a, b), (address, live))| {
            let (a, b) = (u64::from_le_bytes(*a), u64::from_le_bytes(*b));
            let is_dead =
                |difference: u64| (0..8).all(|byte| live >> byte & 1 == 0 || difference >> (8 * byte) & 0xff == 0);
            is_dead(a ^ b) || is_dead(self.identity.difference(a, &self.trace.identity, b, address))
        })
    }
}

fn is_otherwise_alike(run: &Run, tid: Tid, state: &State) -> Result<bool> {
    if tid.vector_registers()?.differing_parts(&state.vectors).is_none_or(|parts| parts & state.live_registers != 0) {
        return Ok(false);
    }
    let pagemap = File::open(tid.proc("pagemap"))?;
    for pages in state.file_pages.chunk_by(|a, b| b - a <= (PAGES_A_READ * PAGE) as u64) {
        let copied = copied_pages(&pagemap, pages[0]..pages[pages.len() - 1] + PAGE as u64)?;
        if copied.iter().any(|address| pages.binary_search(address).is_ok()) {
            return Ok(false);
        }
    }
    Ok(KernelView::of(run, tid, &Process::new(tid.0)?.maps()?.0)? == state.kernel)
}
