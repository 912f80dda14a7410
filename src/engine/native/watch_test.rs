//! Before the first trial: one undisturbed run shows whether the end of each exposed buffer would be noticed.

use anyhow::{Result, bail, ensure};

use super::{
    golden,
    process::{self, Run},
    spawner::Spawner,
};
use crate::{
    doubt::Doubt,
    engine::{FailedControl, Plan},
};

/// It is stopped so often in the time of a baseline run, but no closer than so many seconds, and at most so often.
const SAMPLES: f64 = 100.0;
const SHORTEST_INTERVAL: f64 = 0.1e-3;
const MOST_SAMPLES: u32 = 300;
/// So many of those stops in the checks, if they are also this share of all, give a doubt.
const DENSE: (u32, f64) = (5, 0.05);

const DENSE_FREES: &str = "the program frees memory, or calls a function with an exposed local, so often that watching \
                           its buffers takes over 5% of its time; such phases get too many of the moments, and its end \
                           may get too few; make the exposed buffers static, or use injectAt";

/// Fails where it would not. Returns doubts, to be stored with the results. `at_window` is a watched run that may serve.
pub fn check(spawner: &Spawner, plan: &Plan, at_window: Option<Run>) -> Result<Vec<Doubt>> {
    let Some(watch) = spawner.setup.buffer_watch.clone() else { return Ok(vec![]) };
    let mut run = match at_window {
        Some(run) => run,
        None => golden::start_control(spawner, golden::control_bounds(plan), &spawner.setup.filter)?,
    };
    process::reclaim_pages(&mut run)?;
    run.deadline.seconds = plan.schedule.control_deadline();
    run.buffers.watch = Some(watch);
    let is_dense = !plan.schedule.counts_hits() && is_often_in_checks(&mut run, plan)?;
    let ending = run.run_to_end()?;
    if let Some(why) = run.buffers.first_unwatched.take() {
        bail!(why);
    }
    let gaps = std::mem::take(&mut run.buffers.gaps);
    let verdict = plan.judge.verdict(&spawner.finish(run, ending)?.0)?;
    ensure!(
        verdict.is_as_baseline(),
        "while carolfi watched for freed buffers, {}; make the exposed buffers static, or choose another faultSite",
        FailedControl(verdict.into())
    );
    let doubt = |(gap, name)| {
        let text = format!("a buffer such as `{name}` may take faults after its end: {gap}; withdraw it before then");
        Doubt::new("unwatched-buffer", text)
    };
    Ok(gaps.into_iter().map(doubt).chain(is_dense.then(|| Doubt::new("dense-frees", DENSE_FREES))).collect())
}

/// Their time is on the run's clock. Comparing two runs' lengths would measure the machine's load as well.
fn is_often_in_checks(run: &mut Run, plan: &Plan) -> Result<bool> {
    let interval = (plan.baseline.time() / SAMPLES).max(SHORTEST_INTERVAL);
    let (mut samples, mut in_checks) = (0, 0);
    while samples < MOST_SAMPLES && process::reach_time(run, run.time() + interval)?.is_none() {
        samples += 1;
        in_checks += u32::from(run.is_stopped_in_stub()?);
    }
    run.restart_clock();
    Ok(in_checks >= DENSE.0 && f64::from(in_checks) > DENSE.1 * f64::from(samples))
}
