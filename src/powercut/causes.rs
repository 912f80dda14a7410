//! Boils the broken states down to a few causes, each with a state in which as little as possible is lost.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::{
    checker::Checker,
    damage::Damage,
    disk::{Disk, Loss, State},
    search::Broken,
};
use crate::{
    storage::{check::Verdict, jobs::Job, tree::Fingerprint},
    sys::interrupt,
};

/// Once this many states were minimised, or this many further checks run, the rest get no cause of their own.
const MOST_MINIMISED: usize = 100;
const MOST_CHECKS: usize = 2000;

pub struct Cause {
    pub example: Broken,
    pub states: usize,
    /// The marks of its example. A state that boils down to the same has this cause.
    essence: BTreeSet<Mark>,
    /// So has one that shows all of one of these sets. Each mark comes with whether its operation is lost whole, since
    /// a tear and a loss can break a state for different reasons.
    signs: Vec<BTreeSet<(Mark, bool)>>,
}

/// A kind of operation, and its part in a state.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    /// Damaged, though the workload had gone on.
    Unsynced(usize),
    /// Under way, or just done, at the cut.
    Last(usize),
    Start,
}

struct Minimiser<'a, 'b> {
    checker: Checker<'a>,
    job: &'a mut Job<'b>,
    verdicts: HashMap<Fingerprint, Verdict>,
    checks: usize,
    /// For each operation, a number for its kind.
    kinds: Vec<usize>,
}

pub fn find(
    checker: Checker,
    job: &mut Job,
    broken: &[Broken],
    verdicts: HashMap<Fingerprint, Verdict>,
) -> Result<Vec<Cause>> {
    if broken.is_empty() {
        return Ok(Vec::new());
    }
    let mut numbers = HashMap::new();
    let ops = checker.record.ops.iter().enumerate();
    let kinds = ops.map(|(index, op)| *numbers.entry(checker.record.kind(op)).or_insert(index)).collect();
    let mut minimiser = Minimiser { checker, job, verdicts, checks: 0, kinds };
    let mut simplest_first: Vec<&Broken> = broken.iter().collect();
    simplest_first.sort_by_key(|broken| broken.state.losses.len());

    let mut causes = Vec::<Cause>::new();
    let mut minimised = 0;
    for broken in simplest_first {
        let signs = minimiser.signs(&broken.state);
        if let Some(cause) = causes.iter_mut().find(|cause| cause.signs.iter().any(|own| own.is_subset(&signs))) {
            cause.states += 1;
        } else if minimised < MOST_MINIMISED && minimiser.checks < MOST_CHECKS {
            minimised += 1;
            let example = minimiser.minimise(broken)?;
            let signs = vec![minimiser.signs(&example.state), signs];
            let essence = signs[0].iter().map(|&(mark, _)| mark).collect();
            match causes.iter_mut().find(|cause| cause.essence == essence) {
                Some(cause) => {
                    cause.states += 1;
                    cause.signs.extend(signs);
                }
                None => causes.push(Cause { example, states: 1, essence, signs }),
            }
        }
    }
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.states));
    Ok(causes)
}

impl Minimiser<'_, '_> {
    fn signs(&self, state: &State) -> BTreeSet<(Mark, bool)> {
        let mark =
            |op: usize| if op + 1 == state.cut { Mark::Last(self.kinds[op]) } else { Mark::Unsynced(self.kinds[op]) };
        match state.losses[..] {
            [] => BTreeSet::from([(state.cut.checked_sub(1).map_or(Mark::Start, mark), false)]),
            _ => state.losses.iter().map(|&(op, damage)| (mark(op), damage == Damage::Lost)).collect(),
        }
    }

    fn minimise(&mut self, broken: &Broken) -> Result<Broken> {
        let mut best = Broken { state: broken.state.clone(), message: broken.message.clone() };
        self.lose_less(&mut best)?;
        self.cut_earlier(&mut best)?;
        self.cut_at_tear(&mut best)?;
        Ok(best)
    }

    /// Gives back ever smaller runs of the losses, for as long as the state stays broken.
    fn lose_less(&mut self, best: &mut Broken) -> Result<()> {
        let disk = self.checker.disk(best.state.cut);
        let mut run = best.state.losses.len();
        while run > 0 && self.checks < MOST_CHECKS {
            let mut start = 0;
            let before = best.state.losses.len();
            while start < best.state.losses.len() && self.checks < MOST_CHECKS {
                let losses = disk.give_back(&best.state.losses, start..start + run);
                match self.judge(&disk, &losses)? {
                    Some(message) => *best = Broken { state: State { cut: disk.cut, losses }, message },
                    None => start += run,
                }
            }
            run = if run == 1 && best.state.losses.len() == before { 0 } else { run.div_ceil(2) };
        }
        Ok(())
    }

    /// Looks for the operation that makes the losses matter, no further back than the last promise.
    fn cut_earlier(&mut self, best: &mut Broken) -> Result<()> {
        let promise = self.checker.record.ops[..best.state.cut].iter().rposition(|op| op.is_promise());
        let mut low = promise.max(best.state.losses.last().map(|loss| loss.0)).map_or(0, |op| op + 1);
        while low < best.state.cut {
            let cut = low.midpoint(best.state.cut);
            let disk = self.checker.disk(cut);
            let verdict = if disk.allows(&best.state.losses) { self.judge(&disk, &best.state.losses)? } else { None };
            match verdict {
                Some(message) => (best.state.cut, best.message) = (cut, message),
                None => low = cut + 1,
            }
        }
        Ok(())
    }

    /// A tear that fails the check in the same way while it is written is not mended by a sync before a later promise.
    fn cut_at_tear(&mut self, best: &mut Broken) -> Result<()> {
        let Some(&(op, _)) = best.state.losses.last().filter(|(_, damage)| *damage != Damage::Lost) else {
            return Ok(());
        };
        let disk = self.checker.disk(op + 1);
        if disk.allows(&best.state.losses) && self.judge(&disk, &best.state.losses)?.as_ref() == Some(&best.message) {
            best.state.cut = disk.cut;
        }
        Ok(())
    }

    fn judge(&mut self, disk: &Disk, losses: &[Loss]) -> Result<Verdict> {
        interrupt::check()?;
        let tree = disk.tree(losses);
        let fingerprint = tree.fingerprint(disk.printed);
        if let Some(verdict) = self.verdicts.get(&fingerprint) {
            return Ok(verdict.clone());
        }
        self.checks += 1;
        let verdict = self.checker.judge(self.job, &tree, disk.printed)?;
        self.verdicts.insert(fingerprint, verdict.clone());
        Ok(verdict)
    }
}
