//! Before the first trial: checks that a fault can land somewhere, and tests the shortcuts that the policy allows.

use anyhow::{Result, bail, ensure};
use rand::RngExt;

use super::{
    batch::FEWEST_STOPS,
    checkpoint_test::costs_that_pay,
    policy::{Policy, Refusal},
    process::Run,
    runner::Runner,
    spawner::Spawner,
    watch_test,
    window_test::{self, Tested},
};
use crate::{
    doubt::Doubt,
    engine::{Plan, Strategy},
    fault::Site,
    sampling,
    seed::Stream,
    site::OutOfSight,
    sys::interrupt,
    text::counted,
};

/// In seconds.
const SHORTEST_INTERVAL: f64 = 0.4e-3;
const LARGEST_BATCH: usize = 500;
/// In a sweep, a batch is so large that its leader adds at most this to each run.
const LEADER_SECONDS_A_RUN: f64 = 0.1e-3;
/// The ways to the first window may add this share to the trials' cost, or else so many seconds in all.
const STARTS_COST: (f64, f64) = (0.1, 2.0);
const FIRST_PROBES: u32 = 40;
const PROBES: u32 = 1000;

/// Also gives the doubts that its runs have raised.
pub fn calibrate(spawner: &Spawner, plan: &Plan) -> Result<(Policy, Strategy, Vec<Doubt>)> {
    let mut policy = Policy::new(&spawner.setup.settings, &spawner.setup.survey(), plan);
    policy.fit_to_host(plan.baseline.threads);
    let runner = Runner { spawner, plan, policy: &policy };
    let (mut strategy, doubts) = match window_test::try_checkpoints(runner)? {
        Some(Tested { mut start, waits, seconds, refusal }) => {
            // The watch's refusals name the cause better than a stop's.
            let probed = probe(runner, || start.checkpoint(runner)).map(drop);
            let before_windows = start.run.windows.first_opening;
            let doubts = watch_test::check(spawner, plan, Some(start.run))?;
            probed?;
            let strategy = match refusal {
                Some(why) => whole_runs(plan, &mut policy, why),
                None => {
                    policy.waits = waits;
                    from_window(spawner, plan, &mut policy, (before_windows, seconds))
                }
            };
            (strategy, doubts)
        }
        None => {
            let doubts = watch_test::check(spawner, plan, None)?;
            (try_leaders(spawner, plan, &mut policy)?, doubts)
        }
    };
    strategy.notes.push(policy.describe_early_verdicts());
    let windows = counted(spawner.setup.survey().windows as usize, "window");
    let marked =
        |seconds: f64| format!("faults fall only where a run marks: {windows}, of {:.1} ms in all", 1e3 * seconds);
    strategy.notes.extend(plan.baseline.seconds_in_window.map(marked));
    strategy.notes.extend(super::host::notes());
    Ok((policy, strategy, doubts))
}

fn whole_runs(plan: &Plan, policy: &mut Policy, why: Refusal) -> Strategy {
    let notes = vec![format!("checkpoints: off ({why})")];
    policy.checkpoints = Err(why);
    Strategy { batch: 1..=1, are_whole_runs_costly: false, seconds_each: plan.baseline.wall_seconds, notes }
}

/// With the seconds that the way to the window takes, and one checkpoint.
fn from_window(spawner: &Spawner, plan: &Plan, policy: &mut Policy, (start, checkpoint): (f64, f64)) -> Strategy {
    let seconds_each = (plan.baseline.seconds - start).max(plan.baseline.time()) + checkpoint;
    // A start-up may differ from run to run, so there are as many as cost little.
    let affordable = (start / (STARTS_COST.0 * seconds_each)).min(plan.injections as f64 * start / STARTS_COST.1);
    policy.trials_of_a_start = (affordable as usize).max(FEWEST_STOPS);
    policy.forks_at_window = true.into();
    // One run looks at all the moments of a batch with several faults, and so many stops would stretch its windows.
    let count = spawner.setup.settings.population.count;
    let looked_at = (plan.schedule.end - plan.schedule.start) / SHORTEST_INTERVAL / f64::from(count);
    let batch = if count > 1 { (looked_at as usize).clamp(FEWEST_STOPS, LARGEST_BATCH) } else { LARGEST_BATCH };
    Strategy {
        batch: batch..=batch,
        are_whole_runs_costly: true,
        seconds_each,
        notes: vec![format!("checkpoints: on, from the first window, at about {:.1} ms each", 1e3 * checkpoint)],
    }
}

