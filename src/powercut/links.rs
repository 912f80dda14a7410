//! A record's changes of names, as the history of each link.
//!
//! A link begins with a create or a `link`, goes through renames, and ends when it is removed or replaced. An entry
//! is its time under one name. Time 0 is the start, and time N + 1 is operation N.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
};

use super::model::Model;
use crate::storage::record::{Action, Change, Id, Record};

pub type EntryId = usize;
pub type LinkId = usize;
pub type SlotId = usize;

/// A name in a folder.
pub struct Slot<'a> {
    pub folder: Id,
    pub name: &'a OsString,
    /// Oldest first.
    pub entries: Vec<EntryId>,
}

pub struct Entry {
    pub slot: SlotId,
    pub link: LinkId,
    pub inode: Id,
    /// The operation that gives it.
    pub op: Option<usize>,
    pub since: usize,
    pub until: usize,
    /// The entry from which it was renamed.
    pub previous: Option<EntryId>,
    /// The link's first entry since it came into this folder.
    pub run: EntryId,
    /// Of such a first entry: how the link's name goes when it leaves the folder.
    pub exit: Exit,
    /// The entry whose name it takes in an exchange.
    pub swaps: Option<EntryId>,
    /// Whether its inode had been synced.
    pub was_synced: bool,
    /// Other links to its inode, in its folder, that ended while it was there.
    pub outlives: Vec<LinkId>,
    /// Entries that were moved into this folder, or below it, from elsewhere.
    pub receives: Vec<EntryId>,
}

#[derive(Clone, Copy)]
pub enum Exit {
    Atomic,
    /// By this second half of a rename, which can be lost alone.
    Half(usize),
    /// Only by the other half of an exchange, which replaces it.
    Replaced,
}

/// What one operation does, all or nothing.
#[derive(Default)]
pub struct Step {
    pub time: usize,
    pub gives: Vec<EntryId>,
    pub removes: Vec<EntryId>,
    /// The entry whose name goes, if this is the second half of a rename.
    pub completes: Option<EntryId>,
    /// The entry that it replaces, if that can go although this step is lost.
    pub endangers: Option<EntryId>,
    pub slots: Vec<SlotId>,
    /// The inodes that the file system counts as changed by it, so that a sync of one saves it.
    pub touches: Vec<Id>,
}

#[derive(Default)]
pub struct Links<'a> {
    pub slots: Vec<Slot<'a>>,
    pub entries: Vec<Entry>,
    /// Each link's entries, oldest first.
    pub links: Vec<Vec<EntryId>>,
    /// By operation. A rename that is atomic lies wholly in its first half, and the second has no step.
    pub steps: HashMap<usize, Step>,
    /// A folder has one link for all time, even if it leaves the root and comes back.
    pub folders: HashMap<Id, LinkId>,
}

type Edit<'a> = (Id, &'a OsString, Option<Id>);

struct Builder<'a> {
    record: &'a Record,
    model: Model,
    made: Links<'a>,
    slots: HashMap<(Id, &'a OsString), SlotId>,
    /// The entries that operations gave and have not ended, each after its inode and folder.
    live: BTreeSet<(Id, Id, EntryId)>,
    /// The time of each inode's last sync; `None` stands for everything.
    synced: HashMap<Option<Id>, usize>,
    last_sync: usize,
}

impl<'a> Links<'a> {
    pub fn of(record: &'a Record, model: Model) -> Self {
        let mut builder = Builder {
            record,
            model,
            made: Self::default(),
            slots: HashMap::new(),
            live: BTreeSet::new(),
            synced: HashMap::new(),
            last_sync: 0,
        };
        for (folder, node) in record.nodes.iter().enumerate() {
            for (name, &inode) in node.entries().into_iter().flatten() {
                let slot = builder.slot(folder, name);
                builder.give(slot, inode, 0, None);
            }
        }
        let names = |op: usize| match record.ops.get(op)?.change()? {
            (folder, Change::Names { names, needs }) => {
                Some((names.iter().map(move |(name, inode)| (folder, name, *inode)), *needs))
            }
            _ => None,
        };
        for op in 0..record.ops.len() {
            if let Action::Sync { scope, .. } = &record.ops[op].action {
                builder.synced.insert(scope.inode(), op + 1);
                builder.last_sync = op + 1;
            } else if let Some((edits, None)) = names(op) {
                let second_half = names(op + 1).filter(|(_, needs)| *needs == Some(op));
                builder.add(op, &edits.chain(second_half.into_iter().flat_map(|half| half.0)).collect::<Vec<_>>());
            }
        }
        builder.made
    }

