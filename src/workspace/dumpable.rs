//! `PR_SET_DUMPABLE` would hide a process's paths from us. So it stays dumpable, and is told what it has set.

use std::{collections::BTreeMap, iter, process};

use procfs::process::Process;

use crate::tracer::{Memory, Tid};

/// The random bytes that a process gets at `exec`, and passes to its forks, as it does the setting.
type Image = [u64; 2];

/// A process that has no entry goes by its nearest ancestor's.
#[derive(Clone, Default)]
pub struct Dumpable(BTreeMap<(Image, i32), bool>);

impl Dumpable {
    /// A checkpoint is a child of ours, of a run with one process.
    pub fn for_fork(&self) -> Self {
        Self(self.0.iter().map(|(&(image, _), &value)| ((image, process::id() as i32), value)).collect())
    }

    pub fn is_hidden(&self, tid: Tid) -> bool {
        let parent = |&pid: &i32| Some(Process::new(pid).ok()?.stat().ok()?.ppid);
        let Some((image, pid)) = (!self.0.is_empty()).then(|| identify(tid)).flatten() else { return false };
        iter::successors(Some(pid), parent).find_map(|pid| self.0.get(&(image, pid))) == Some(&false)
    }

    pub fn set(&mut self, tid: Tid, is_dumpable: bool) {
        let was_dumpable = !self.is_hidden(tid);
        let Some((image, pid)) = identify(tid) else { return };
        let threads = Process::new(pid).and_then(|process| process.tasks()).into_iter().flatten().flatten();
        for child in threads.flat_map(|thread| thread.children().unwrap_or_default()) {
            self.0.entry((image, child as i32)).or_insert(was_dumpable);
        }
        self.0.insert((image, pid), is_dumpable);
    }
}

fn identify(tid: Tid) -> Option<(Image, i32)> {
    let thread = Process::new(tid.0).ok()?;
    let image = Memory::open(tid).ok()?.words(*thread.auxv().ok()?.get(&libc::AT_RANDOM)?).ok()?;
    Some((image, thread.status().ok()?.tgid))
}
