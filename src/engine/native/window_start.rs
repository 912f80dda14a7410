//! A run that waits at its first window, so that what comes before is paid once. Each of its checkpoints goes on to a
//! moment of its own.
//!
//! A leader would have to make all those stops within a brief window, and would never get its caches warm.

use anyhow::{Context, Result, ensure};

use super::{
    process::{ForkFaults, Run, Stop},
    runner::Runner,
};
use crate::sampling::Moment;

pub struct WindowStart {
    pub run: Run,
    page_faults: Option<ForkFaults>,
}

impl WindowStart {
    /// `None` if the run ends first.
    pub fn reach(runner: Runner) -> Result<Option<Self>> {
        let mut run = runner.start()?;
        let is_there = runner.reach(&mut run, Moment::Time(0.0))?;
        Ok(is_there.then_some(Self { run, page_faults: None }))
    }

    /// The last one must be gone. After an error the run is as it was.
    pub fn checkpoint(&mut self, runner: Runner) -> Result<Run> {
        if self.page_faults.is_none() {
            self.page_faults = Some(self.rehearse(runner)?);
        }
        let mut copy = runner.checkpoint(&mut self.run)?;
        self.page_faults.iter().try_for_each(|faults| faults.take_ahead(&mut copy))?;
        copy.restart_clock();
        Ok(copy)
    }

    /// Takes one checkpoint through the windows without a fault. It is a control too.
    fn rehearse(&mut self, runner: Runner) -> Result<ForkFaults> {
        ensure!(
            runner.offered_processes(&self.run).len() == 1,
            "a checkpoint would leave out a process that takes faults"
        );
        let original = self.run.innermost_process()?;
        let usual_windows = runner.spawner.setup.survey().windows;
        let mut copy = runner.checkpoint(&mut self.run)?;
        let mut faults = None;
        loop {
            let stop = copy.advance()?;
            let count = copy.windows.count;
            if matches!(stop, Stop::Ended(_)) {
                break;
            } else if matches!(stop, Stop::Window { .. })
                && !copy.windows.are_open()
                && (count.is_power_of_two() || count == usual_windows)
                && copy.halt()?.is_none()
            {
                faults = Some(ForkFaults::taken_by(copy.tasks.root(), original)?);
                copy.restart_clock();
            }
        }
        runner.control(copy)??;
        faults.context("the window does not close before the program ends")
    }
}
