//! A run that waits at its first window, so that what comes before is paid once. Each of its checkpoints goes on to a
//! moment of its own.
//!
//! A leader would have to make all those stops within a brief window, and would never get its caches warm.

use anyhow::{Result, ensure};

use super::{
    process::{ForkFaults, Run, Stop, TouchedPages},
    runner::Runner,
};
use crate::sampling::Moment;

/// After its windows, a rehearsal is looked at so many seconds apart, and for so long. Memory that it has given back
/// shows nothing at its end.
const LOOKS_AFTER: (f64, f64) = (4e-3, 0.1);

pub struct WindowStart {
    pub run: Run,
    page_faults: ForkFaults,
}

impl WindowStart {
    /// `None` if the run ends first.
    pub fn reach(runner: Runner) -> Result<Option<Self>> {
        let mut run = runner.start()?;
        let is_there = runner.reach(&mut run, Moment::Time(0.0))?;
        Ok(is_there.then_some(Self { run, page_faults: ForkFaults::default() }))
    }

    /// The last one must be gone. After an error the run is as it was.
    pub fn checkpoint(&mut self, runner: Runner) -> Result<Run> {
        let mut copy = runner.checkpoint(&mut self.run)?;
        self.page_faults.take_ahead(&mut copy)?;
        copy.restart_clock();
        Ok(copy)
    }

    /// Takes one checkpoint to its end, as a control, and learns the page faults of the others.
    pub fn rehearse(&mut self, runner: Runner) -> Result<()> {
        let offered = runner.offered_processes(&self.run);
        let original = self.run.innermost_process()?;
        ensure!(offered.into_iter().eq([original.pid()]), "a checkpoint would leave out a process that takes faults");
        let usual_windows = runner.spawner.setup.survey().windows;
        let mut pages = TouchedPages::of(original)?;
        let mut copy = runner.checkpoint(&mut self.run)?;
        let mut last_look = None;
        loop {
            let (count, stop) = (copy.windows.count, copy.advance()?);
            let (now, closing) = (copy.clock.seconds, copy.windows.last_change());
            let is_due = match stop {
                Stop::Ended(_) => break,
                _ if copy.windows.are_open() => false,
                Stop::Window { .. } => count.is_power_of_two() || count == usual_windows,
                _ => {
                    count == usual_windows
                        && now < closing + LOOKS_AFTER.1
                        && last_look.is_none_or(|last| now > last + LOOKS_AFTER.0)
                }
            };
            if is_due && copy.halt()?.is_none() {
                pages.look_at(copy.tasks.root())?;
                last_look = Some(now);
                copy.restart_clock();
            }
        }
        runner.control(copy)??;
        ensure!(last_look.is_some(), "the window does not close before the program ends");
        self.page_faults = pages.into_faults();
        Ok(())
    }
}
