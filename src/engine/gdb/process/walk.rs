//! Where a run is in a sweep's code, and where it may come back into that.

use std::{collections::BTreeSet, sync::Arc};

use super::thread::Thread;
use crate::engine::gdb::{
    entries::Swept,
    places::{InFile, LoadedModule},
};

#[derive(Default)]
pub struct Walk {
    /// The files that have swept code. `None` until the run looks for its first hit.
    pub files: Option<Vec<(LoadedModule, Arc<Swept>)>>,
    /// Those of the calls that the swept code has open, the latest last.
    pub returns: Vec<u64>,
    /// The thread that runs the swept code.
    pub thread: Option<Thread>,
    /// The address of the hit that the run is stopped at.
    pub hit: Option<u64>,
    /// It has got there by a step.
    pub was_stepped: bool,
    pub has_fault: bool,
}

impl Walk {
    /// `None` outside the swept code.
    pub fn in_file(&self, address: u64) -> Option<InFile> {
        self.files.iter().flatten().find_map(|(file, swept)| {
            let address = address.wrapping_sub(file.bias);
            swept.covers(address).then_some(InFile { module: file.module, address })
        })
    }

    pub fn expect_return(&mut self, address: u64) {
        self.returns.extend(self.in_file(address).map(|_| address));
    }

    pub fn note_arrival(&mut self, address: u64) {
        if let Some(latest) = self.returns.iter().rposition(|&open| open == address) {
            self.returns.remove(latest);
        }
    }

    /// The addresses that need a breakpoint while the program runs other code.
    pub fn entries(&self) -> BTreeSet<u64> {
        let files = self.files.iter().flatten();
        let fixed = files.flat_map(|(file, swept)| swept.entries.iter().map(|entry| entry.wrapping_add(file.bias)));
        fixed.chain(self.returns.iter().copied()).collect()
    }
}