    pub fn folder_of(&self, entry: EntryId) -> Id {
        self.slots[self.entries[entry].slot].folder
    }

    /// Where a link really was at a time.
    pub fn entry_at(&self, link: LinkId, time: usize) -> Option<EntryId> {
        let entries = &self.links[link];
        let begun = entries.partition_point(|&entry| self.entries[entry].since <= time);
        entries[..begun].last().copied().filter(|&entry| time < self.entries[entry].until)
    }

    /// The entries that really led to a folder at a time, from its own upwards.
    pub fn path_at(&self, folder: Id, time: usize) -> impl Iterator<Item = EntryId> {
        let own = move |folder: Id| self.entry_at(*self.folders.get(&folder)?, time);
        std::iter::successors(own(folder), move |&entry| own(self.folder_of(entry))).take(self.folders.len())
    }
}

impl<'a> Builder<'a> {
    fn slot(&mut self, folder: Id, name: &'a OsString) -> SlotId {
        *self.slots.entry((folder, name)).or_insert_with(|| {
            self.made.slots.push(Slot { folder, name, entries: Vec::new() });
            self.made.slots.len() - 1
        })
    }

    fn is_folder(&self, inode: Id) -> bool {
        self.record.nodes[inode].entries().is_some()
    }

    fn give(&mut self, slot: SlotId, inode: Id, since: usize, previous: Option<EntryId>) -> EntryId {
        let mut link = previous.map_or(self.made.links.len(), |previous| self.made.entries[previous].link);
        if self.is_folder(inode) {
            link = *self.made.folders.entry(inode).or_insert(link);
        }
        let made = &mut self.made;
        let stays = previous.filter(|&previous| made.folder_of(previous) == made.slots[slot].folder);
        if link == made.links.len() {
            made.links.push(Vec::new());
        }
        let entry = made.entries.len();
        made.links[link].push(entry);
        made.slots[slot].entries.push(entry);
        made.entries.push(Entry {
            slot,
            link,
            inode,
            op: since.checked_sub(1),
            since,
            until: usize::MAX,
            previous,
            run: stays.map_or(entry, |previous| made.entries[previous].run),
            exit: Exit::Atomic,
            swaps: None,
            was_synced: self.synced.contains_key(&Some(inode)),
            outlives: Vec::new(),
            receives: Vec::new(),
        });
        entry
    }

