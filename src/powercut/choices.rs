//! Which states to try at one cut.
//!
//! A state that loses the newest change whole is a state of the cut before, so it is left out here.

use std::collections::BTreeMap;

use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};

use super::{
    damage::Damage,
    disk::{Disk, Loss},
};
use crate::seed::Rng;

/// Damage to one inode or one write. Choices from different groups of these combine freely.
type Options = Vec<Vec<Loss>>;

/// At least as many as the states at this cut, or else `limit`.
pub fn at_most(disk: &Disk, limit: usize) -> usize {
    let mut count = 1_usize;
    for &op in disk.unsynced().values().flatten() {
        count = count.saturating_mul(damages(disk, op).len() + 1);
        if count >= limit {
            return limit;
        }
    }
    count
}

/// Every state, unless there are more than `limit`.
pub fn all(disk: &Disk, limit: usize) -> Option<Vec<Vec<Loss>>> {
    let mut folders = Vec::new();
    let mut count = 1_usize;
    for ops in disk.unsynced().values() {
        let names = droppable_names(disk, ops);
        count = count.checked_mul(names.len() + 1).filter(|&count| count <= limit)?;
        folders.push((0..names.len()).rev().map(|first| lose(&names[first..])).collect());
    }
    let mut states = Vec::new();
    for lost_names in combine(Vec::new(), folders, limit)? {
        // Damage to a file that has no name in this state would not show.
        let mut visible: Vec<_> = disk.tree(&lost_names).ids().collect();
        visible.sort_unstable();
        visible.dedup();
        let ops = visible.iter().filter_map(|id| disk.unsynced().get(id)).flatten();
        let writes = ops.filter(|&&op| !is_name(disk, op));
        let options = writes.map(|&op| damages(disk, op).into_iter().map(|damage| vec![(op, damage)]).collect());
        states.extend(combine(lost_names, options, limit - states.len())?);
    }
    Some(states)
}

/// Up to `count` states, the likeliest to break first: nothing lost, whole classes lost, one operation left out,
/// one torn, then random mixtures. They are made on demand, since each may be as long as the record.
pub fn sample(disk: &Disk, count: usize, rng: &mut Rng) -> Vec<Sample> {
    let mut samples = vec![Sample::These(Vec::new())];
    if count > 1 {
        let ops: Vec<usize> = disk.unsynced().values().flatten().copied().collect();
        let newest = ops.iter().filter(|&&op| op + 1 == disk.cut);
        samples.extend([Sample::Everything, Sample::Data(Damage::Lost), Sample::Data(Damage::Zeros), Sample::Names]);
        samples.extend(newest.flat_map(|&op| damages(disk, op).into_iter().map(move |damage| Sample::one(op, damage))));

        let mut older: Vec<usize> = ops.iter().copied().filter(|op| op + 1 != disk.cut).collect();
        older.shuffle(rng);
        older.truncate(count / 2);
        samples.extend(older.iter().map(|&op| Sample::one(op, Damage::Lost)));

        let tears = older.iter().flat_map(|&op| damages(disk, op).into_iter().skip(1).map(move |damage| (op, damage)));
        let mut tears: Vec<Loss> = tears.collect();
        tears.shuffle(rng);
        tears.truncate(count.saturating_sub(samples.len()) * 2 / 3);
        samples.extend(tears.into_iter().map(|(op, damage)| Sample::one(op, damage)));
    }
    samples.resize_with(count, || Sample::Random);
    samples
}

pub enum Sample {
    These(Vec<Loss>),
    /// All that is not synced is lost.
    Everything,
    /// Names are kept, and this happens to every write.
    Data(Damage),
    /// Data is kept, and every change of names is lost.
    Names,
    Random,
}

impl Sample {
    fn one(op: usize, damage: Damage) -> Self {
        Self::These(vec![(op, damage)])
    }

    pub fn losses(self, disk: &Disk, rng: &mut Rng) -> Vec<Loss> {
        let ops = || disk.unsynced().values().flatten().copied();
        let mut losses: Vec<Loss> = match self {
            Self::These(losses) => losses,
            Self::Everything => ops().filter(|op| op + 1 != disk.cut).map(|op| (op, Damage::Lost)).collect(),
            Self::Data(damage) => ops()
                .filter(|&op| !is_name(disk, op) && damages(disk, op).contains(&damage))
                .map(|op| (op, damage))
                .collect(),
            Self::Names => disk.unsynced().values().flat_map(|ops| lose(&droppable_names(disk, ops))).collect(),
            Self::Random => {
                // From a couple of operations to most of them, with every order of magnitude as likely.
                let share = (ops().count().max(2) as f64).powf(-rng.random::<f64>()).min(0.8);
                let damage = |op| {
                    let hit = rng.random_bool(share);
                    hit.then(|| damages(disk, op).choose(rng).map(|&damage| (op, damage)))?
                };
                ops().filter_map(damage).collect()
            }
        };
        losses.sort_unstable();
        with_later_names(disk, losses)
    }
}

/// Adds what the losses imply: a folder that loses a change loses the later ones too.
fn with_later_names(disk: &Disk, mut losses: Vec<Loss>) -> Vec<Loss> {
    let mut first_lost = BTreeMap::new();
    for &(op, _) in &losses {
        if let Some(folder) = disk.record.ops[op].folder() {
            first_lost.entry(folder).or_insert(op);
        }
    }
    for (folder, first) in first_lost {
        let later = disk.unsynced().get(&folder).into_iter().flatten().filter(|&&op| op > first && is_name(disk, op));
        losses.extend(later.map(|&op| (op, Damage::Lost)));
    }
    losses.sort_unstable();
    losses.dedup();
    losses
}

fn damages(disk: &Disk, op: usize) -> Vec<Damage> {
    let mut damages = disk.damages(op);
    damages.retain(|&damage| damage != Damage::Lost || op + 1 != disk.cut);
    damages
}

fn is_name(disk: &Disk, op: usize) -> bool {
    disk.record.ops[op].folder().is_some()
}

/// A folder's unsynced changes of names, unless the newest change is one of them and so holds the others.
fn droppable_names(disk: &Disk, ops: &[usize]) -> Vec<usize> {
    let names: Vec<usize> = ops.iter().copied().filter(|&op| is_name(disk, op)).collect();
    if names.last().is_some_and(|op| op + 1 == disk.cut) { Vec::new() } else { names }
}

fn lose(ops: &[usize]) -> Vec<Loss> {
    ops.iter().map(|&op| (op, Damage::Lost)).collect()
}

/// `base` with at most one option from each group, in every way, unless that makes more than `limit`.
fn combine(base: Vec<Loss>, groups: impl IntoIterator<Item = Options>, limit: usize) -> Option<Vec<Vec<Loss>>> {
    let mut states = vec![base];
    for options in groups {
        let known = states.len();
        known.checked_mul(options.len() + 1).filter(|&count| count <= limit)?;
        for option in &options {
            for index in 0..known {
                states.push([&states[index][..], option].concat());
            }
        }
    }
    states.iter_mut().for_each(|losses| losses.sort_unstable());
    (states.len() <= limit).then_some(states)
}
