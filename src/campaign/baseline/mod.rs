//! Undisturbed runs, which measure a program and prove that its output can be judged.

mod ending;
mod golden;
mod golds;
mod patterns;
mod reference;
mod samples;
mod sharing;
mod tokens;
mod untraced;
mod variation;

use std::{collections::HashMap, rc::Rc, sync::Arc};

use anyhow::Result;

use self::{golden::GoldenRuns, sharing::Subject};
pub use self::{
    golden::{Conditions, from_store},
    golds::{kept as kept_golds, produced},
    reference::Reference,
    variation::remedy,
};
use super::{pool::WorkerPool, target::Target};
use crate::{
    engine::{
        Strategy,
        trouble::{self, until_untouched},
    },
    notice,
    sampling::Sweep,
    store::{
        layout::Part,
        readers::Readers,
        record::{Checks, Header, Section},
    },
    trial::Distrusted,
};

/// A section that is ready for its faults.
pub struct Calibrated {
    pub reference: Arc<Reference>,
    pub strategy: Strategy,
    pub sweep: Option<Arc<Sweep>>,
    pub stored: Section,
    pub why_jobs: String,
    /// Those who may read all that it is made from, and all that it writes.
    pub readers: Readers,
    /// They were made for an earlier section.
    pub shares_golden_runs: bool,
}

impl Calibrated {
    /// Makes it ready for `injections` runs without these shortcuts.
    pub fn distrust<'env>(
        &mut self,
        pool: &mut WorkerPool<'_, 'env>,
        target: &'env Target,
        shortcuts: Distrusted,
        (seed, injections): (u64, u64),
    ) -> Result<()> {
        self.stored.distrust(shortcuts);
        *self.reference.distrusted() = self.stored.distrusted();
        let strategy = prepare(pool, target, &self.reference, seed, injections)?;
        self.stored.notes.splice(..self.strategy.notes.len(), strategy.notes.clone());
        self.strategy = strategy;
        Ok(())
    }
}

fn prepare<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    target: &'env Target,
    reference: &Arc<Reference>,
    seed: u64,
    injections: u64,
) -> Result<Strategy> {
    let reference = Arc::clone(reference);
    pool.one(target, move |worker| {
        until_untouched(|| worker.prepare(&reference.plan(seed, &target.settings, injections)))
    })
}

/// Makes sections ready in their order, all before the first fault.
pub struct Calibrator<'a, 'env> {
    conditions: Conditions<'a>,
    targets: &'env [Target],
    /// What a resumed campaign stored.
    resumed: Option<(&'a Header, &'a Part)>,
    /// By section: the earlier one whose golden runs stand for its own, and those runs.
    shared: HashMap<usize, (usize, Rc<GoldenRuns>)>,
}

impl<'a, 'env> Calibrator<'a, 'env> {
    pub fn new(conditions: Conditions<'a>, targets: &'env [Target], resumed: Option<(&'a Header, &'a Part)>) -> Self {
        Self { conditions, targets, resumed, shared: HashMap::new() }
    }

    pub fn calibrate(
        &mut self,
        pool: &mut WorkerPool<'_, 'env>,
        section: usize,
        injections: u64,
    ) -> Result<Calibrated> {
        let target = &self.targets[section];
        let settings = &target.settings;
        let seed = self.conditions.seed;
        let (owner, golden) = match self.shared.remove(&section) {
            Some(shared) => shared,
            None => (section, self.measure(pool, section)?),
        };
        let distrusted = self.subject(section).stored.map(Section::distrusted).unwrap_or_default();
        let reference = Arc::new(golden.reference(settings, distrusted)?);
        if let Some(end) = reference.schedule.clipped_from.filter(|_| !settings.counts_hits()) {
            notice::info(format_args!(
                "{}: endSignal is {end} s, but {}; the window is clipped",
                settings.section,
                reference.baseline.describe_time()
            ));
        }
        let strategy = prepare(pool, target, &reference, seed, injections)?;
        let mut stored = to_store(target, &golden, &reference, strategy.notes.clone());
        if owner != section {
            stored.notes.push(format!("golden runs: shared with [{}]", self.targets[owner].settings.section));
        }
        Ok(Calibrated {
            reference,
            strategy,
            sweep: None,
            stored,
            why_jobs: golden.why_jobs.clone(),
            readers: golden.readers,
            shares_golden_runs: owner != section,
        })
    }

    /// Later engines learn from this one now, before its own population has left doubts in it.
    fn measure(&mut self, pool: &mut WorkerPool<'_, 'env>, section: usize) -> Result<Rc<GoldenRuns>> {
        let target = &self.targets[section];
        let kept = self.resumed.map(|(header, part)| (&header.sections[section], part));
        let golden = Rc::new(GoldenRuns::measure(pool, target, self.conditions, kept)?);
        for later in section + 1..self.targets.len() {
            if sharing::can_share(self.subject(section), self.subject(later)) {
                self.targets[later].engine.learn_from(target.engine.as_ref())?;
                self.shared.insert(later, (section, Rc::clone(&golden)));
            }
        }
        Ok(golden)
    }

    fn subject(&self, section: usize) -> Subject<'_> {
        Subject { target: &self.targets[section], stored: self.resumed.map(|(header, _)| &header.sections[section]) }
    }
}

fn to_store(target: &Target, golden: &GoldenRuns, reference: &Reference, notes: Vec<String>) -> Section {
    let [programs, inputs] = target.programs_and_inputs(&reference.pins);
    let distrusted = *reference.distrusted();
    Section {
        sweep: None,
        early_stop: None,
        balance: None,
        timings: vec![],
        settings: target.settings.clone(),
        engine: target.engine.name().to_owned(),
        program_sha256: target.program_sha256.clone(),
        programs,
        inputs,
        environment: Some(golden.environment.clone()),
        needs: Some(golden.needs.clone()),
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
        checkpoints_failed: distrusted.checkpoints,
        early_verdicts_failed: distrusted.early_verdicts,
        checks: Checks { disturbed_runs: trouble::take_repeats(), ..golden.checks.clone() },
    }
}
