//! The model: what is durable at a cut, what is still in doubt, and the tree that results from losing some of that.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    ops::Range,
    sync::Arc,
};

use super::{
    damage::{Before, Damage, Damages, Later},
    links::{EntryId, Links, SlotId},
    model::Model,
    namespace::{Namespace, View},
    sizes::{self, Sizes},
};
use crate::storage::{
    content::{BLOCK, Content},
    record::{Action, Body, Change, Id, Node, ROOT, Record, Scope},
    tree::Tree,
};

/// An operation's index, and what became of it.
pub type Loss = (usize, Damage);

/// Unsynced changes are sorted by inode and then by key, so that a sync finds its own. A write's key is its offset.
const SIZE_OR_NAMES: u64 = u64::MAX - 1;
const ATTRIBUTES: u64 = u64::MAX;

/// A crash state. Every operation before the cut that is not among the losses was kept.
#[derive(Clone)]
pub struct State {
    pub cut: usize,
    /// In order of operation.
    pub losses: Vec<Loss>,
}

pub struct Disk<'a> {
    pub record: &'a Record,
    pub model: Model,
    pub cut: usize,
    /// How much had been printed by then.
    pub printed: usize,
    pub names: Namespace<'a>,
    /// The unsynced changes that are in the model's journal, if it has one.
    pub journal: BTreeSet<usize>,
    /// Each inode without its unsynced names and the changes in its queues.
    settled: Vec<Arc<Node>>,
    /// For each inode, the changes of its mode (`true`) and its other changes, from the first that is in doubt.
    queues: BTreeMap<(Id, bool), VecDeque<usize>>,
    unsynced: BTreeMap<(Id, u64, usize), Before>,
    /// For each inode, the changes of names that a sync of it may save, apart from its own.
    touched_by: HashMap<Id, VecDeque<usize>>,
    sizes: Vec<Sizes>,
    cleared_late: HashSet<usize>,
    /// How many of the record's allocations lie before the cut.
    allocations: usize,
    /// For each inode, the entries that a state can or will show. With none left, its changes are dropped.
    entries: Vec<BTreeSet<EntryId>>,
}

impl<'a> Disk<'a> {
    pub fn at(record: &'a Record, model: Model, cut: usize) -> Self {
        let links = Links::of(record, model);
        let mut entries = vec![BTreeSet::new(); record.nodes.len()];
        for (index, entry) in links.entries.iter().enumerate() {
            entries[entry.inode].insert(index);
        }
        let mut disk = Self {
            record,
            model,
            cut: 0,
            printed: 0,
            names: Namespace::new(links, record.ops.len()),
            journal: BTreeSet::new(),
            settled: record.nodes.clone(),
            queues: BTreeMap::new(),
            unsynced: BTreeMap::new(),
            touched_by: HashMap::new(),
            sizes: record.nodes.iter().map(|node| Sizes::new(node.content().map_or(0, Content::size))).collect(),
            cleared_late: if model.has_journal() { HashSet::new() } else { sizes::cleared_late(record) },
            allocations: 0,
            entries,
        };
        disk.advance_to(cut);
        disk
    }

    pub fn advance_to(&mut self, cut: usize) {
        while self.cut < cut {
            match &self.record.ops[self.cut].action {
                Action::Change(id, Change::Names { .. }) => self.add_names(*id),
                Action::Change(id, change) if *id == ROOT || !self.entries[*id].is_empty() => self.add(*id, change),
                Action::Change(..) => {}
                Action::Sync { scope, began } => self.sync(scope, *began),
                Action::Promise(text) => self.printed = text.end,
            }
            self.cut += 1;
            while let Some(&(_, id, end)) =
                self.record.allocations.get(self.allocations).filter(|next| next.0 < self.cut)
            {
                self.sizes[id].note_reached(end);
                self.allocations += 1;
            }
        }
    }

    /// A sync only rules states out, and the first half of an atomic rename has done all of it.
    pub fn has_new_states(&self) -> bool {
        self.record.before(self.cut).is_none_or(|op| match op.action {
            Action::Change(_, Change::Names { .. }) => self.names.unsynced.contains(&(self.cut - 1)),
            Action::Sync { .. } => false,
            _ => true,
        })
    }

