//! Before the first trial: checks that a fault can land somewhere, and tests the shortcuts that the policy allows.

use std::time::Duration;

use anyhow::{Result, bail};
use nix::time::ClockId;
use rand::RngExt;

use super::{
    policy::{Permit, Policy, Refusal},
    process::{self, Run, checkpoint},
    runner::Runner,
    spawner::Spawner,
    watchpoints::Watchpoints,
};
use crate::{
    engine::{Plan, Strategy},
    seed::Stream,
    site::OutOfSight,
    sys::interrupt,
    tracer::Watchpoint,
};

/// Where the clocks of a tested leader jump. Its checkpoint is made at the last of these.
const TEST_STOPS: [f64; 4] = [0.05, 0.2, 0.35, 0.5];
/// In seconds.
const SHORTEST_INTERVAL: f64 = 0.4e-3;
const LARGEST_BATCH: usize = 500;
/// A busy machine makes a checkpoint seem costly, so a campaign that can afford it measures again.
const MOST_TESTS: u64 = 3;
const INJECTIONS_PER_TEST: u64 = 10;
const FIRST_PROBES: u32 = 40;
const PROBES: u32 = 1000;

/// The seconds that one checkpoint costs.
struct Costs {
    copy: f64,
    all: f64,
    saved: f64,
}

pub fn calibrate(spawner: &Spawner, plan: &Plan) -> Result<(Policy, Strategy)> {
    let mut policy = Policy::new(&spawner.setup.settings, &spawner.setup.survey(), plan);
    let runner = Runner { spawner, plan, policy: &policy };
    let mut first = runner.start()?;
    let debug_registers = try_watchpoint(&mut first)?;
    let probed = probe(runner, first)?;
    let costs = match policy.checkpoints.clone() {
        Ok(()) => costs_that_pay(runner, probed)?,
        Err(why) => {
            drop(probed);
            Err(why)
        }
    };
    policy.debug_registers = debug_registers;
    let mut strategy = Strategy { batch: 1, seconds_each: plan.baseline.wall_seconds, notes: vec![] };
    match costs {
        Ok(costs) => {
            let window = plan.schedule.end - plan.schedule.start;
            let skipped = plan.schedule.start.midpoint(plan.schedule.end).min(plan.baseline.seconds);
            policy.checkpoint_seconds = costs.copy;
            strategy.batch = ((window / SHORTEST_INTERVAL) as usize).clamp(25, LARGEST_BATCH);
            strategy.seconds_each = (plan.baseline.wall_seconds - skipped).max(0.0) + costs.all;
            strategy.notes.push(format!("checkpoints: on, at about {:.1} ms each", 1e3 * costs.all));
        }
        Err(why) => {
            strategy.notes.push(format!("checkpoints: off ({why})"));
            policy.checkpoints = Err(why);
        }
    }
    strategy.notes.push(policy.describe_early_verdicts());
    Ok((policy, strategy))
}

/// Whether the host accepts one, in a halted run.
fn try_watchpoint(run: &mut Run) -> Result<Permit> {
    let mut watchpoints = Watchpoints::default();
    match watchpoints.claim(run, Watchpoint { address: procfs::page_size(), length: 1 })? {
        Some(slot) => watchpoints.release(run, slot).map(Ok),
        None => Ok(Err(Refusal::NoDebugRegisters)),
    }
}

/// Finds a moment at which something qualifies. Gives the run, if it is still undisturbed.
fn probe(runner: Runner, first: Run) -> Result<Option<Run>> {
    let mut first = Some(first);
    let mut rng = Stream::new(runner.plan.seed, runner.plan.section, 0).draw(0).1;
    let finest = ((runner.plan.schedule.end - runner.plan.schedule.start) / SHORTEST_INTERVAL) as u32;
    let mut probes = 0;
    let mut count = FIRST_PROBES;
    let mut out_of_sight = None;
    while probes < PROBES {
        let mut run = first.take().map_or_else(|| runner.start(), Ok)?;
        let offset = rng.random::<f64>();
        let moments = runner.plan.baseline.hits.map_or(finest, |hits| hits as u32).clamp(1, count);
        for moment in runner.plan.schedule.grid(moments, offset) {
            interrupt::check()?;
            if !runner.reach(&mut run, moment)? {
                break;
            }
            match runner.choose(&mut run, &mut rng) {
                Ok(faults) if faults.is_empty() => {}
                Ok(_) => return Ok((!runner.choosing_steps()).then_some(run)),
                Err(error) if error.is::<OutOfSight>() => out_of_sight = Some(error),
                Err(error) => return Err(error),
            }
            if runner.plan.schedule.counts_hits() && runner.choosing_steps() {
                break;
            }
        }
        probes += moments.max(FIRST_PROBES);
        count = PROBES;
    }
    if let Some(error) = out_of_sight {
        return Err(error);
    }
    bail!(
        "nothing qualified for a fault at any of the moments tried, spread over the window; widen the window or the only… \
             and skip… filters, use injectAt for code that runs briefly, or set systemLibraries = true if the time \
             goes into libraries"
    )
}

