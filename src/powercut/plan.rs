//! Shares the budget of states among the cuts, and yields the states in order.

use std::collections::{BTreeMap, VecDeque};

use rand::{SeedableRng, seq::SliceRandom};

use super::{
    choices::{self, Sample},
    disk::{Disk, State},
    model::Model,
};
use crate::{
    seed::Rng,
    storage::record::{Op, Record},
};

/// How many of the operations before a cut decide which other cuts it resembles.
const CONTEXT: usize = 3;
/// Most bugs show right after a promise, so such cuts get this many shares.
const PROMISE_WEIGHT: usize = 8;

#[derive(Clone, Copy)]
pub struct Limits {
    pub per_cut: usize,
    pub total: usize,
    pub seed: u64,
}

#[derive(Clone, Copy)]
struct Cut {
    index: usize,
    needed: usize,
    granted: usize,
}

pub struct Plan<'a> {
    pub disk: Disk<'a>,
    pub cuts: usize,
    /// The cuts so far at which some state was left out.
    pub capped: usize,
    /// How many states the cuts behind were granted, and all cuts.
    pub spent: usize,
    pub granted: usize,
    ahead: VecDeque<Cut>,
    here: VecDeque<Sample>,
    rng: Rng,
}

impl<'a> Plan<'a> {
    pub fn new(record: &'a Record, model: Model, limits: Limits) -> Self {
        let mut rng = Rng::seed_from_u64(limits.seed);
        let cuts = share(record, model, limits, &mut rng);
        Self {
            disk: Disk::at(record, model, 0),
            cuts: cuts.len(),
            capped: 0,
            spent: 0,
            granted: cuts.iter().map(|cut| cut.granted).sum(),
            ahead: cuts.into(),
            here: VecDeque::new(),
            rng,
        }
    }

    fn enter(&mut self, cut: Cut) {
        self.spent += cut.granted;
        self.disk.advance_to(cut.index);
        let all = if cut.granted > 0 { choices::all(&self.disk, cut.granted) } else { None };
        self.capped += usize::from(all.is_none());
        self.here = match all {
            Some(all) => all.into_iter().map(Sample::These).collect(),
            None => choices::sample(&self.disk, cut.granted, &mut self.rng).into(),
        };
    }

    /// How much of `granted` has been yielded or found unnecessary.
    pub fn done(&self) -> usize {
        self.spent - self.here.len()
    }
}

impl Iterator for Plan<'_> {
    type Item = State;

    /// Leaves `disk` at the state's cut.
    fn next(&mut self) -> Option<State> {
        loop {
            if let Some(sample) = self.here.pop_front() {
                return Some(State { cut: self.disk.cut, losses: sample.losses(&self.disk, &mut self.rng) });
            }
            let cut = self.ahead.pop_front()?;
            self.enter(cut);
        }
    }
}

/// Cuts that follow the same kinds of operations form a class, and each class gets a share. So a step that the
/// workload takes once is explored as deeply as one that it takes a thousand times.
fn share(record: &Record, model: Model, limits: Limits, rng: &mut Rng) -> Vec<Cut> {
    let mut classes: Vec<Vec<Cut>> = classes(record, model, limits.per_cut);
    let needed = |class: &[Cut]| class.iter().map(|cut| cut.needed - cut.granted).sum::<usize>();
    let follows_promise = |cut: &Cut| record.before(cut.index).is_some_and(Op::is_promise);
    let weight = |class: &[Cut]| if class.iter().any(follows_promise) { PROMISE_WEIGHT } else { 1 };
    // What a modest class leaves of its share goes to those after it.
    classes.sort_by_cached_key(|class| needed(class) * (PROMISE_WEIGHT / weight(class)));
    classes.iter_mut().for_each(|class| class[1..].shuffle(rng));

    // First the two extremes after each promise, with at most half of the budget.
    let mut left = limits.total;
    for cut in classes.iter_mut().flatten().filter(|cut| follows_promise(cut)) {
        if left > limits.total / 2 {
            left -= cut.grant(2.min(left));
        }
    }
    let mut weights: usize = classes.iter().map(|class| weight(class)).sum();
    for class in &mut classes {
        let mut budget = (left * weight(class)).div_ceil(weights);
        weights -= weight(class);
        left -= budget;
        let in_depth_until = if needed(class) <= budget { 0 } else { budget / 2 };
        let size = class.len();
        for (position, cut) in class.iter_mut().enumerate() {
            let in_depth = budget > in_depth_until;
            budget -= cut.grant(if in_depth { budget } else { budget.div_ceil(size - position) });
        }
        left += budget;
    }
    let mut cuts = classes.concat();
    cuts.sort_by_key(|cut| cut.index);
    cuts
}

fn classes(record: &Record, model: Model, per_cut: usize) -> Vec<Vec<Cut>> {
    let mut classes: BTreeMap<VecDeque<String>, Vec<Cut>> = BTreeMap::new();
    let mut disk = Disk::at(record, model, 0);
    let mut context = VecDeque::new();
    let last_promise = record.ops.iter().rposition(Op::is_promise);
    classes.insert(context.clone(), vec![Cut { index: 0, needed: 1, granted: 0 }]);
    for (op, index) in record.ops.iter().zip(1..) {
        disk.advance_to(index);
        context.push_front(record.kind(op));
        context.truncate(CONTEXT);
        // All that was never synced is in doubt at the last promise, which is therefore a class of its own.
        if Some(index - 1) == last_promise {
            context[0] = "last promise".into();
        }
        if disk.has_new_states() {
            let cut = Cut { index, needed: choices::at_most(&disk, per_cut), granted: 0 };
            classes.entry(context.clone()).or_default().push(cut);
        }
    }
    classes.into_values().collect()
}

impl Cut {
    /// Takes what it still needs of `offer`.
    fn grant(&mut self, offer: usize) -> usize {
        let taken = offer.min(self.needed - self.granted);
        self.granted += taken;
        taken
    }
}
