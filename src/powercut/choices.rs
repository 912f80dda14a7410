//! Which states to try at one cut.
//!
//! A state that loses the newest change whole is a state of the cut before, so it is left out here.

use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};

use super::{
    damage::Damage,
    disk::{Disk, Loss},
    links::Step,
};
use crate::{seed::Rng, storage::record::Change};

/// Many sets of lost changes leave the same names, so this many are looked at for each state that may be tried.
const EFFORT: usize = 16;
/// How many operations before a cut count as recent.
const RECENT: usize = 16;

/// At least as many as the states at this cut, or else `limit`.
pub fn at_most(disk: &Disk, limit: usize) -> usize {
    if disk.journal.len() >= limit {
        return limit;
    }
    let mut count = droppable_from_journal(disk) + 1;
    for op in disk.unsynced().filter(|op| !disk.journal.contains(op)) {
        if count >= limit {
            break;
        }
        let damages = disk.damages(op).map_or(0, |damages| damages.count(limit));
        count = count.saturating_mul(damages + usize::from(!is_newest(disk, op)));
    }
    count.min(limit)
}

/// Every state, unless there are more than `limit`.
pub fn all(disk: &Disk, limit: usize) -> Option<Vec<Vec<Loss>>> {
    let mut states = Vec::new();
    for ordered in ordered_losses(disk, limit)? {
        let view = disk.view(&ordered);
        let room = limit.checked_sub(states.len()).filter(|&room| room > 0)?;
        let mut combined = vec![ordered];
        // Damage to a file that has no name in this state would not show.
        let shows = |&op: &usize| disk.record.ops[op].change().is_some_and(|(id, _)| disk.shows(&view, id));
        let mut resizes = Vec::new();
        for op in disk.unsynced().rev().filter(|&op| !disk.is_ordered(op)).filter(shows) {
            // Nor would damage to a write that a kept truncation does away with.
            let hiding: Vec<usize> = resizes.iter().copied().filter(|&resize| hides(disk, resize, op)).collect();
            let is_damaged = |losses: &[Loss], op: usize| losses.iter().any(|loss| loss.0 == op);
            let showing = (0..combined.len()).filter(|&at| hiding.iter().all(|&op| is_damaged(&combined[at], op)));
            let showing: Vec<usize> = showing.collect();
            let damages = disk.damages(op)?;
            for damage in damages.all().filter(|&damage| is_new(disk, op, damage)).take(room) {
                if combined.len() + showing.len() > room {
                    return None;
                }
                for &at in &showing {
                    combined.push([&combined[at][..], &[(op, damage)]].concat());
                }
            }
            resizes.extend(matches!(damages.change, Change::Resize(_)).then_some(op));
        }
        states.extend(combined);
    }
    states.iter_mut().for_each(|losses| losses.sort_unstable());
    Some(states)
}

/// Every way to lose changes whose fates are bound up with each other, fewest first, unless they exceed `limit`.
pub fn ordered_losses(disk: &Disk, limit: usize) -> Option<Vec<Vec<Loss>>> {
    if disk.model.has_journal() {
        let most = droppable_from_journal(disk);
        let last = |count: usize| lose(disk.journal.iter().skip(disk.journal.len() - count).copied());
        return (most < limit).then(|| (0..=most).map(last).collect());
    }
    let mut start = disk.names.view();
    disk.names.unsynced.last().filter(|&&op| is_newest(disk, op)).inspect(|&&op| start.keep(op));
    let states = disk.names.continuations(start, limit.saturating_mul(EFFORT))?;
    let states = states.into_iter().flat_map(|ops| with_removed_targets(disk, lose(ops)));
    Some(states.take(limit + 1).collect::<Vec<_>>()).filter(|states| states.len() <= limit)
}

/// A state, and those in which its lost renames take the names that they replaced with them.
pub fn with_removed_targets(disk: &Disk, losses: Vec<Loss>) -> impl Iterator<Item = Vec<Loss>> + use<> {
    let view = disk.view(&losses);
    let renames: Vec<usize> =
        (0..losses.len()).filter(|&at| disk.endangered(&view, losses[at].0).is_some()).take(31).collect();
    (0..1_u32 << renames.len()).map(move |bits| {
        let mut losses = losses.clone();
        for (bit, &at) in renames.iter().enumerate() {
            if bits >> bit & 1 == 1 {
                losses[at].1 = Damage::TargetRemoved;
            }
        }
        losses
    })
}

