//! What a run has shown of itself so far.

use super::guard::Hazard;
use crate::dwarf::Loaded;

#[derive(Clone, Default)]
pub struct Observed {
    /// The first thing that it did which a checkpoint could not repeat, or a watchpoint not see.
    pub hazard: Option<Hazard>,
    /// In a golden run: its executables and libraries.
    pub modules: Vec<Loaded>,
    /// In a golden run: all that it passed to `write`, also for files that it removed again.
    pub written_bytes: u64,
    pub most_threads: usize,
    pub peak_memory_bytes: u64,
    pub getpid_calls: u32,
    /// The calls that waited for us, apart from those to `getpid`, which only golden runs trap.
    pub trapped_calls: u64,
    pub execs: u32,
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
