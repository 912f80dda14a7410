//! What a run has shown of itself so far.

use std::collections::BTreeSet;

use super::hazard::Hazard;
use crate::dwarf::Loaded;

#[derive(Clone, Default)]
pub struct Observed {
    /// The first that may have left state behind which no look at the run shows. It ends a checkpoint.
    pub hazard: Option<Hazard>,
    pub unlisted_calls: u32,
    /// Those of them that may expose memory, and the first such in a process other than a launcher.
    pub exposing_calls: u32,
    pub exposure: Option<Hazard>,
    /// One such may have been about another process, as `perf_event_open` is.
    pub may_expose_others: bool,
    /// Those in which a signal's handler has run, which can see the registers of the code that it interrupts.
    pub handling_programs: BTreeSet<String>,
    pub has_had_children: bool,
    /// In a run with fast clocks.
    pub clock_readings: u64,
    /// In a golden run: its executables and libraries.
    pub modules: Vec<Loaded>,
    /// In a golden run: all that it passed to `write`, also for files that it removed again.
    pub written_bytes: u64,
    /// At one time, without the launchers that wait for a child.
    pub most_threads: usize,
    pub peak_memory_bytes: u64,
    /// In a checkpoint: those since its fork, as of the last exit of a thread.
    pub page_faults: Option<u64>,
    /// The calls that waited for us.
    pub trapped_calls: u64,
    /// Those of them that named a file, or left something else in the kernel. A checkpoint counts on from its leader's.
    pub lasting_calls: u64,
    /// Those that were the program's own.
    pub signals: u64,
    pub execs: u32,
    /// Its spawns, loads of code and signals. After one, a debug register may miss a hit or count it otherwise.
    pub changes_of_context: u64,
    /// It has started a process that is hidden from tracers, as LeakSanitizer does.
    pub traces_itself: bool,
}

impl Observed {
    pub(super) fn note_hazard(&mut self, hazard: Hazard) {
        self.hazard.get_or_insert(hazard);
    }

    pub(super) fn note_module(&mut self, loaded: Loaded) {
        if !self.modules.iter().any(|known| known.path == loaded.path) {
            self.modules.push(loaded);
        }
    }
}
