//! Reads a stopped process's memory.

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    ops::Range,
    rc::Rc,
};

use anyhow::Result;

use crate::{
    arch::page_size,
    site::overlaps,
    tracer::{Memory, Tid},
};

/// Enough for a walk through a heap of small blocks, in whatever order they are linked.
const CACHED_PAGES: usize = 1 << 14;

/// A stopped process's memory. Unwinding and naming read a word at a time, and a system call for each is too slow.
pub struct Pages {
    memory: Memory,
    cached: RefCell<HashMap<u64, Vec<u8>>>,
    /// Ascending anonymous memory that the program has not touched. A read would make it look resident from then on.
    pub untouched: OnceCell<Vec<Range<u64>>>,
}

impl Pages {
    pub fn open(tid: Tid) -> Result<Rc<Self>> {
        Ok(Rc::new(Self { memory: Memory::open(tid)?, cached: RefCell::default(), untouched: OnceCell::new() }))
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> bool {
        let offset = (address % page_size()) as usize;
        if offset + into.len() > page_size() as usize {
            return self.memory.read(address, into).is_ok();
        }
        let mut cached = self.cached.borrow_mut();
        if cached.len() >= CACHED_PAGES {
            cached.clear();
        }
        let page = cached.entry(address / page_size()).or_insert_with(|| {
            let mut page = vec![0; page_size() as usize];
            let untouched = self.untouched.get().map_or(&[][..], Vec::as_slice);
            if overlaps(address..address.saturating_add(1), untouched).next().is_some() {
                return page;
            }
            self.memory.read(address - offset as u64, &mut page).map_or(vec![], |()| page)
        });
        page.get(offset..offset + into.len()).map(|bytes| into.copy_from_slice(bytes)).is_some()
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
    }

    pub fn forget(&self) {
        self.cached.borrow_mut().clear();
    }
}
