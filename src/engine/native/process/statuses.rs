//! The exit statuses that `successExitCode` looks at, beside that of the run as a whole.

use std::collections::BTreeSet;

use nix::unistd::Pid;

use super::ancestry::Lineage;

/// Those of every process in a golden run, and else those of the processes that took a fault.
#[derive(Clone, Default)]
pub struct Statuses {
    faulty_processes: BTreeSet<Pid>,
    exits: BTreeSet<(Lineage, i32)>,
}

impl Statuses {
    pub(super) fn note_fault(&mut self, process: Pid) {
        self.faulty_processes.insert(process);
    }

    pub(super) fn note_exit(&mut self, process: Pid, lineage: &Lineage, status: i32, is_golden: bool) {
        if self.faulty_processes.remove(&process) || is_golden {
            self.exits.insert((lineage.clone(), status));
        }
    }

    pub fn absorb(&mut self, other: &mut Self) {
        self.exits.append(&mut other.exits);
    }

    /// Those that the same process does not have in `usual`.
    pub fn beyond(&self, usual: &Self) -> Vec<i32> {
        self.exits.difference(&usual.exits).map(|(_, status)| *status).collect()
    }
}
