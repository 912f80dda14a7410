//! The model: what is durable at a cut, what is still in doubt, and the tree that results from losing some of that.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
    sync::Arc,
};

use super::{
    damage::Damage,
    model::Model,
    record::{Action, Body, Change, Id, Node, ROOT, Record, Scope},
    tree::Tree,
};

/// An operation's index, and what became of it.
pub type Loss = (usize, Damage);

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
    /// Each inode without the changes in its queue.
    settled: Vec<Arc<Node>>,
    /// For each inode, its changes from the first that is in doubt.
    queues: BTreeMap<Id, VecDeque<usize>>,
    /// For each inode, those of them that are not synced.
    unsynced: BTreeMap<Id, Vec<usize>>,
    synced: Vec<bool>,
    /// Folders whose queue waits for the other half of a rename.
    waiting: BTreeSet<Id>,
    /// How many names each inode has or will ever get. With none left it cannot show, so its changes are dropped.
    names_left: Vec<usize>,
}

impl<'a> Disk<'a> {
    pub fn at(record: &'a Record, model: Model, cut: usize) -> Self {
        let mut names_left = vec![0; record.nodes.len()];
        let initial = record.nodes.iter().filter_map(|node| node.entries()).flat_map(|names| names.values().copied());
        let given = record.ops.iter().filter_map(|op| match op.change()? {
            (_, Change::Names { names, .. }) => Some(names.iter().filter_map(|(_, id)| *id)),
            _ => None,
        });
        for id in initial.chain(given.flatten()).chain([ROOT]) {
            names_left[id] += 1;
        }
        let mut disk = Self {
            record,
            model,
            cut: 0,
            printed: 0,
            settled: record.nodes.clone(),
            queues: BTreeMap::new(),
            unsynced: BTreeMap::new(),
            synced: vec![false; record.ops.len()],
            waiting: BTreeSet::new(),
            names_left,
        };
        disk.advance_to(cut);
        disk
    }

    pub fn advance_to(&mut self, cut: usize) {
        while self.cut < cut {
            match &self.record.ops[self.cut].action {
                Action::Change(id, _) if self.can_show(*id) => {
                    self.queues.entry(*id).or_default().push_back(self.cut);
                    self.unsynced.entry(*id).or_default().push(self.cut);
                }
                Action::Change(..) => {}
                Action::Sync { scope, began } => self.sync(scope, *began),
                Action::Promise(text) => self.printed = text.end,
            }
            self.cut += 1;
        }
    }

    /// The changes that a cut here can damage, for each inode that has any.
    pub fn unsynced(&self) -> &BTreeMap<Id, Vec<usize>> {
        &self.unsynced
    }

    pub fn damages(&self, op: usize) -> Vec<Damage> {
        self.record.ops[op].change().map(|(_, change)| Damage::all_for(change)).unwrap_or_default()
    }

    pub fn tree(&self, losses: &[Loss]) -> Tree {
        Tree::walk(|id| self.node(id, losses))
    }

    /// The nearest state that the model allows in which the losses at these positions are given back. It is `losses`
    /// with at least those taken out, or else `None`.
    pub fn give_back(&self, losses: &[Loss], positions: Range<usize>) -> Option<Vec<Loss>> {
        let folder = |&(op, _): &Loss| self.record.ops[op].folder();
        let end = losses.len().min(positions.end);
        let folders: BTreeSet<_> = losses[positions.start..end].iter().filter_map(folder).collect();
        let earlier = losses[..positions.start].iter();
        let earlier = earlier.filter(|loss| folder(loss).is_none_or(|id| !folders.contains(&id)));
        Some(earlier.chain(&losses[end..]).copied().collect())
    }

    /// Whether the losses of a state at a later cut make a state at this one.
    pub fn allows(&self, losses: &[Loss]) -> bool {
        losses.iter().all(|&(op, _)| op < self.cut && !self.synced[op])
    }

    /// A folder always counts, because renames out of it bear on other folders.
    fn can_show(&self, id: Id) -> bool {
        self.names_left[id] > 0 || self.settled[id].entries().is_some()
    }

    fn node(&self, id: Id, losses: &[Loss]) -> Arc<Node> {
        let damage = |op: usize| losses.binary_search_by_key(&op, |loss| loss.0).ok().map(|found| losses[found].1);
        let mut node = Arc::clone(&self.settled[id]);
        for &op in self.queues.get(&id).into_iter().flatten() {
            let Some((_, change)) = self.record.ops[op].change() else { continue };
            if needed_by(change).is_some_and(|other| other >= self.cut || damage(other).is_some()) {
                continue;
            }
            match (damage(op), change, Arc::make_mut(&mut node)) {
                (None, _, node) => node.apply(change),
                (Some(damage), Change::Write(write), Node { body: Body::File(content), .. }) => {
                    damage.apply(write, content)
                }
                _ => {}
            }
            if damage(op) != Some(Damage::Lost) {
                Arc::make_mut(&mut node).take_time(self.record, op);
            }
        }
        node
    }

    fn sync(&mut self, scope: &Scope, began: usize) {
        let ids = match scope {
            Scope::Everything => self.unsynced.keys().copied().collect(),
            Scope::Inode(id) | Scope::Data(id, _) => vec![*id],
        };
        for &id in &ids {
            let mut ops = self.unsynced.remove(&id).unwrap_or_default();
            ops.retain(|&op| {
                let covered = self.record.ops[op].change().is_some_and(|(_, change)| covers(scope, change));
                self.synced[op] = op < began && covered;
                !self.synced[op]
            });
            if !ops.is_empty() {
                self.unsynced.insert(id, ops);
            }
        }
        for id in ids.into_iter().chain(std::mem::take(&mut self.waiting)) {
            self.settle(id);
        }
    }

    /// Folds the durable changes at the front of a queue into the inode.
    fn settle(&mut self, id: Id) {
        let Some(mut queue) = self.queues.remove(&id) else { return };
        let record = self.record;
        while let Some((_, change)) =
            queue.front().filter(|&&op| self.synced[op]).and_then(|&op| record.ops[op].change())
        {
            if needed_by(change).is_some_and(|other| !self.synced[other]) {
                self.waiting.insert(id);
                break;
            }
            self.forget_replaced_names(id, change);
            Arc::make_mut(&mut self.settled[id]).apply(change);
            queue.pop_front().inspect(|&op| Arc::make_mut(&mut self.settled[id]).take_time(record, op));
        }
        if !queue.is_empty() {
            self.queues.insert(id, queue);
        }
    }

    fn forget_replaced_names(&mut self, folder: Id, change: &Change) {
        let Change::Names { names, .. } = change else { return };
        for (name, _) in names {
            let Some(&id) = self.settled[folder].entries().and_then(|entries| entries.get(name)) else { continue };
            self.names_left[id] -= 1;
            if !self.can_show(id) {
                self.queues.remove(&id);
                self.unsynced.remove(&id);
            }
        }
    }
}

fn needed_by(change: &Change) -> Option<usize> {
    match change {
        Change::Names { needs, .. } => *needs,
        _ => None,
    }
}

fn covers(scope: &Scope, change: &Change) -> bool {
    match (scope, change) {
        (Scope::Data(_, range), Change::Write(write)) => range.start <= write.offset && write.end() <= range.end,
        (Scope::Data(..), Change::Chmod(_) | Change::Times) => false,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::powercut::{content::Content, record::Op};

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
        assert_eq!(Disk::at(&record, Model::Posix, 2).unsynced()[&1], [0, 1]);
        assert_eq!(Disk::at(&record, Model::Posix, 3).unsynced()[&1], [1]);
    }
}
