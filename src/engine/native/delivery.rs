//! Puts a trial's faults into its run: the first where it is halted, and each later one at its own moment.

use anyhow::Result;

use super::{fault::Action, point, process::Run, runner::Runner};
use crate::{
    fault::Selection,
    sampling::{LaterFaults, PlannedFault},
    seed,
    site::OutOfSight,
    trial::Injection,
};

/// The record of a fault that is about to be applied.
pub fn injection(runner: Runner, run: &Run, fault: &dyn Action, selection: Option<Selection>) -> Injection {
    let chosen = fault.chosen();
    let hit = runner.moment(run).hit();
    let point = if hit.is_none() { point::record(run, &chosen.change.target) } else { None };
    let selection = selection.map(Selection::number);
    Injection { fault: chosen.fault.clone(), time: run.time(), hit, point, selection }
}

/// To a halted run.
pub fn apply(run: &mut Run, fault: &mut dyn Action) -> Result<()> {
    let (tid, _) = run.tasks.numbered(fault.chosen().change.target.thread)?;
    run.note_fault(tid);
    run.count_fault_for_buffers()?;
    fault.apply(run, tid)
}

/// The same for a run's first fault.
pub fn apply_first(runner: Runner, run: &mut Run, fault: &mut dyn Action) -> Result<()> {
    if let Some(seconds) = runner.plan.schedule.deadline_after_fault {
        run.deadline.seconds = run.clock.seconds + seconds + 2.0 * runner.policy.checkpoint_seconds;
        run.holding_cost.seconds_allowed = Some(seconds);
    }
    let setup = runner.spawner.setup;
    run.deadline.grace = runner.plan.schedule.grace_for_success;
    // In the whole of a program, code that is reached again is no sign of a loop.
    if run.deadline.grace.is_some() && !setup.settings.population.functions.only.is_empty() {
        run.usual_addresses = setup.survey().hit_addresses.clone();
    }
    apply(run, fault)
}

/// For a run that has its first fault, and is released. Gives those that it took before it ended.
pub fn deliver_later(runner: Runner, run: &mut Run, faults: &[PlannedFault]) -> Result<Vec<Injection>> {
    let mut injections = vec![];
    let mut later = LaterFaults::new(faults);
    while let Some(PlannedFault { moment, selection, pass }) = later.next() {
        if let Some((pass, hit)) = pass.zip(moment.hit()).filter(|_| runner.policy.allows_pass_counting(run)) {
            run.reach_pass(pass.address, pass.number, hit)?;
        }
        if runner.ending_before(run, moment)?.is_some() || run.settle()?.is_some() {
            break;
        }
        // An earlier fault may have left the stack unreadable.
        let chosen = runner.choose(run, Some(selection), &mut seed::seeded(0));
        let Some(chosen) = chosen.or_else(|error| error.downcast().map(|OutOfSight(_)| None))? else {
            later.postpone(runner.moment(run));
            continue;
        };
        let mut fault = runner.action(chosen);
        injections.push(injection(runner, run, fault.as_ref(), Some(selection)));
        apply(run, fault.as_mut())?;
        later.note_delivery();
    }
    run.remove_breakpoints()?;
    if !runner.spawner.setup.settings.is_sweep {
        run.unpin();
    }
    run.restart_clock();
    Ok(injections)
}
