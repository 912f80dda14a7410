//! What stuck bits need beside the run that holds them: a check before run 1, a count of writes, and their doubts.

use std::fs;

use anyhow::{Result, bail, ensure};

use super::{
    golden,
    process::{self, Run, Stop},
    spawner::Spawner,
};
use crate::{
    config::Settings, doubt::Doubt, engine::Plan, fault::Lifetime, outcome::Ending, text::printable, tracer::Filter,
};

/// A run may stop so many times as often as an undisturbed one, beyond its margin. Its deadline has about as much slack.
const SLACK: u64 = 4;
/// Of the time on a run's clock. If the stops took more, what the program did between them counts for something.
const NOTICEABLE_COST: f64 = 0.1;
/// With fewer, the clock is less off than it is coarse.
const FEWEST_NOTICEABLE_STOPS: u64 = 20;

/// Makes an undisturbed run, and fails if a process that takes faults has a writer that no trap shows in time.
pub fn ensure_holdable(spawner: &Spawner, plan: &Plan) -> Result<()> {
    let model = spawner.setup.settings.population.model;
    if !model.is_stuck() {
        return Ok(());
    }
    ensure!(
        spawner.setup.survey().ranks.demand.is_none(),
        "faultModel = {model} cannot hold a bit in an MPI job, whose ranks would spin past the deadline while one is \
         slowed down; run the program without its launcher, or use another faultModel"
    );
    let filter = Filter::new(process::traps().chain(process::unseen_writer_traps()))?;
    let mut run = golden::start_control(spawner, golden::control_bounds(plan), &filter)?;
    run.unseen_writers.are_sought = true;
    loop {
        let stop = run.advance()?;
        if let Some((program, writer)) = &run.unseen_writers.first {
            bail!("faultModel = {model} cannot hold a bit, since {} {writer}; {}", printable(program), writer.remedy());
        }
        if let Stop::Ended(ending) = stop {
            return ensure_whole(&mut run, ending);
        }
    }
}

/// If the run has ended for its many stops, weighs them against an undisturbed run's. True if it did; the run is then
/// halted, or has its final ending.
pub fn reconsider_hang(spawner: &Spawner, plan: &Plan, run: &mut Run) -> Result<bool> {
    if !run.take_back_hang()? {
        return Ok(false);
    }
    // So many would double the limit. Counting all might take far longer than this run has left.
    let usual = usual_stops(spawner, plan, run, run.holding_cost.stops / 2)?;
    run.allow_held_stops(usual, SLACK * usual);
    Ok(true)
}

/// How often an undisturbed run would stop for the same bytes, counted up to `most`.
fn usual_stops(spawner: &Spawner, plan: &Plan, faulty: &Run, most: u64) -> Result<u64> {
    // The faulty run and its leader still need their files.
    let scratch = spawner.scratch.join("counted");
    fs::create_dir_all(&scratch)?;
    let spawner = Spawner::new(spawner.setup, &scratch);
    let mut run = golden::start_control(&spawner, golden::control_bounds(plan), &spawner.setup.filter)?;
    run.watch_bytes_of(faulty)?;
    while run.holding_cost.stops < most {
        if let Stop::Ended(ending) = run.advance()? {
            ensure_whole(&mut run, ending)?;
            break;
        }
    }
    Ok(run.holding_cost.stops)
}

/// An undisturbed run that was cut short has not shown all that the program does.
fn ensure_whole(run: &mut Run, ending: Ending) -> Result<()> {
    run.workspace.check()?;
    process::rule_out_outside_trouble(run)?;
    match ending {
        Ending::Exited(_) => Ok(()),
        Ending::Signalled(why)
        | Ending::Hung(why)
        | Ending::Detected(why)
        | Ending::OverLimit(why)
        | Ending::Broken(why) => bail!(
            "an undisturbed run that looks for the writers of a stuck bit did not exit ({why}); make the program \
             repeatable, or raise maxWaitTime"
        ),
    }
}

/// For a run that has ended.
pub fn doubts(settings: &Settings, run: &Run) -> Vec<Doubt> {
    let unheld = run.unseen_writers.first.as_ref().map(|(program, writer)| {
        let text =
            format!("a stuck bit may have been read unstuck, since after its fault {} {writer}", printable(program));
        Doubt::new("unheld-bit", text)
    });
    let cost = &run.holding_cost;
    let counted = cost.has_ended_run().then(|| {
        let text = "a run with a stuck bit was called a hang for its many writes and system calls, before its deadline; \
                    a higher maxWaitTime allows more";
        Doubt::new("hang-by-count", text)
    });
    let duration = if let Lifetime::Seconds(seconds) = settings.population.lifetime { Some(seconds) } else { None };
    let has_later_times = settings.population.count > 1 && !settings.counts_hits();
    let timed = duration.or(has_later_times.then_some(run.clock.seconds));
    let is_rough =
        cost.stops >= FEWEST_NOTICEABLE_STOPS && timed.is_some_and(|it| cost.unmeasured_seconds > NOTICEABLE_COST * it);
    let rough = is_rough.then(|| {
        let text = "a stuck bit stopped its run so often that the time between the stops is off its clock, so \
                    faultDuration may have ended late and later faults come late; use permanent, and injectAt";
        Doubt::new("held-clock", text)
    });
    [unheld, counted, rough].into_iter().flatten().collect()
}