    /// The changes that a cut here can damage, by inode. A file's writes come before its other changes.
    pub fn unsynced(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.unsynced.keys().map(|&(.., op)| op)
    }

    /// Those of them that it can take back whole.
    pub fn losable(&self) -> impl Iterator<Item = usize> {
        self.unsynced.iter().filter(|(_, before)| !before.is_size_synced).map(|(&(.., op), _)| op)
    }

    /// `None` unless the operation is an unsynced change.
    pub fn damages(&self, op: usize) -> Option<Damages<'_>> {
        let (id, change) = self.record.ops.get(op)?.change()?;
        let Later { last_growth, reached } = &self.sizes[id].later;
        let before = self.unsynced.get(&(id, key(change), op))?;
        Some(Damages {
            change,
            before,
            grows_later: *last_growth > op,
            writes_sectors_whole: self.model != Model::Posix,
            reached,
        })
    }

    /// Whether a change's fate is bound up with that of others.
    pub fn is_ordered(&self, op: usize) -> bool {
        self.record.ops[op].folder().is_some() || self.journal.contains(&op)
    }

    /// Whether a path leads to an inode.
    pub fn shows(&self, view: &View, id: Id) -> bool {
        let links = &self.names.links;
        let mut entries = self.entries[id].iter().take_while(|&&entry| links.entries[entry].since <= self.cut);
        id == ROOT || entries.any(|&entry| view.shows(entry))
    }

    /// The entry that a lost rename can take with it, if the view has that entry.
    pub fn endangered(&self, view: &View, op: usize) -> Option<EntryId> {
        let links = &self.names.links;
        links.steps.get(&op)?.endangers.filter(|&entry| view.holder(links.entries[entry].slot) == Some(entry))
    }

    pub fn view(&self, losses: &[Loss]) -> View<'_> {
        self.names.view_without(|op| damage_to(op, losses).is_some())
    }

    pub fn tree(&self, losses: &[Loss]) -> Tree {
        Tree::walk(self.nodes(losses))
    }

    /// Each inode as it is in a state.
    pub fn nodes(&self, losses: &[Loss]) -> impl Fn(Id) -> Arc<Node> {
        let view = self.view(losses);
        let mut names = HashMap::<Id, Vec<Change>>::new();
        for (folder, change) in self.names.slots_in_doubt().into_iter().map(|slot| self.holder(&view, slot)) {
            names.entry(folder).or_default().push(change);
        }
        let links = &self.names.links;
        let removed = losses
            .iter()
            .filter(|loss| loss.1 == Damage::TargetRemoved)
            .filter_map(|loss| self.endangered(&view, loss.0));
        for slot in removed.map(|entry| &links.slots[links.entries[entry].slot]) {
            names
                .entry(slot.folder)
                .or_default()
                .push(Change::Names { names: vec![(slot.name.clone(), None)], needs: None });
        }
        move |id| {
            let mut node = self.node(id, losses);
            names.get(&id).into_iter().flatten().for_each(|change| Arc::make_mut(&mut node).apply(change));
            node
        }
    }

    /// The nearest state that the model allows in which the losses at these positions are given back.
    pub fn give_back(&self, losses: &[Loss], positions: Range<usize>) -> Vec<Loss> {
        let end = losses.len().min(positions.end);
        let mut left = [&losses[..positions.start], &losses[end..]].concat();
        if self.model.has_journal() {
            let last_kept = losses[positions.start..end].iter().rfind(|(op, _)| self.journal.contains(op));
            left.retain(|(op, _)| !self.journal.contains(op) || last_kept.is_none_or(|(kept, _)| op > kept));
        }
        self.nearest(left)
    }

    /// A state that the model allows: a journal loses what follows a loss, and other models keep what is needed.
    pub fn nearest(&self, mut losses: Vec<Loss>) -> Vec<Loss> {
        if self.model.has_journal() {
            if let Some(&(first, _)) = losses.iter().find(|(op, _)| self.journal.contains(op)) {
                losses.extend(self.journal.range(first..).map(|&op| (op, Damage::Lost)));
                losses.sort_unstable();
                losses.dedup();
            }
        } else if !self.names.unsynced.is_empty() && losses.iter().any(|&(op, _)| self.is_ordered(op)) {
            let mut view = self.view(&losses);
            view.complete();
            losses.retain(|&(op, _)| !view.is_kept(op));
        }
        losses
    }

    /// Whether the losses of a state at a later cut make a state at this one.
    pub fn allows(&self, losses: &[Loss]) -> bool {
        let is_in_doubt = |&(op, damage): &Loss| {
            self.damages(op)
                .is_some_and(|damages| matches!(damage, Damage::Blocks { .. }) || damages.listed().contains(&damage))
        };
        losses.iter().all(is_in_doubt) && self.nearest(losses.to_vec()) == losses
    }

    /// An inode, with only the durable names if it is a folder.
    fn node(&self, id: Id, losses: &[Loss]) -> Arc<Node> {
        let mut node = Arc::clone(&self.settled[id]);
        // The file's size, while its content goes on beyond it.
        let mut size = None;
        for &op in self.queues.range((id, false)..=(id, true)).flat_map(|(_, queue)| queue) {
            let Some((_, change)) = self.record.ops[op].change() else { continue };
            let damage = damage_to(self.deciding(op), losses);
            match (damage, Arc::make_mut(&mut node)) {
                (None, node) => keep(self.record, op, node),
                (Some(Damage::Lost), _) => {}
                (Some(damage), node) => {
                    if let Body::File(content) = &mut node.body {
                        damage.apply(change, content);
                    }
                    node.take_time(self.record, op);
                }
            }
            size = match (damage, change) {
                (Some(Damage::TailNotCleared | Damage::NotFreed), Change::Resize(size)) => Some(*size),
                (None, Change::Resize(_)) => None,
                (None, Change::Write(write)) => size.map(|size| write.end().max(size)),
                (Some(damage), Change::Write(write)) => size.map(|size| {
                    let (parts, least) = damage.remains(write);
                    parts.last().map_or(0, |part| write.offset + part.end as u64).max(least).max(size)
                }),
                _ => size,
            };
        }
        if let Some(size) = size {
            Arc::make_mut(&mut node).apply(&Change::Resize(size));
        }
        node
    }

    /// The operation whose fate this one shares: itself, unless it is the second half of an atomic rename.
    fn deciding(&self, op: usize) -> usize {
        match self.record.ops[op].change() {
            Some((_, Change::Names { needs: Some(first), .. })) if !self.names.links.steps.contains_key(&op) => *first,
            _ => op,
        }
    }

    /// A folder, and the change that gives one of its names the inode that it has in a view.
    fn holder(&self, view: &View, slot: SlotId) -> (Id, Change) {
        let links = &self.names.links;
        let inode = view.holder(slot).map(|entry| links.entries[entry].inode);
        (links.slots[slot].folder, Change::Names { names: vec![(links.slots[slot].name.clone(), inode)], needs: None })
    }

    fn add(&mut self, id: Id, change: &Change) {
        let op = self.cut;
        let has_unsynced_changes =
            self.unsynced.range((id, 0, 0)..(id, ATTRIBUTES, 0)).any(|(_, it)| !it.is_size_synced);
        let before = self.sizes[id].note_change(op, change, has_unsynced_changes);
        self.journal.extend((self.model.has_journal() && key(change) == ATTRIBUTES).then_some(op));
        self.unsynced.insert((id, key(change), op), before);
        self.queues.entry((id, matches!(change, Change::Chmod(_)))).or_default().push_back(op);
    }

    fn add_names(&mut self, folder: Id) {
        self.queues.entry((folder, false)).or_default().push_back(self.cut);
        // Both halves of an exchange begin together, since no cut finds just the first one done.
        for op in [self.cut, self.cut + 1] {
            let links = &self.names.links;
            let Some(step) = links.steps.get(&op) else { continue };
            let begins = if step.completes.is_some() { op } else { step.time - 1 };
            let Some(folder) = self.record.ops[op].folder().filter(|_| begins == self.cut) else { continue };
            let named = step.gives.iter().map(|&entry| links.entries[entry].inode);
            for id in step.touches.iter().copied().chain(named.filter(|_| self.model == Model::Btrfs)) {
                self.touched_by.entry(id).or_default().push_back(op);
            }
            let before = Before { is_target_in_doubt: step.endangers.is_some(), ..Before::default() };
            self.names.add(op);
            self.unsynced.insert((folder, SIZE_OR_NAMES, op), before);
            self.journal.extend(self.model.has_journal().then_some(op));
        }
    }

    fn sync(&mut self, scope: &Scope, began: usize) {
        let between = |id: Id, first: u64, last: u64| self.unsynced.range((id, first, 0)..=(id, last, usize::MAX));
        let (id, own): (_, Vec<_>) = match scope {
            Scope::Everything => (ROOT, self.unsynced.iter().collect()),
            Scope::Inode(id) => (*id, between(*id, 0, ATTRIBUTES).collect()),
            Scope::Data(id, range) => {
                let writes = between(*id, range.start, range.end.max(range.start));
                let may_keep_old_size =
                    matches!(self.model, Model::Posix | Model::Ext4) && range.end < self.sizes[*id].current;
                let writes = writes.filter(|((.., op), before)| match self.record.ops[*op].change() {
                    // ext4 raises the size on the disk only for a write that needs a block or grows the file.
                    Some((_, Change::Write(write))) => {
                        let in_last_block =
                            |size: u64| size < write.end() && write.end() <= size.next_multiple_of(BLOCK as u64);
                        write.end() <= range.end
                            && !(may_keep_old_size
                                && !write.grows
                                && before.sizes_inside.iter().copied().any(in_last_block))
                    }
                    _ => false,
                });
                (*id, writes.chain(between(*id, SIZE_OR_NAMES, SIZE_OR_NAMES)).collect())
            }
        };
        let mut ops: Vec<usize> = own.into_iter().map(|(&(.., op), _)| op).filter(|&op| op < began).collect();
        ops.retain(|&op| !self.saves_only_size(op, scope));
        if self.model.has_journal() {
            let counts_names = matches!(scope, Scope::Inode(_)) || self.is_folder(id);
            let touching = if counts_names { self.take_touching(id, began) } else { Vec::new() };
            let last = ops.iter().copied().filter(|&op| self.needs_commit(op)).chain(touching).max();
            ops.extend(last.into_iter().flat_map(|last| self.journal.range(..=last)));
        } else {
            for op in self.take_touching(id, began) {
                let is_own = self.names.links.steps[&op].touches.contains(&id);
                ops.extend(if is_own { vec![op] } else { self.names.log_name(id, op) });
            }
        }
        ops.sort_unstable();
        ops.into_iter().for_each(|op| self.save(op));
    }

    /// A truncation clears the rest of its last block as a write would, and a sync may leave that in doubt.
    fn saves_only_size(&mut self, op: usize, scope: &Scope) -> bool {
        let Some((id, &Change::Resize(size))) = self.record.ops[op].change() else { return false };
        let Some(before) = self.unsynced.get_mut(&(id, SIZE_OR_NAMES, op)) else { return false };
        let block_end = size.next_multiple_of(BLOCK as u64);
        let is_elsewhere = matches!(scope, Scope::Data(_, range) if range.end <= size || block_end <= range.start);
        let is_to_come = self.cleared_late.contains(&op) && self.sizes[id].later.last_growth <= op;
        before.is_size_synced = size < before.size.min(block_end) && (is_elsewhere || is_to_come);
        before.is_size_synced
    }

    fn is_folder(&self, id: Id) -> bool {
        self.settled[id].entries().is_some()
    }

    fn take_touching(&mut self, id: Id, began: usize) -> Vec<usize> {
        let Some(ops) = self.touched_by.get_mut(&id) else { return Vec::new() };
        ops.drain(..ops.partition_point(|&op| op < began)).collect()
    }

    /// Whether saving a change commits the journal up to it. An overwrite does not, nor a time that may be as it was.
    fn needs_commit(&self, op: usize) -> bool {
        // What a file brings along from outside the root is recorded as it arrives, but happened earlier.
        let is_named =
            |id: Id| self.entries[id].first().is_none_or(|&entry| self.names.links.entries[entry].since <= op);
        match self.record.ops[op].change() {
            Some((id, Change::Write(write))) => write.grows && is_named(id),
            Some((_, Change::Times)) => false,
            change => change.is_some_and(|(id, _)| is_named(id)),
        }
    }

    fn save(&mut self, op: usize) {
        let record = self.record;
        let Some((id, change)) = record.ops[op].change() else { return };
        if self.unsynced.remove(&(id, key(change), op)).is_none() {
            return;
        }
        self.journal.remove(&op);
        match change {
            Change::Names { .. } => self.save_names(op),
            _ => self.settle((id, matches!(change, Change::Chmod(_)))),
        }
    }

    /// Folds the durable changes at the front of a queue into the inode.
    fn settle(&mut self, which: (Id, bool)) {
        let mut queue = self.queues.remove(&which).unwrap_or_default();
        while let Some(op) = queue.pop_front_if(|op| self.damages(self.deciding(*op)).is_none()) {
            keep(self.record, op, Arc::make_mut(&mut self.settled[which.0]));
        }
        if !queue.is_empty() {
            self.queues.insert(which, queue);
        }
    }

    fn save_names(&mut self, op: usize) {
        let retired = self.names.save(op);
        let links = &self.names.links;
        let retired_slots = retired.iter().map(|&entry| links.entries[entry].slot);
        for slot in retired_slots.chain(links.steps[&op].slots.iter().copied()).collect::<Vec<_>>() {
            let (folder, change) = self.holder(&self.names.view(), slot);
            Arc::make_mut(&mut self.settled[folder]).apply(&change);
            self.settle((folder, false));
        }
        for entry in retired {
            let id = self.names.links.entries[entry].inode;
            self.entries[id].remove(&entry);
            // Renames out of a folder bear on other folders.
            if self.entries[id].is_empty() && !self.is_folder(id) {
                self.queues.extract_if((id, false)..=(id, true), |_, _| true).for_each(drop);
                for ((.., op), _) in self.unsynced.extract_if((id, 0, 0)..(id + 1, 0, 0), |_, _| true) {
                    self.journal.remove(&op);
                }
            }
        }
    }
}

