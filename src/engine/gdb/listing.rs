//! Runs that only look: at the moments of several faults or of a pilot, or at the instructions of a sweep.

use anyhow::{Context, Result, ensure};

use super::{
    delivery::{self, Delivery},
    golden,
    inspect::{Cache, View},
    process::run::{Goal, Run},
    runner::Runner,
    timing,
    trace::Trace,
};
use crate::{
    engine::Plan,
    fault::Executed,
    sampling::{Moment, PlannedFault, Sight},
    seed,
    site::{Listing, OutOfSight},
};

/// After so many runs in a row that have overshot one moment, it is left to its trial.
const MOST_OVERSHOOTS: u32 = 8;

pub fn look(runner: &mut Runner, plan: &Plan, faults: &[PlannedFault]) -> Result<Vec<Sight>> {
    let mut sights = vec![];
    let mut overshoots = 0;
    while sights.len() < faults.len() {
        let rest = &faults[sights.len()..];
        let seen = runner.with_retries(|runner| runner.with_run(|run, cache| look_in(run, cache, plan, rest)))?;
        overshoots = if seen.is_empty() { overshoots + 1 } else { 0 };
        sights.extend(seen);
        if overshoots == MOST_OVERSHOOTS {
            sights.push(Sight::Qualifies(None));
            overshoots = 0;
        }
    }
    Ok(sights)
}

/// As many as one run can show.
fn look_in(run: &mut Run, cache: &mut Cache, plan: &Plan, faults: &[PlannedFault]) -> Result<Vec<Sight>> {
    golden::bound(run, plan);
    let mut sights = vec![];
    for &fault in faults {
        match sight(run, cache, plan, fault) {
            Ok(None) => break,
            Ok(Some(Sight::Late)) => sights.resize(faults.len(), Sight::Late),
            Ok(Some(sight)) => sights.push(sight),
            Err(error) => {
                sights.push(error.downcast().map(|OutOfSight(_)| Sight::Qualifies(None))?);
                break;
            }
        }
        if sights.len() == faults.len() || run.calls.is_disturbed() {
            break;
        }
    }
    Ok(sights)
}

/// `None` if the run has overshot the moment.
fn sight(run: &mut Run, cache: &mut Cache, plan: &Plan, fault: PlannedFault) -> Result<Option<Sight>> {
    let PlannedFault { moment, selection, .. } = fault;
    let ending = if run.has_passed(moment.into()) { None } else { run.advance(moment.into())? };
    if let Moment::Time(seconds) = moment {
        if run.seconds() - seconds > timing::allowed_overshoot(run, plan) {
            return Ok(None);
        } else if ending.is_none() && run.is_in_call_on_file() {
            return Ok(Some(Sight::Empty));
        }
    }
    if ending.is_some() {
        return Ok(Some(Sight::Late));
    }
    let selector = &run.setup.selector;
    let Ok((mut view, _)) = delivery::view(run, cache)? else { return Ok(Some(Sight::Late)) };
    let choice = selector.select(&mut view, (Some(selection), None), &mut seed::seeded(0))?;
    Ok(Some(choice.map_or(Sight::Empty, |choice| Sight::Qualifies(Some(choice.fault.into())))))
}

pub fn list(runner: &mut Runner, plan: &Plan) -> Result<Listing> {
    let setup = runner.setup;
    let (listing, trace) = runner.with_run(|run, cache| {
        golden::bound(run, plan);
        let (mut listing, mut trace) = (Listing::default(), Trace::default());
        while run.advance(Goal::Hit(run.hits + 1))?.is_none() {
            trace.add(run.describe_hit()?);
            let (mut view, thread) = view_of_hit(run, cache)?;
            listing.add(&setup.selector, &mut view, thread)?;
        }
        Ok((listing, trace))
    })?;
    setup.trace.get_or_init(|| trace);
    Ok(listing)
}

pub fn list_after(runner: &mut Runner, plan: &Plan, first: PlannedFault, most: usize) -> Result<Vec<Executed>> {
    let selector = &runner.setup.selector;
    runner.with_run(|run, cache| {
        timing::bound_before_fault(run, plan);
        let mut delivery = Delivery::new(plan);
        ensure!(
            delivery.reach(run, first.moment)?
                && delivery.inject(run, cache, Some(first.selection), &mut seed::seeded(0))?,
            "an undisturbed run lacks a fault that another had; make the chosen functions take the same path in every run"
        );
        let mut executed = vec![];
        while executed.len() < most && delivery.reach(run, Moment::Hit(run.hits + 1))? {
            let (mut view, thread) = view_of_hit(run, cache)?;
            executed.push(selector.count(&mut view, thread)?);
        }
        Ok(executed)
    })
}

fn view_of_hit<'a>(run: &'a mut Run, cache: &'a mut Cache) -> Result<(View<'a>, u32)> {
    let shown = delivery::view(run, cache)?.ok();
    shown.and_then(|(view, thread)| Some((view, thread?))).context("no thread is at the hit")
}
