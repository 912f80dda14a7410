//! How long a trial's run may take, and how late its stops may come.

use super::process::run::Run;
use crate::engine::{Plan, limits::Limits};

/// What a default deadline gains where the wall clock is all there is.
const WALL_CLOCK_SLACK: f64 = 2.0;
/// How far past its moment a stop may be: a share of the run's length, and some seconds.
const OVERSHOOT: (f64, f64) = (0.01, 200e-6);
/// That share on the wall clock, where an interrupt also takes its time.
const REMOTE_OVERSHOOT: f64 = 0.05;

pub fn bound_before_fault(run: &mut Run, plan: &Plan) {
    run.deadline = match run.setup.settings.is_sweep {
        true => plan.schedule.control_deadline(),
        false => 2.0 * (plan.schedule.deadline + slack(run)),
    };
    run.limits = Some(Limits::new(plan.baseline));
}

/// For a run that is taking its first fault.
pub fn bound_after_fault(run: &mut Run, plan: &Plan) {
    // The hits that were counted have slowed the run so far by an amount that varies.
    let so_far = if plan.schedule.counts_hits() { run.seconds() } else { 0.0 };
    let more = slack(run) + plan.schedule.grace_for_success.unwrap_or(0.0);
    run.deadline = so_far + plan.schedule.deadline_after_fault.unwrap_or(plan.schedule.deadline) + more;
}

fn slack(run: &Run) -> f64 {
    let is_rough = run.meter.local.is_none() && run.setup.settings.max_wait_time.is_none();
    if is_rough { WALL_CLOCK_SLACK } else { 0.0 }
}

/// In seconds.
pub fn allowed_overshoot(run: &Run, plan: &Plan) -> f64 {
    let (share, seconds) = match run.meter.local {
        Some(_) => OVERSHOOT,
        None => (REMOTE_OVERSHOOT, 2.0 * run.setup.calibration.get().map_or(0.0, |it| it.interrupt_seconds)),
    };
    share * plan.baseline.seconds + seconds
}