/// A change of names gives its folder only a time here, since the names come from the namespace.
fn keep(record: &Record, op: usize, node: &mut Node) {
    let Some((_, change)) = record.ops[op].change() else { return };
    if !matches!(change, Change::Names { .. }) {
        node.apply(change);
    }
    if !matches!(change, Change::Chmod(_)) {
        node.take_time(record, op);
    }
}

fn damage_to(op: usize, losses: &[Loss]) -> Option<Damage> {
    losses.binary_search_by_key(&op, |loss| loss.0).ok().map(|found| losses[found].1)
}

fn key(change: &Change) -> u64 {
    match change {
        Change::Write(write) => write.offset,
        Change::Resize(_) | Change::Names { .. } => SIZE_OR_NAMES,
        Change::Chmod(_) | Change::Times => ATTRIBUTES,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::{content::Content, record::Op};

    #[test]
    fn a_sync_covers_only_what_was_complete_when_it_began() {
        let bodies = [Body::Folder([("f".into(), 1)].into()), Body::File(Content::default())];
        let actions = [
            Action::Change(1, Change::Resize(1)),
            Action::Change(1, Change::Resize(2)),
            Action::Sync { scope: Scope::Inode(1), began: 1 },
        ];
        let modified = std::time::SystemTime::UNIX_EPOCH;
        let record = Record {
            nodes: bodies.map(|body| Arc::new(Node::new(0o700, modified, body))).into(),
            ops: actions
                .map(|action| Op { action, modified, text: String::new(), path: String::new(), source: Vec::new() })
                .into(),
            ..Record::default()
        };
        assert_eq!(Disk::at(&record, Model::Posix, 2).unsynced().collect::<Vec<_>>(), [0, 1]);
        assert_eq!(Disk::at(&record, Model::Posix, 3).unsynced().collect::<Vec<_>>(), [1]);
    }
}
