//! Holds a lone thread and its tracer on one core, where its timer fires and they hand over several times as fast.
//!
//! Asking for its affinity, or spawning, unpins it.

use std::fs;

use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::Pid,
};

use super::{tasks::Tasks, tracer_cores};
use crate::{engine::clock, tracer::Tid};

const THIS_THREAD: Pid = Pid::from_raw(0);

#[derive(Default)]
pub struct CorePin(Option<Pinned>);

struct Pinned {
    tracee: Tid,
    tracee_cores: CpuSet,
    own_cores: CpuSet,
    follows_tracer: bool,
}

impl CorePin {
    pub fn pin(&mut self, tasks: &Tasks) {
        self.pin_to(tasks, |tid| Some(clock::state(tid.pid())?.1));
    }

    /// For a thread that hardly runs by itself, so that its own core is no guide.
    pub fn pin_to_tracer(&mut self, tasks: &Tasks) {
        let core = |tid| if has_file_of_proc(tid) { None } else { tracer_cores::choose() };
        self.pin_to(tasks, core);
        self.0.iter_mut().for_each(|pinned| pinned.follows_tracer = true);
    }

    /// For many calls that a thread of a halted run makes for us. It must end before the run goes on.
    pub fn for_calls(tid: Tid) -> Self {
        Self(tracer_cores::choose().and_then(|core| Pinned::new(tid, core)))
    }

    /// Such a pin lasts, so it ends before the program opens a file, which may be its status in `/proc`.
    pub fn unpin_from_tracer(&mut self, tasks: &Tasks) {
        if self.0.as_ref().is_some_and(|pinned| pinned.follows_tracer) {
            self.unpin(tasks);
        }
    }

    fn pin_to(&mut self, tasks: &Tasks, core: impl Fn(Tid) -> Option<usize>) {
        if self.0.is_none() && tasks.working().count() == 1 {
            self.0 = tasks.working().next().and_then(|(tid, _)| Pinned::new(tid, core(tid)?));
        }
    }

    /// Leaves it to a child, which has inherited it.
    pub fn pass_on(&mut self, parent: Tid, child: Tid) -> Self {
        let mut pinned = self.0.take_if(|pinned| pinned.tracee == parent);
        if let Some(pinned) = &mut pinned {
            let _ = sched_setaffinity(parent.pid(), &pinned.tracee_cores);
            pinned.tracee = child;
        }
        Self(pinned)
    }

    pub fn unpin(&mut self, tasks: &Tasks) {
        if let Some(pinned) = self.0.take().filter(|pinned| tasks.get(pinned.tracee).is_some()) {
            let _ = sched_setaffinity(pinned.tracee.pid(), &pinned.tracee_cores);
        }
    }

    /// A child inherits its parent's pin.
    pub fn unpin_with_child(&mut self, tasks: &Tasks, parent: Tid, child: Tid) {
        if let Some(pinned) = self.0.as_ref().filter(|pinned| pinned.tracee == parent) {
            let _ = sched_setaffinity(child.pid(), &pinned.tracee_cores);
        }
        self.unpin(tasks);
    }
}

/// It may be its status, which would show the pin.
fn has_file_of_proc(tid: Tid) -> bool {
    let mut descriptors = fs::read_dir(tid.proc("fd")).into_iter().flatten().flatten();
    descriptors.any(|descriptor| fs::read_link(descriptor.path()).is_ok_and(|file| file.starts_with("/proc")))
}

impl Pinned {
    fn new(tracee: Tid, number: usize) -> Option<Self> {
        let tracee_cores = sched_getaffinity(tracee.pid()).ok()?;
        tracee_cores.is_set(number).ok().filter(|is_allowed| *is_allowed)?;
        let own_cores = sched_getaffinity(THIS_THREAD).ok()?;
        let mut core = CpuSet::new();
        core.set(number).ok()?;
        sched_setaffinity(tracee.pid(), &core).ok()?;
        let _ = sched_setaffinity(THIS_THREAD, &core);
        Some(Self { tracee, tracee_cores, own_cores, follows_tracer: false })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _ = sched_setaffinity(THIS_THREAD, &self.own_cores);
    }
}