    fn add(&mut self, op: usize, edits: &[Edit<'a>]) {
        let time = op + 1;
        let slots: Vec<_> = edits.iter().map(|&(folder, name, _)| self.slot(folder, name)).collect();
        let held = |slot: &SlotId| self.made.slots[*slot].entries.last().copied();
        let mut ended: Vec<_> = slots.iter().filter_map(held).collect();
        ended.retain(|&entry| self.made.entries[entry].until > time);
        let mut step = Step { time, slots: slots.clone(), ..Step::default() };
        for &entry in &ended {
            self.made.entries[entry].until = time;
            self.live.remove(&(self.made.entries[entry].inode, self.made.folder_of(entry), entry));
        }
        for (&slot, &(folder, _, inode)) in slots.iter().zip(edits) {
            let Some(inode) = inode else { continue };
            let source = ended.iter().position(|&entry| self.made.entries[entry].inode == inode);
            let entry = self.give(slot, inode, time, source.map(|position| ended.remove(position)));
            self.live.insert((inode, folder, entry));
            step.gives.push(entry);
        }
        for &entry in &ended {
            let Entry { slot, link, inode, .. } = self.made.entries[entry];
            let folder = self.made.folder_of(entry);
            if let Some(&(.., other)) = self.live.range((inode, folder, 0)..(inode, folder + 1, 0)).next_back() {
                self.made.entries[other].outlives.push(link);
            }
            if step.gives.iter().all(|&given| self.made.entries[given].slot != slot) {
                step.removes.push(entry);
            }
        }
        for &entry in &step.gives {
            self.note_move(entry, step.gives.len() > 1);
        }
        step.touches = self.touched(&step, &ended);
        step.endangers = ended.first().copied().filter(|&replaced| self.is_endangered(replaced, &step));
        if let ([first, second], false) = (&step.gives[..], self.model.has_journal()) {
            let entries = &mut self.made.entries;
            entries[*first].swaps = entries[*second].previous;
            entries[*second].swaps = entries[*first].previous;
            entries[*second].op = Some(op + 1);
            let gives = step.gives.split_off(1);
            self.made
                .steps
                .insert(op + 1, Step { time, gives, slots, touches: step.touches.clone(), ..Step::default() });
        }
        self.made.steps.insert(op, step);
    }

    /// Does nothing unless the entry came from another folder.
    fn note_move(&mut self, entry: EntryId, is_exchange: bool) {
        let Entry { previous: Some(previous), inode, since, .. } = self.made.entries[entry] else { return };
        let [from, to] = [previous, entry].map(|entry| self.made.folder_of(entry));
        if from == to {
            return;
        }
        let [above_old, above_new] = [from, to].map(|folder| self.made.path_at(folder, since).collect::<Vec<_>>());
        for folder in above_new.into_iter().filter(|folder| !above_old.contains(folder)) {
            self.made.entries[folder].receives.push(entry);
        }
        if self.is_folder(inode) || self.model.has_journal() {
            return;
        }
        let Entry { slot, run, .. } = self.made.entries[previous];
        self.made.entries[run].exit = if is_exchange { Exit::Replaced } else { Exit::Half(since) };
        if !is_exchange {
            let half = Step { time: since, completes: Some(previous), slots: vec![slot], ..Step::default() };
            self.made.steps.insert(since, half);
        }
    }

    /// A rename takes the name that it replaces out of Btrfs's log, but puts the new one in only if its inode or its
    /// old folder is there too.
    fn is_endangered(&self, replaced: EntryId, step: &Step) -> bool {
        let Some(&Entry { previous, inode, .. }) = step.gives.first().map(|&entry| &self.made.entries[entry]) else {
            return false;
        };
        let since = self.made.entries[replaced].since;
        // What replaces a name and had none comes from outside the root.
        let source = previous.map(|moved| self.made.folder_of(moved));
        let is_synced_since = |id: &Option<Id>| self.synced.get(id).is_some_and(|&time| time > since);
        !self.model.has_journal()
            && source != Some(self.made.folder_of(replaced))
            && (1..self.last_sync).contains(&since)
            && ![None, source, Some(inode)].iter().any(is_synced_since)
            && self.record.synced_before_arrival.get(&inode).is_none_or(|&ops| ops < since)
    }

    fn touched(&self, step: &Step, ended: &[EntryId]) -> Vec<Id> {
        let is_exchange = step.gives.len() > 1;
        let folders = step.slots.iter().map(|&slot| self.made.slots[slot].folder);
        let inodes = step.gives.iter().chain(ended).map(|&entry| self.made.entries[entry].inode);
        match self.model {
            Model::Posix | Model::Btrfs => folders.filter(|_| is_exchange).collect(),
            // XFS does not log the files that it exchanges.
            Model::Xfs if is_exchange => folders.collect(),
            Model::Xfs | Model::Ext4 => folders.chain(inodes).collect(),
        }
    }
}
