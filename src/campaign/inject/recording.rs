//! Puts a trial on record, unless something other than its fault may have decided it.

use std::{sync::atomic::Ordering, thread, time::Duration};

use anyhow::{Result, bail, ensure};
use nix::sys::signal::Signal;

use super::injections::{Injections, Rewritten, lock};
use crate::{
    campaign::{
        control::{Inputs, check_inputs},
        distrust::Disagreement,
    },
    disk,
    outcome::{Outcome, Verdict},
    sys::interrupt,
    text::printable,
    trial::Trial,
};

/// So many failed runs in a row stop a section that has injected nothing.
const FAILURES_FROM_THE_START: u64 = 20;
/// So many runs, and one in so many more, may find part of the population out of sight.
const OUT_OF_SIGHT: (u64, u64) = (2, 100);
/// A scheduler signals all of a job's processes, and the program may get its signal before we do.
pub const SIGNAL_GRACE: Duration = Duration::from_millis(200);

impl Injections<'_> {
    pub fn refuse_all_failed(&self) -> Result<()> {
        let tally = &lock(&self.tally).0;
        let reason = printable(tally.commonest_failure().unwrap_or_default());
        // A shard of a short sweep may have no run in a section.
        ensure!(tally.runs() == 0 || tally.count(Outcome::Failed) < tally.runs(), "every run failed: {reason}");
        Ok(())
    }

    /// `version` is that of the inputs before the trial's batch began.
    pub fn take(&self, trial: &Trial, version: Inputs) -> Result<()> {
        ensure!(!self.stopped.load(Ordering::Relaxed), "another job has stopped");
        self.rule_out_other_causes(&trial.finding.verdict)?;
        ensure!(check_inputs(&self.reference)? == version, Rewritten);
        if let Some(disagreement) = Disagreement::in_finding(&trial.finding, &self.target.settings) {
            bail!(disagreement);
        }
        let schedule = &self.reference.schedule;
        let progress = trial.finding.injections.first().and_then(|first| schedule.progress_at(first.time));
        let record = self.writer.write(self.section, trial, self.window_end, progress)?;
        self.writer.write_leaders(schedule.take_leader_lengths())?;
        let dealt = self.writer.header.shard.share(lock(&self.batches).dealt_until);

        let (tally, failures) = &mut *lock(&self.tally);
        tally.add(&record);
        self.progress.advance_to(tally.by_name());
        *failures = if record.outcome == Outcome::Failed { *failures + 1 } else { 0 };
        if let Some((count, reason)) = &tally.out_of_sight
            && *count > OUT_OF_SIGHT.0 + dealt.max(tally.runs()) / OUT_OF_SIGHT.1
        {
            bail!("the rates would be biased, because in {count} runs carolfi {}", printable(reason));
        }
        let none_injected = tally.runs() == tally.count(Outcome::Failed);
        if *failures >= if none_injected { FAILURES_FROM_THE_START } else { self.failures_later } {
            bail!("{failures} runs in a row failed: {}", printable(&record.reason.unwrap_or_default()));
        }
        Ok(())
    }

    /// Neither the signal that stops the campaign nor a full disk may be blamed on a fault.
    pub fn rule_out_other_causes(&self, verdict: &Verdict) -> Result<()> {
        if verdict.outcome == Outcome::Masked {
            return Ok(interrupt::check()?);
        }
        let ended_by = |signal: &Signal| {
            verdict.signal.as_deref() == Some(signal.as_str()) || verdict.exit_code == Some(128 + *signal as i32)
        };
        if interrupt::SIGNALS_FROM_OUTSIDE.iter().any(ended_by) {
            thread::sleep(SIGNAL_GRACE);
        }
        interrupt::check()?;
        self.written_folders.iter().try_for_each(|folder| disk::ensure_room_for(folder, self.needed_bytes))
    }
}
