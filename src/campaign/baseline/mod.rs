//! Undisturbed runs, which measure a program and prove that its output can be judged.

mod ending;
mod golden;
mod golds;
mod patterns;
mod reference;
mod samples;
mod tokens;
mod variation;

use std::sync::Arc;

use anyhow::Result;

use self::golden::GoldenRuns;
pub use self::{
    golden::{Conditions, from_store},
    golds::{kept as kept_golds, produced},
    reference::Reference,
    variation::remedy,
};
use super::{pool::WorkerPool, target::Target};
use crate::{
    engine::Strategy,
    notice,
    store::{layout::Part, readers::Readers, record::Section},
};

/// A section that is ready for its faults.
pub struct Calibrated {
    pub reference: Arc<Reference>,
    pub strategy: Strategy,
    pub stored: Section,
    pub why_jobs: String,
    /// Those who may read all that it is made from, and all that it writes.
    pub readers: Readers,
}

/// Makes one section after another ready, all before the first fault.
pub struct Calibrator<'a> {
    conditions: Conditions<'a>,
}

impl<'a> Calibrator<'a> {
    pub fn new(conditions: Conditions<'a>) -> Self {
        Self { conditions }
    }

    /// `kept` is the section as a resumed campaign stored it.
    pub fn calibrate<'env>(
        &mut self,
        pool: &mut WorkerPool<'_, 'env>,
        target: &'env Target,
        injections: u64,
        kept: Option<(&Section, &Part)>,
    ) -> Result<Calibrated> {
        let settings = &target.settings;
        let seed = self.conditions.seed;
        let golden = GoldenRuns::measure(pool, target, self.conditions, kept)?;
        let checkpoints_failed = kept.is_some_and(|(stored, _)| stored.checkpoints_failed);
        let reference = Arc::new(golden.reference(settings, checkpoints_failed)?);
        if let (Some(end), None) = (reference.schedule.clipped_from, &settings.inject_at) {
            notice::info(format_args!(
                "{}: endSignal is {end} s, but an undisturbed run ends after {:.3} s; the window is clipped",
                settings.section, reference.baseline.seconds
            ));
        }
        let shared = Arc::clone(&reference);
        let strategy = pool.one(target, move |worker| worker.prepare(&shared.plan(seed, settings, injections)))?;
        let stored = to_store(target, &golden, &reference, strategy.notes.clone());
        Ok(Calibrated { reference, strategy, stored, why_jobs: golden.why_jobs.clone(), readers: golden.readers })
    }
}

fn to_store(target: &Target, golden: &GoldenRuns, reference: &Reference, notes: Vec<String>) -> Section {
    let [programs, inputs] = target.programs_and_inputs(&reference.pins);
    Section {
        settings: target.settings.clone(),
        engine: target.engine.name().to_owned(),
        program_sha256: target.program_sha256.clone(),
        programs,
        inputs,
        environment: Some(golden.environment.clone()),
        gold_sha256: golden.golds.first().map(|gold| gold.sha256.clone()).unwrap_or_default(),
        golds: golden.golds.clone(),
        stdin_sha256: target.stdin_sha256.clone(),
        baseline: golden.stored.clone(),
        window_start: reference.schedule.start,
        window_end: reference.schedule.end,
        deadline: reference.schedule.deadline,
        jobs: golden.jobs,
        isolation: target.engine.isolation().description,
        notes,
        doubts: [golden.doubts.clone(), target.engine.doubts()].concat(),
        counted_until: Some(0),
        failed_control: None,
        checkpoints_failed: reference.checkpoints_failed,
    }
}
