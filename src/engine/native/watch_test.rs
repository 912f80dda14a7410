//! Before the first trial: one undisturbed run shows whether the end of each exposed buffer would be noticed.

use anyhow::{Result, bail, ensure};

use super::{golden, spawner::Spawner};
use crate::{
    doubt::Doubt,
    engine::{FailedControl, Plan},
};

/// Fails where it would not. Returns doubts, to be stored with the results.
pub fn check(spawner: &Spawner, plan: &Plan) -> Result<Vec<Doubt>> {
    let Some(watch) = spawner.setup.buffer_watch.clone() else { return Ok(vec![]) };
    let mut run = golden::start_control(spawner, golden::control_bounds(plan), &spawner.setup.filter)?;
    run.buffers.watch = Some(watch);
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
    let doubt = |gap| Doubt::new("unwatched-buffer", format!("{gap}; withdraw such a buffer before it ends"));
    Ok(gaps.into_iter().map(doubt).collect())
}
