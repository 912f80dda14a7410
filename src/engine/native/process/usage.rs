//! Measures a run's memory and files, and holds them to its limits.

use std::time::{Duration, Instant};

use procfs::process::Process;

use super::{observed::Observed, tasks::Tasks};
use crate::{
    engine::limits::{Limits, resident_bytes},
    outcome::Ending,
    tracer::Tid,
    workspace::Workspace,
};

const MEMORY_CHECKED_EVERY: Duration = Duration::from_millis(10);
const FILES_CHECKED_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Usage {
    /// `None` in a golden run.
    pub limits: Option<Limits>,
    memory_checked: Instant,
    files_checked: Instant,
}

impl Usage {
    pub fn new(limits: Option<Limits>) -> Self {
        Self { limits, memory_checked: Instant::now(), files_checked: Instant::now() }
    }

    pub fn check(&mut self, tasks: &Tasks, workspace: &Workspace, observed: &mut Observed) -> Option<Ending> {
        if is_due(&mut self.memory_checked, MEMORY_CHECKED_EVERY) {
            let resident = tasks.processes().into_iter().map(resident_bytes).sum();
            observed.peak_memory_bytes = observed.peak_memory_bytes.max(resident);
        }
        if workspace.is_restart_due() {
            return Some(Ending::Broken("it has to be made again".into()));
        }
        let limits = self.limits?;
        // The kernel bounds each file, but not how many there are.
        if is_due(&mut self.files_checked, FILES_CHECKED_EVERY) && workspace.bytes() > limits.written_bytes {
            return Some(limits.wrote_too_much());
        }
        limits.check_memory(observed.peak_memory_bytes)
    }

    /// On a thread's way out: the last chance to read its process's figures.
    pub fn on_exit(&self, tid: Tid, observed: &mut Observed) {
        if self.limits.is_none()
            && let Ok(process) = Process::new(tid.0)
        {
            let peak = process.status().ok().and_then(|status| status.vmhwm);
            observed.peak_memory_bytes = observed.peak_memory_bytes.max(peak.unwrap_or(0) << 10);
            observed.written_bytes = observed.written_bytes.max(process.io().map_or(0, |io| io.wchar));
        }
    }
}

/// Of the thread's whole process.
pub(super) fn page_faults(tid: Tid) -> Option<u64> {
    Process::new(tid.0).and_then(|process| process.stat()).ok().map(|stat| stat.minflt + stat.majflt)
}

fn is_due(last: &mut Instant, every: Duration) -> bool {
    let due = last.elapsed() >= every;
    if due {
        *last = Instant::now();
    }
    due
}