/// The inner error says why checkpoints will not do.
fn costs_that_pay(runner: Runner, mut probed: Option<Run>) -> Result<Result<Costs, Refusal>> {
    let mut least = f64::INFINITY;
    for _ in 0..(runner.plan.injections / INJECTIONS_PER_TEST).clamp(1, MOST_TESTS) {
        match try_checkpoint(runner, probed.take())? {
            Ok(costs) if costs.all >= 0.75 * costs.saved => least = least.min(costs.all),
            settled => return Ok(settled),
        }
    }
    Ok(Err(Refusal::TooCostly(least)))
}

/// Runs one unfaulted checkpoint, and then its leader, to the end. The inner error says why they are unsound.
fn try_checkpoint(runner: Runner, probed: Option<Run>) -> Result<Result<Costs, Refusal>> {
    let moment = |fraction: f64| runner.plan.schedule.moment(fraction, runner.plan.schedule.end);
    let batch = runner.plan.injections.min(LARGEST_BATCH as u64);
    let longest_wait = (batch as f64 * runner.plan.baseline.seconds).min(1e8) as u32 + 2;
    let mut leader =
        probed.filter(|run| !runner.has_passed(run, moment(TEST_STOPS[1]))).map_or_else(|| runner.start(), Ok)?;
    for (jumps, fraction) in (1..).zip(TEST_STOPS) {
        if !runner.reach(&mut leader, moment(fraction)).or_else(|_| interrupt::check().map(|()| false))? {
            return Ok(Err(Refusal::DependsOnWallClock));
        }
        if let Err(why) = process::set_clocks_ahead(&mut leader.tasks, jumps * longest_wait) {
            return Ok(Err(Refusal::UntestableClock(format!("{why:#}"))));
        }
    }
    let stop = leader.clock.seconds;
    let before = busy_seconds(&leader);
    let copy = match runner.checkpoint(&mut leader) {
        Ok(copy) => copy,
        Err(why) => return Ok(Err(Refusal::CannotFork(format!("{why:#}")))),
    };
    let forking = busy_seconds(&leader) - before;
    let copy_length = runner.control(copy)?;
    let before = busy_seconds(&leader);
    if let Err(why) = checkpoint::reclaim_pages(&mut leader) {
        return Ok(Err(Refusal::CannotFork(why.to_string())));
    }
    let reclaiming = busy_seconds(&leader) - before;
    let rest = runner.plan.baseline.seconds - stop;
    let Some(length) =
        runner.control(leader)?.ok().filter(|length| length - stop > 0.2 * rest || runner.plan.schedule.counts_hits())
    else {
        return Ok(Err(Refusal::DependsOnWallClock));
    };
    let Ok(copy_length) = copy_length else { return Ok(Err(Refusal::DiffersFromGold)) };
    let copy = (copy_length - length).max(0.0);
    Ok(Ok(Costs { copy, all: forking + reclaiming + copy, saved: stop }))
}

/// The CPU time of this thread and of the run, which the machine's load does not change.
fn busy_seconds(run: &Run) -> f64 {
    let process = run.tasks.living().next().and_then(|(_, thread)| ClockId::pid_cpu_clock_id(thread.process).ok());
    let clocks = process.into_iter().chain([ClockId::CLOCK_THREAD_CPUTIME_ID]);
    clocks.filter_map(|clock| clock.now().ok()).map(|time| Duration::from(time).as_secs_f64()).sum()
}
