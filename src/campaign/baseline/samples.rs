//! Repeats the undisturbed run until its length and its output are known well enough.

use std::{slice, sync::Arc};

use anyhow::{Context, Result, ensure};

use super::{
    ending::{sound_ending, stderr_excerpt},
    golds, variation,
};
use crate::{
    campaign::{pool::WorkerPool, scratch::Scratch, target::Target},
    config::Settings,
    engine::trouble::until_untouched,
    judge::{Gold, Outputs, RunResult},
    measurement::Measurement,
    outcome::{Death, FailedExit},
};

/// Short runs vary more and cost less, so they are repeated until they add up to this.
const ENOUGH_SECONDS: f64 = 0.3;
const FEWEST_RUNS: usize = 3;
const MOST_RUNS: usize = 9;
/// An output that varies at all may vary in rarer ways too, and gets up to so many seconds and runs more.
const MORE_IF_VARYING: (f64, usize) = (3.0, 30);

/// One undisturbed run.
pub struct Sample {
    pub measurement: Measurement,
    pub deaths: Vec<Death>,
    pub failed_exits: Vec<FailedExit>,
    /// Copies of its outputs, unless they match the gold.
    pub deviating: Option<Outputs>,
    /// It matches without any allowance.
    is_identical: bool,
}

impl Sample {
    pub fn of(
        measurement: Measurement,
        result: &RunResult,
        settings: &Settings,
        gold: &Gold,
        scratch: &Scratch,
    ) -> Result<Self> {
        let outputs = golds::produced(settings, result);
        let deviates = !variation::differences(gold, slice::from_ref(&outputs))?.is_empty();
        Ok(Self {
            measurement,
            deaths: result.processes.deaths.iter().map(|(death, _)| death.clone()).collect(),
            failed_exits: result.processes.failed_exits.clone(),
            deviating: deviates.then(|| golds::copies(&outputs, scratch)).transpose()?,
            is_identical: !deviates && gold.is_identical(&outputs)?,
        })
    }
}

/// The first run and its repetitions: an odd number, so that one is the median.
pub fn repeat<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    target: &'env Target,
    (gold, exit_code): (Gold, i32),
    first: Sample,
    jobs: usize,
) -> Result<Vec<Sample>> {
    let gold = Arc::new(gold);
    let length = first.measurement.wall_seconds;
    let count = ((ENOUGH_SECONDS / length) as usize).clamp(FEWEST_RUNS, MOST_RUNS) | 1;
    let mut samples = vec![first];
    samples.extend(side_by_side(pool, target, (&gold, exit_code), count - 1, jobs)?);
    let more = ((MORE_IF_VARYING.0 / length) as usize).min(MORE_IF_VARYING.1) & !1;
    if more > 0 && samples.iter().any(|sample| !sample.is_identical) {
        samples.extend(side_by_side(pool, target, (&gold, exit_code), more, jobs)?);
    }
    Ok(samples)
}

/// As the injections will run.
fn side_by_side<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    target: &'env Target,
    (gold, exit_code): (&Arc<Gold>, i32),
    count: usize,
    jobs: usize,
) -> Result<Vec<Sample>> {
    let settings = &target.settings;
    let scratch = pool.scratch;
    let gold = Arc::clone(gold);
    let jobs = jobs.min(count);
    let alone = if jobs > 1 { " (try -j 1 if the program cannot run beside a copy of itself)" } else { "" };
    let started = pool.start(target, jobs, move |job, worker| {
        let run = |_| {
            let (measurement, result) = until_untouched(|| worker.undisturbed())?;
            let differ = || format!("undisturbed runs differ{alone}");
            let code = sound_ending(settings, &result).with_context(differ)?;
            let said = stderr_excerpt(&result);
            ensure!(
                code == exit_code,
                "{}: the exit status varies, and was now {code}; make the program repeatable{said}",
                differ()
            );
            Sample::of(measurement, &result, settings, &gold, scratch)
        };
        (job..count).step_by(jobs).map(run).collect::<Result<Vec<_>>>()
    })?;
    Ok(started.finish(|| Ok(()), || ())?.into_iter().flatten().collect())
}
