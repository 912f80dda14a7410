//! Spreads the tracers that pin themselves over the cores. The scheduler can take seconds to part two that have met.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use nix::{
    sched::{CpuSet, sched_getaffinity, sched_getcpu},
    unistd::Pid,
};

/// For each core, the tracers that chose it last.
static TRACERS: [AtomicU32; CpuSet::count()] = [const { AtomicU32::new(0) }; CpuSet::count()];

thread_local!(static CHOICE: Cell<Option<Choice>> = const { Cell::new(None) });

struct Choice(&'static AtomicU32);

impl Drop for Choice {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// The core that this thread is on, unless another that it may use has fewer tracers.
pub(super) fn choose() -> Option<usize> {
    CHOICE.take();
    let mut core = sched_getcpu().ok()?;
    if TRACERS.get(core)?.load(Relaxed) > 0 {
        let own = sched_getaffinity(Pid::from_raw(0)).ok()?;
        let allowed = (0..CpuSet::count()).filter(|&other| own.is_set(other) == Ok(true));
        core = allowed.min_by_key(|&other| (TRACERS[other].load(Relaxed), other.abs_diff(core)))?;
    }
    TRACERS[core].fetch_add(1, Relaxed);
    CHOICE.set(Some(Choice(&TRACERS[core])));
    Some(core)
}
