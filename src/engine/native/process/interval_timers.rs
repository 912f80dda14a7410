//! The timers of `alarm` and `setitimer`. A fork has none running, and neither may its leader, in which one would run on.

use anyhow::{Result, ensure};
use libc::{ITIMER_PROF, ITIMER_REAL, ITIMER_VIRTUAL, SYS_getitimer};

use super::{hazard::Hazard, run::Run};

impl Run {
    pub fn has_set_timer(&self) -> bool {
        self.calls.history.has_set_timer
    }

    /// For a halted run. Look for pending signals afterwards: a timer may expire at any time.
    pub(super) fn ensure_no_running_timer(&mut self) -> Result<()> {
        for process in if self.has_set_timer() { self.tasks.processes() } else { [].into() } {
            let (tid, _) = self.tasks.living().find(|(_, it)| it.process == process).ok_or(Hazard::UnusualThreads)?;
            let mut remote = self.tasks.remote(tid)?;
            let answer = remote.place_words(&[0; 4])?;
            for timer in [ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF] {
                remote.call(SYS_getitimer, &[timer as u64, answer])?;
                // One that has an interval starts again once its signal is taken.
                ensure!(remote.memory.words(answer)? == [0; 4], Hazard::RunningTimer);
            }
        }
        Ok(())
    }
}
