//! What a workspace knows of the processes that use it.

use std::{collections::BTreeMap, fs, path::Path};

use nix::sys::signal::{Signal, kill};
use procfs::process::Process;

use super::{dumpable::Dumpable, turn::Turn};
use crate::tracer::Tid;

#[derive(Clone, Default)]
pub struct Callers {
    /// Those that have made a trapped call, each with the time of its start, since ids are used again.
    threads: BTreeMap<Tid, Option<u64>>,
    pub dumpable: Dumpable,
    pub turn: Turn,
}

impl Callers {
    pub fn for_fork(&self) -> Self {
        Self { threads: BTreeMap::new(), dumpable: self.dumpable.for_fork(), turn: self.turn.for_fork() }
    }

    pub fn note(&mut self, tid: Tid) {
        self.threads.entry(tid).or_insert_with(|| start_of(tid));
    }

    /// Whether one has its working directory in this real folder.
    pub fn work_in(&self, folder: &Path) -> bool {
        self.living().any(|tid| fs::read_link(tid.proc("cwd")).is_ok_and(|directory| directory.starts_with(folder)))
    }

    pub fn kill(&self) {
        for tid in self.living() {
            let _ = kill(tid.pid(), Signal::SIGKILL);
        }
    }

    fn living(&self) -> impl Iterator<Item = Tid> {
        self.threads.iter().filter(|(tid, start)| start.is_some() && start_of(**tid) == **start).map(|(tid, _)| *tid)
    }
}

fn start_of(tid: Tid) -> Option<u64> {
    Some(Process::new(tid.0).ok()?.stat().ok()?.starttime)
}
