//! Lists a sweep's faults before its first run.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{
    baseline::{Calibrated, Calibrator, Reference},
    pool::WorkerPool,
    target::Target,
};
use crate::{
    doubt::Doubt, engine::trouble::until_untouched, fault::Executed, notice, sampling::Sweep, store::record,
    workspace::with_restarts,
};

/// What the engines plan for, since the count is not known before they are ready.
const ASSUMED_RUNS: u64 = 10_000;
const MOST_RUNS: u64 = 100_000_000;
/// Of the instructions that are listed after first faults. Each takes 32 bytes.
const MOST_LISTED: u64 = 50_000_000;
/// A first fault may start an endless loop. Its partners end after so many times the undisturbed run's instructions,
/// and so many more.
const LONGEST_PATH: (usize, usize) = (3, 100);
const NARROW: &str = "narrow onlyFunctions, onlyInstructions or bits, give the program less work, or use carolfi run";

struct Listed {
    sweep: Sweep,
    stored: record::Sweep,
    doubts: Vec<Doubt>,
}

/// Makes any section ready, and lists it if it is a sweep.
pub fn calibrate<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    (calibrator, section): (&mut Calibrator<'_, 'env>, usize),
    target: &'env Target,
    seed: u64,
    injections: u64,
) -> Result<Calibrated> {
    if !target.settings.is_sweep {
        return calibrator.calibrate(pool, section, injections);
    }
    let mut ready = calibrator.calibrate(pool, section, ASSUMED_RUNS)?;
    let listed = list(pool, target, &ready.reference, (seed, ready.stored.jobs))?;
    ready.sweep = Some(listed.sweep.into());
    ready.stored.sweep = Some(listed.stored);
    ready.stored.add_doubts(listed.doubts);
    Ok(ready)
}

fn list<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    target: &'env Target,
    reference: &Arc<Reference>,
    (seed, jobs): (u64, usize),
) -> Result<Listed> {
    let settings = &target.settings;
    let shared = Arc::clone(reference);
    let listing = pool.one(target, move |worker| {
        until_untouched(|| with_restarts(|| worker.list(&shared.plan(seed, settings, ASSUMED_RUNS))))
    })?;
    let instructions = listing.executed.len() as u64;
    let usual = reference.baseline.hits.unwrap_or_default();
    ensure!(
        instructions == usual,
        "one undisturbed run executed {usual} instructions of the chosen functions and another {instructions}, so no list \
         of them holds; leave out of onlyFunctions what goes by the clock, by chance or by other threads"
    );
    let mut doubts = listing.doubts(&settings.population)?;
    let unswept_callees = listing.unswept_callees(&settings.population)?;
    let mut sweep = Sweep::new(&listing.executed);
    let if_stuck =
        if settings.population.model.is_stuck() { ", as no variable in a register can be stuck" } else { "" };
    ensure!(
        sweep.runs() > 0,
        "none of the {instructions} executed instructions can take a fault; widen the only… and skip… filters or bits, or \
         choose another faultModel{if_stuck}"
    );
    if settings.population.count == 2 {
        let (pairs, listed) = usual_pairs(&listing.executed);
        ensure!(
            pairs <= MOST_RUNS && listed <= MOST_LISTED,
            "there are about {pairs} pairs, too many to sweep; {NARROW}"
        );
        notice::info(format_args!("{}: listing the pairs of {} faults", settings.section, sweep.runs()));
        let most = LONGEST_PATH.0 * listing.executed.len() + LONGEST_PATH.1;
        let after = list_after(pool, target, reference, (seed, jobs), &sweep, most)?;
        doubts.extend(endless_paths(&after, most));
        sweep = sweep.in_pairs(after.into_iter());
        ensure!(
            sweep.runs() > 0,
            "no fault is followed by an instruction that could take a second; set faultCount = 1"
        );
    }
    let runs = sweep.runs();
    ensure!(runs <= MOST_RUNS, "there are {runs} runs, and a sweep has at most {MOST_RUNS}; {NARROW}");
    Ok(Listed { stored: record::Sweep { runs, instructions, digest: sweep.digest(), unswept_callees }, sweep, doubts })
}

/// If no first fault changed the path: the pairs, and the instructions to list for them.
fn usual_pairs(executed: &[Executed]) -> (u64, u64) {
    let (mut pairs, mut listed, mut earlier) = (0_u64, 0_u64, 0_u64);
    for hit in executed {
        pairs = pairs.saturating_add(earlier.saturating_mul(hit.faults));
        listed = listed.saturating_add(earlier);
        earlier += hit.faults;
    }
    (pairs, listed)
}

fn list_after<'env>(
    pool: &mut WorkerPool<'_, 'env>,
    target: &'env Target,
    reference: &Arc<Reference>,
    (seed, jobs): (u64, usize),
    singles: &Sweep,
    most: usize,
) -> Result<Vec<Vec<Executed>>> {
    let firsts = Vec::from_iter(singles.single_faults());
    let count = firsts.len();
    let jobs = jobs.min(count);
    let reference = Arc::clone(reference);
    let started = pool.start(target, jobs, move |job, worker| {
        let plan = reference.plan(seed, &target.settings, ASSUMED_RUNS);
        let own = Vec::from_iter(firsts.iter().copied().skip(job).step_by(jobs));
        Ok((job, until_untouched(|| with_restarts(|| worker.list_after(&plan, &own, most)))?))
    })?;
    let mut after = vec![vec![]; count];
    for (job, lists) in started.finish(|| Ok(()), || ())? {
        (job..).step_by(jobs).zip(lists).for_each(|(first, list)| after[first] = list);
    }
    Ok(after)
}

fn endless_paths(after: &[Vec<Executed>], most: usize) -> Option<Doubt> {
    let count = after.iter().filter(|executed| executed.len() >= most).count();
    let text = format!(
        "{count} first faults keep the chosen functions running for over {most} instructions, and are paired only with \
         the faults in those"
    );
    (count > 0).then(|| Doubt::new("endless-path", text))
}