/// Up to `count` states, the likeliest to break first: nothing lost, whole classes lost, one operation left out,
/// one torn, then random mixtures. They are made on demand, since each may be as long as the record.
pub fn sample(disk: &Disk, count: usize, rng: &mut Rng) -> Vec<Sample> {
    let mut samples = vec![Sample::These(Vec::new())];
    if count > 1 {
        let (newest, mut older): (Vec<_>, Vec<_>) = disk.unsynced().partition(|&op| is_newest(disk, op));
        let has_names = older.iter().any(|&op| disk.is_ordered(op));
        let classes = [
            (Sample::Everything, true),
            (Sample::DataLost, has_names),
            (Sample::Zeros, true),
            (Sample::NamesFrom(0), has_names),
        ];
        samples.extend(classes.into_iter().filter_map(|(sample, is_different)| is_different.then_some(sample)));
        samples.extend(newest.into_iter().flat_map(|op| tears(disk, op, rng)).map(Sample::One));

        older.shuffle(rng);
        // The last few steps are the likeliest to matter, and could be hidden among thousands.
        older.sort_by_key(|&op| op + RECENT < disk.cut);
        older.truncate(count / 2);
        samples.extend(older.iter().map(|&op| Sample::Without(op)));

        let mut tears: Vec<Loss> = older.iter().flat_map(|&op| tears(disk, op, rng)).collect();
        tears.shuffle(rng);
        tears.truncate(count.saturating_sub(samples.len()) * 2 / 3);
        samples.extend(tears.into_iter().map(Sample::One));
    }
    samples.resize_with(count, || Sample::Random);
    samples
}

pub enum Sample {
    These(Vec<Loss>),
    One(Loss),
    /// All that is not synced is lost.
    Everything,
    /// Names are kept, and all else is lost.
    DataLost,
    /// Names and sizes are kept, and every write that grows a file leaves zeros.
    Zeros,
    /// Data is kept, and every change of names from this operation on is lost.
    NamesFrom(usize),
    /// One operation is lost, with the later changes of names if they depend on it.
    Without(usize),
    Random,
}

impl Sample {
    pub fn losses(self, disk: &Disk, rng: &mut Rng) -> Vec<Loss> {
        let older = || disk.losable().filter(|&op| !is_newest(disk, op));
        let names_from = |first: usize| lose(older().filter(|&op| op >= first && disk.is_ordered(op)));
        let mut losses: Vec<Loss> = match self {
            Self::These(losses) => return losses,
            Self::One(loss) => vec![loss],
            Self::Everything => lose(older()),
            Self::DataLost => lose(older().filter(|&op| !disk.is_ordered(op))),
            Self::Zeros => {
                let grows = |&op: &usize| matches!(disk.record.ops[op].change(), Some((_, Change::Write(write))) if write.grows);
                disk.unsynced().filter(grows).map(|op| (op, Damage::Zeros)).collect()
            }
            Self::NamesFrom(first) => names_from(first),
            Self::Without(op) if disk.allows(&lose([op])) => lose([op]),
            Self::Without(op) => names_from(op),
            Self::Random => {
                // From a couple of operations to most of them, with every order of magnitude as likely.
                let share = (disk.unsynced().count().max(2) as f64).powf(-rng.random::<f64>()).min(0.8);
                let damage = |op| {
                    let mut damages = rng.random_bool(share).then(|| disk.damages(op))??.some(rng);
                    damages.retain(|&damage| is_new(disk, op, damage));
                    Some((op, *damages.choose(rng)?))
                };
                disk.unsynced().filter_map(damage).collect()
            }
        };
        losses.sort_unstable();
        disk.nearest(losses)
    }
}

fn hides(disk: &Disk, resize: usize, write: usize) -> bool {
    match [resize, write].map(|op| disk.record.ops[op].change()) {
        [Some((file, Change::Resize(size))), Some((id, Change::Write(data)))] => {
            file == id && write < resize && *size <= data.offset
        }
        _ => false,
    }
}

fn tears(disk: &Disk, op: usize, rng: &mut Rng) -> Vec<Loss> {
    let damages = disk.damages(op).map(|damages| damages.some(rng)).unwrap_or_default();
    damages.into_iter().filter(|&damage| damage != Damage::Lost).map(|damage| (op, damage)).collect()
}

/// None, if the newest change is in it and so holds the others.
fn droppable_from_journal(disk: &Disk) -> usize {
    if disk.journal.last().is_some_and(|&op| is_newest(disk, op)) { 0 } else { disk.journal.len() }
}

/// Half of an exchange does not count, since no earlier cut has the other half alone. Nor does a rename whose loss can
/// take a name with it.
fn is_newest(disk: &Disk, op: usize) -> bool {
    let links = &disk.names.links;
    let is_exchange = |step: &Step| step.gives.iter().any(|&entry| links.entries[entry].swaps.is_some());
    op + 1 == disk.cut && links.steps.get(&op).is_none_or(|step| !is_exchange(step) && step.endangers.is_none())
}

fn is_new(disk: &Disk, op: usize, damage: Damage) -> bool {
    damage != Damage::Lost || !is_newest(disk, op)
}

fn lose(ops: impl IntoIterator<Item = usize>) -> Vec<Loss> {
    ops.into_iter().map(|op| (op, Damage::Lost)).collect()
}
