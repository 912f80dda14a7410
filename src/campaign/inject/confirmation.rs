//! The controls between batches, after which the runs so far count.

use std::{sync::atomic::Ordering, thread};

use anyhow::{Result, bail, ensure};

use super::{
    injections::{Injections, NextControl, lock},
    recording::SIGNAL_GRACE,
};
use crate::{
    campaign::{control, errors::InvalidRuns, timings},
    engine::{Worker, trouble},
    outcome::{Outcome, Verdict},
    store::record::Section,
};

impl Injections<'_> {
    /// The iteration up to which the runs now want a control. The last one follows when all jobs have ended.
    pub fn due_to_confirm(&self) -> Option<u64> {
        let batches = lock(&self.batches);
        let mut next = lock(&self.next_control);
        let seconds = self.started.elapsed().as_secs_f64();
        if matches!(*next, NextControl::NotBefore(due) if seconds >= due) && batches.left > 0 {
            *next = NextControl::After(batches.dealt_until);
        }
        let NextControl::After(iteration) = *next else { return None };
        batches.is_finished_until(iteration).then(|| {
            *next = NextControl::after(seconds, &self.reference);
            iteration
        })
    }

    /// Makes the runs up to this iteration count.
    pub fn confirm(&self, worker: &mut dyn Worker, iteration: u64, wants_timing: bool) -> Result<()> {
        if self.controls_needed(false)? > 0 || wants_timing {
            self.timed_control(worker)?;
        }
        self.count_until(iteration)
    }

    /// Fails if another shard has found a shortcut wrong.
    pub fn controls_needed(&self, is_closing: bool) -> Result<u32> {
        if let Some(adopted) = lock(&self.lookout).look(&self.writer, self.section) {
            bail!(adopted);
        }
        Ok(control::needed(&lock(&self.tally).0, is_closing, self.all_controls.load(Ordering::Relaxed)))
    }

    pub fn count_until(&self, iteration: u64) -> Result<()> {
        ensure!(!self.stopped.load(Ordering::Relaxed), "another job has stopped");
        self.writer.update_section(self.section, |stored| {
            stored.counted_until = stored.counted_until.max(Some(iteration));
            stored.add_doubts(self.target.engine.doubts());
            self.count_checks(stored);
        })
    }

    pub fn count_checks(&self, stored: &mut Section) {
        stored.checks.controls += self.controls.swap(0, Ordering::Relaxed);
        stored.checks.disturbed_runs += trouble::take_repeats();
        stored.timings.extend(lock(&self.timings).take());
    }

    pub fn timed_control(&self, worker: &mut dyn Worker) -> Result<()> {
        let timing = timings::time(|| self.control(worker))?;
        self.reference.schedule.observe(Outcome::Masked, timing.seconds);
        lock(&self.timings).add(timing);
        Ok(())
    }

    pub fn control(&self, worker: &mut dyn Worker) -> Result<f64> {
        let controlled = control::run(worker, &self.target.settings, &self.reference);
        if controlled.as_ref().is_err_and(|error| error.is::<InvalidRuns>()) {
            thread::sleep(SIGNAL_GRACE);
            self.rule_out_other_causes(&Verdict::new(Outcome::Failed))?;
        }
        self.controls.fetch_add(controlled.is_ok().into(), Ordering::Relaxed);
        self.all_controls.fetch_add(controlled.is_ok().into(), Ordering::Relaxed);
        controlled
    }
}
