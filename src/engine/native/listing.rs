//! Runs that only look: at the moments of several faults or of a pilot, or at the instructions of a sweep.

use anyhow::{Context, Result, ensure};

use super::{
    delivery,
    leader::Leader,
    process::{Hazard, Run},
    runner::Runner,
};
use crate::{
    fault::Executed,
    sampling::{Moment, PlannedFault, Sight},
    seed,
    site::{Listing, OutOfSight},
    sys::interrupt,
};

pub fn look(runner: Runner, faults: &[PlannedFault]) -> Result<Vec<Sight>> {
    let mut run = runner.start()?;
    let mut sights = vec![];
    for &PlannedFault { moment, selection, .. } in faults {
        interrupt::check()?;
        if !runner.reach(&mut run, moment)? {
            break;
        }
        sights.push(match runner.preview(&mut run, Some(selection), seed::seeded(0)).map(|preview| preview.fault) {
            Ok(None) => Sight::Empty,
            Ok(Some(fault)) => Sight::Qualifies(Some(fault.into())),
            Err(error) => error.downcast().map(|OutOfSight(_)| Sight::Qualifies(None))?,
        });
    }
    sights.resize(faults.len(), Sight::Late);
    Ok(sights)
}

pub fn list(runner: Runner) -> Result<Listing> {
    let mut run = runner.start()?;
    let mut listing = Listing::default();
    let mut first_thread = None;
    while runner.reach(&mut run, Moment::Hit(listing.executed.len() as u64 + 1))? {
        let thread = thread_at_hit(&run)?;
        let (process, first) = (run.tasks.numbered(thread)?.1.process, first_thread.get_or_insert(thread));
        let is_concurrent = |other: u32| {
            run.tasks.numbered(other).is_ok_and(|(_, it)| other != thread && (it.process == process || !it.waiting))
        };
        ensure!(
            !is_concurrent(*first),
            "several threads or processes run the chosen functions, in an order that no other run repeats; run the program with one, or \
             name functions that only one thread calls in onlyFunctions"
        );
        *first = thread;
        runner.with_inspector(&mut run, |inspector| listing.add(&runner.spawner.setup.selector, inspector, thread))?;
    }
    Ok(listing)
}

pub fn list_after(runner: Runner, firsts: &[PlannedFault], most: usize) -> Result<Vec<Vec<Executed>>> {
    let mut leader = Leader::new(runner);
    let mut lists = vec![];
    for &first in firsts {
        ensure!(
            leader.reach(first.moment)?,
            "an undisturbed run ended before an instruction that another had executed"
        );
        lists.push(match hits_after(runner, &mut leader, first, most) {
            Err(error) if error.is::<Hazard>() => {
                leader.take_fault_itself()?;
                hits_after(runner, &mut leader, first, most)?
            }
            list => list?,
        });
        leader.discard_checkpoint()?;
    }
    Ok(lists)
}

fn hits_after(runner: Runner, leader: &mut Leader, first: PlannedFault, most: usize) -> Result<Vec<Executed>> {
    let chosen = runner.choose(leader.run_to_choose_on()?, Some(first.selection), &mut seed::seeded(0))?;
    let mut fault = runner.action(chosen.context("an undisturbed run lacks a fault that another had")?);
    let (mut run, _) = leader.run_to_disturb(fault.as_ref())?;
    let changes_of_context = run.observed.changes_of_context;
    delivery::apply_first(runner, &mut run, fault.as_mut())?;
    runner.release(&mut run)?;
    let mut executed = vec![];
    while executed.len() < most {
        let next = Moment::Hit(run.breakpoints.hits() + 1);
        if runner.ending_before(&mut run, next)?.is_some() {
            break;
        }
        let thread = thread_at_hit(&run)?;
        let hit =
            runner.with_inspector(&mut run, |inspector| runner.spawner.setup.selector.count(inspector, thread))?;
        let address = hit.address.filter(|_| run.observed.changes_of_context == changes_of_context);
        executed.push(Executed { address, ..hit });
    }
    Ok(executed)
}

fn thread_at_hit(run: &Run) -> Result<u32> {
    Runner::number_at_hit(run).context("a thread ended in the chosen functions")
}