/// With checkpoints at their moments, if those pay.
fn try_leaders(spawner: &Spawner, plan: &Plan, policy: &mut Policy) -> Result<Strategy> {
    let runner = Runner { spawner, plan, policy };
    // A sweep lists what qualifies.
    let is_sweep = spawner.setup.settings.is_sweep;
    let probed = if is_sweep { None } else { probe(runner, || runner.start())? };
    let costs = match policy.checkpoints.clone() {
        Ok(()) => costs_that_pay(runner, probed)?,
        Err(why) => {
            drop(probed);
            Err(why)
        }
    };
    let costs = match costs {
        Ok(costs) => costs,
        Err(why) => return Ok(whole_runs(plan, policy, why)),
    };
    let window = plan.schedule.end - plan.schedule.start;
    let skipped = spawner.setup.survey().before_windows
        + plan.schedule.start.midpoint(plan.schedule.end).min(plan.baseline.seconds);
    policy.checkpoint_seconds = costs.copy;
    policy.first_checkpoint = costs.first_stop;
    let largest = match is_sweep {
        true => ((plan.baseline.wall_seconds / LEADER_SECONDS_A_RUN) as usize).max(LARGEST_BATCH),
        false => ((window / SHORTEST_INTERVAL) as usize).clamp(25, LARGEST_BATCH),
    };
    let batch = sampling::stops_of_a_leader(plan.schedule, FEWEST_STOPS).min(largest)..=largest;
    let rest = plan.baseline.seconds_from_first_hit.unwrap_or((plan.baseline.wall_seconds - skipped).max(0.0));
    let limit = costs.hazard.map(|hazard| format!(", but only in part of a run (the program {hazard})"));
    let note = format!("checkpoints: on, at about {:.1} ms each{}", 1e3 * costs.all, limit.unwrap_or_default());
    Ok(Strategy { batch, are_whole_runs_costly: false, seconds_each: rest + costs.all, notes: vec![note] })
}

/// Finds a moment at which something qualifies. Gives the run, if it is still undisturbed.
fn probe(runner: Runner, mut start: impl FnMut() -> Result<Run>) -> Result<Option<Run>> {
    let mut rng = Stream::new(runner.plan.seed, runner.plan.section, 0).draw(0).1;
    let finest = ((runner.plan.schedule.end - runner.plan.schedule.start) / SHORTEST_INTERVAL) as u32;
    let mut probes = 0;
    let mut count = FIRST_PROBES;
    let mut out_of_sight = None;
    while probes < PROBES {
        let mut run = start()?;
        let offset = rng.random::<f64>();
        let moments = runner.plan.baseline.hits.map_or(finest, |hits| hits as u32).clamp(1, count);
        for moment in runner.plan.schedule.grid(moments, || offset) {
            interrupt::check()?;
            if !runner.reach(&mut run, moment)? {
                break;
            }
            match runner.choose(&mut run, None, &mut rng) {
                Ok(None) => {}
                Ok(Some(_)) => return Ok((!run.is_used_by_choice).then_some(run)),
                Err(error) if error.is::<OutOfSight>() => out_of_sight = Some(error),
                Err(error) => return Err(error),
            }
            if runner.plan.schedule.counts_hits() && run.is_used_by_choice {
                break;
            }
        }
        probes += moments.max(FIRST_PROBES);
        count = PROBES;
    }
    if let Some(error) = out_of_sight {
        return Err(error);
    }
    let population = &runner.spawner.setup.settings.population;
    ensure!(
        !population.model.is_stuck() || population.site != Site::Variable,
        "nothing qualified for a stuck bit at any of the moments tried, and a variable in a register or in shared memory \
         never does; build with -O0, use faultSite = memory, or widen the window or the only… and skip… filters"
    );
    ensure!(
        !(population.goes_by_instruction() && runner.plan.schedule.counts_hits()),
        "nothing qualified for a fault at injectAt; choose an instruction that the filters keep, and a conditional jump \
         for faultModel = branch"
    );
    bail!(
        "nothing qualified for a fault at any of the moments tried, spread over the window; widen the window or the only… \
         and skip… filters, use carolfi sweep or injectAt for code that runs briefly, or set systemLibraries = true if the \
         time goes into libraries"
    )
}
