//! All that comes before a campaign's first fault, with nothing stored.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{
    announce, balancing,
    baseline::{Calibrated, Calibrator, Conditions},
    errors::{as_reported, in_section},
    host, piped,
    pool::WorkerPool,
    scratch::Scratch,
    setup, sweep, tracing,
};
use crate::{config::Settings, sampling::GroupBy, store::record::Section, sys::interrupt::suspension};

/// What a section would use and cost.
pub struct Forecast {
    pub section: Section,
    pub program: Option<PathBuf>,
    pub why_engine: String,
    pub why_jobs: String,
    pub process_tree: Vec<String>,
    /// The jobs, or fewer where they wait for cores.
    pub runs_at_once: usize,
    /// For one injection on one job.
    pub seconds_each: f64,
    pub shares_golden_runs: bool,
}

impl Forecast {
    /// Sends the notices that the campaign would.
    pub fn announce(&self) {
        announce::section(&self.section, &self.why_engine, &self.why_jobs);
        announce::Doubts::default().announce_new(&self.section);
    }
}

pub fn check(
    sections: &[Settings],
    seed: u64,
    jobs: Option<usize>,
    iterations: u64,
    balance: Option<GroupBy>,
) -> Result<Vec<Forecast>> {
    balancing::check(balance, sections)?;
    suspension::watch().context("cannot watch for suspensions")?;
    let scratch = Scratch::new()?;
    let host = host::start().host;
    let mut targets = setup::open_all(sections, true)?;
    piped::supply(&mut targets, &scratch, &[]).map_err(as_reported)?;
    let result = WorkerPool::with(&scratch, |pool| {
        let mut calibrator = Calibrator::new(Conditions { seed, jobs, host: &host }, &targets, None);
        let mut forecasts = Vec::new();
        for (section, target) in targets.iter().enumerate() {
            let calibrated = sweep::calibrate(pool, (&mut calibrator, section), target, seed, iterations);
            let calibrated = calibrated.and_then(|ready| balancing::with_pilot(pool, target, ready, balance, seed));
            let Calibrated { mut stored, reference, strategy, why_jobs, shares_golden_runs, .. } =
                calibrated.with_context(|| in_section(&target.settings))?;
            let runs = stored.sweep.as_ref().map_or(iterations, |sweep| sweep.runs);
            let traced = pool.one(target, move |worker| {
                tracing::make(worker, &reference, &reference.plan(seed, &target.settings, runs))
            });
            if let Some(traced) = traced.with_context(|| in_section(&target.settings))? {
                tracing::note(&mut stored, &traced);
            }
            target.engine.finish();
            forecasts.push(Forecast {
                process_tree: target.engine.process_tree(),
                runs_at_once: stored.jobs.min(target.engine.most_runs_at_once().unwrap_or(usize::MAX)),
                section: stored,
                program: target.engine.program(),
                why_engine: target.why_engine.clone(),
                why_jobs,
                seconds_each: strategy.seconds_each,
                shares_golden_runs,
            });
        }
        Ok(forecasts)
    });
    result.map_err(as_reported)
}
