//! One job's batches.

use std::{collections::BTreeSet, sync::atomic::Ordering};

use anyhow::{Error, Result, anyhow, bail};

use super::injections::{Injections, Rewritten, lock};
use crate::{
    campaign::{
        control::{self, Inputs, check_inputs},
        distrust::Disagreement,
        tracing,
    },
    engine::{
        FailedControl, Plan, Traced, Worker,
        trouble::{self, Since},
    },
    sampling::{self, OpenTrial, Specification},
    sys::interrupt,
    workspace::with_restarts,
};

/// How often one batch starts anew because an input was rewritten as it was.
const REWRITES: usize = 10;

/// The iterations that one job has been dealt, and has not put on record.
#[derive(Default)]
struct InHand<'p> {
    missing: BTreeSet<u64>,
    /// Those of them whose first draws have found nothing.
    begun: Vec<OpenTrial<'p>>,
}

impl Injections<'_> {
    fn plan(&self) -> Plan<'_> {
        self.reference.plan(self.writer.header.seed, &self.target.settings, self.count)
    }

    pub fn trace_once(&self, worker: &mut dyn Worker) -> Result<()> {
        if !self.lacks_trace.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let Some(traced) = tracing::make(worker, &self.reference, &self.plan())? else { return Ok(()) };
        // A resume that has too few runs left for a trace says nothing of the earlier ones.
        let is_for_all_runs = self.count == self.writer.header.shard.share(self.iterations);
        if is_for_all_runs || matches!(traced, Traced::On { .. }) {
            self.writer.update_section(self.section, |stored| tracing::note(stored, &traced))?;
        }
        Ok(())
    }

    /// One job's part.
    pub fn work(&self, worker: &mut dyn Worker) -> Result<()> {
        self.trace_once(worker)?;
        let plan = self.plan();
        let mut in_hand = InHand::default();
        while !self.stopped.load(Ordering::Relaxed) {
            let batch = lock(&self.batches).next().unwrap_or_default();
            in_hand.missing.extend(&batch);
            if in_hand.missing.is_empty() {
                break;
            }
            self.run_batch(worker, &plan, &mut in_hand)?;
            self.writer.write_leaders(plan.schedule.take_leader_lengths())?;
            let is_left_to_close = self.are_whole_runs_costly && lock(&self.batches).left == 0;
            let wants_timing = !is_left_to_close && lock(&self.timings).is_due_after(batch.len());
            match self.due_to_confirm() {
                Some(iteration) => self.confirm(worker, iteration, wants_timing)?,
                None if wants_timing => self.timed_control(worker)?,
                None => {}
            }
        }
        Ok(())
    }

    fn run_batch<'p>(&'p self, worker: &mut dyn Worker, plan: &Plan<'p>, in_hand: &mut InHand<'p>) -> Result<()> {
        for _ in 0..REWRITES {
            let version = check_inputs(&self.reference)?;
            if version.changes_around > self.controlled_changes.load(Ordering::Relaxed) {
                self.control(worker)?;
                if check_inputs(&self.reference)? != version {
                    continue;
                }
                self.controlled_changes.fetch_max(version.changes_around, Ordering::Relaxed);
            }
            let Err(error) = trouble::repeat(|| self.inject(worker, plan, in_hand, version)) else {
                return Ok(());
            };
            interrupt::check()?;
            if check_inputs(&self.reference)? == version {
                return Err(self.find_cause(worker, error).unwrap_or_else(|other| other));
            }
        }
        bail!(Rewritten)
    }

    /// A lone trial that a suspension has touched starts again as a whole. An engine that takes several at once repeats
    /// only the draw.
    fn inject<'p>(
        &'p self,
        worker: &mut dyn Worker,
        plan: &Plan<'p>,
        in_hand: &mut InHand<'p>,
        version: Inputs,
    ) -> Result<()> {
        let missing = &mut in_hand.missing;
        let mut open = std::mem::take(&mut in_hand.begun);
        let lone = missing.first().copied().filter(|_| missing.len() == 1 && open.is_empty());
        let mut since = lone.map(|iteration| (iteration, Since::now()));
        // A sweep never draws again, and the draws of several faults are looked at anew for each batch.
        let has_own_draws = self.sweep.is_none() && self.target.settings.population.count == 1;
        let log = has_own_draws.then_some(&self.misses as _);
        let ensure_not_suspended = |(iteration, since): (u64, Since)| {
            since.ensure_not_suspended().or_else(|trouble| self.misses.forget(iteration).and(Err(trouble)))
        };
        let new = &*missing - &BTreeSet::from_iter(open.iter().map(OpenTrial::iteration));
        open.extend(self.specifications(worker, plan, new)?.into_iter().map(|it| OpenTrial::new(it).with_log(log)));
        let is_last = lock(&self.batches).left == 0;
        let result = worker.inject(plan, &mut open, is_last, &mut |trial| {
            since.take().map_or(Ok(()), ensure_not_suspended)?;
            self.take(&trial, version)?;
            missing.remove(&trial.iteration);
            lock(&self.batches).finish(trial.iteration);
            self.misses.forget(trial.iteration)
        });
        since.map_or(Ok(()), ensure_not_suspended).and(result).map(|()| in_hand.begun = open)
    }

    fn specifications<'p>(
        &self,
        worker: &mut dyn Worker,
        plan: &Plan<'p>,
        iterations: BTreeSet<u64>,
    ) -> Result<Vec<Box<dyn Specification + 'p>>> {
        let Plan { seed, section, schedule, .. } = *plan;
        if let Some(balance) = &self.balance {
            return Ok(iterations
                .into_iter()
                .map(|it| sampling::balanced((seed, section), schedule, balance, it))
                .collect());
        }
        match (&self.sweep, self.target.settings.population.count) {
            (Some(sweep), _) => {
                Ok(iterations.into_iter().map(|it| sweep.specification(seed, section, it) as _).collect())
            }
            (None, 1) => Ok(plan.random(iterations)),
            (None, count) => sampling::several((seed, section), schedule, count, iterations, &mut |faults| {
                with_restarts(|| worker.look(plan, faults))
            }),
        }
    }

    /// A failed check is a shortcut's fault only if plain runs are still right.
    fn find_cause(&self, worker: &mut dyn Worker, error: Error) -> Result<Error> {
        let error = match error.downcast_ref::<FailedControl>() {
            Some(failed) => {
                self.rule_out_other_causes(&failed.0).map(|()| anyhow!(Disagreement::of_control(failed)))?
            }
            None => error,
        };
        if error.is::<Disagreement>() {
            control::repeat(control::CLOSING_CONTROLS, (0, 1), || self.control(worker).map(drop))?;
        }
        Ok(error)
    }
}
