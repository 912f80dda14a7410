//! Which names there are when some changes of names are kept, and which sets of them can be kept together.
//!
//! A link is where its last kept change put it, and a name belongs to the last link that was kept there. So the order
//! in which changes are applied makes no difference, and those that are durable can be applied ahead of the others.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::links::{Entry, EntryId, Exit, LinkId, Links, SlotId};
use crate::storage::record::{Id, ROOT};

/// The names with only the durable changes applied.
pub struct Namespace<'a> {
    pub links: Links<'a>,
    /// The changes that a cut can still take back.
    pub unsynced: BTreeSet<usize>,
    /// Those of them that no cut takes back before a time.
    held_until: HashMap<usize, usize>,
    /// The time of the last change so far.
    now: usize,
    durable: Vec<bool>,
    /// For each link, the time of its last change.
    progress: Vec<usize>,
    /// The same for each run of a link's entries in one folder, by its first entry.
    run_progress: Vec<usize>,
    /// For each slot, the last entry that arrived.
    newest: Vec<Option<EntryId>>,
    /// Entries that no state can show any more.
    retired: Vec<bool>,
}

/// The names with some of the unsynced changes applied too.
#[derive(Clone)]
pub struct View<'a> {
    base: &'a Namespace<'a>,
    kept: BTreeSet<usize>,
    progress: BTreeMap<LinkId, usize>,
    run_progress: BTreeMap<EntryId, usize>,
    newest: BTreeMap<SlotId, EntryId>,
}

impl<'a> Namespace<'a> {
    pub fn new(links: Links<'a>, operations: usize) -> Self {
        let initial = |entries: &[EntryId]| entries.first().copied().filter(|&entry| links.entries[entry].since == 0);
        Self {
            unsynced: BTreeSet::new(),
            held_until: HashMap::new(),
            now: 0,
            durable: vec![false; operations],
            progress: vec![0; links.links.len()],
            run_progress: vec![0; links.entries.len()],
            newest: links.slots.iter().map(|slot| initial(&slot.entries)).collect(),
            retired: vec![false; links.entries.len()],
            links,
        }
    }

    pub fn add(&mut self, op: usize) {
        self.unsynced.insert(op);
        self.now = self.links.steps[&op].time;
    }

    /// Makes a change durable. Returns the entries that no state can show from now on.
    pub fn save(&mut self, op: usize) -> Vec<EntryId> {
        self.unsynced.remove(&op);
        self.held_until.remove(&op);
        self.durable[op] = true;
        let links = &self.links;
        let step = &links.steps[&op];
        let mut passed = Vec::<EntryId>::new();
        let mut between = |entries: &[EntryId], start: usize| {
            let entries = &entries[entries.partition_point(|&entry| links.entries[entry].since < start)..];
            passed.extend(entries.iter().take_while(|&&entry| links.entries[entry].since < step.time));
        };
        for &entry in step.gives.iter().chain(&step.removes).chain(&step.completes) {
            let Entry { link, run, .. } = links.entries[entry];
            between(&links.links[link], self.progress[link].min(self.run_progress[run].max(links.entries[run].since)));
            if step.completes.is_none() {
                self.progress[link] = self.progress[link].max(step.time);
                self.run_progress[run] = self.run_progress[run].max(step.time);
            }
        }
        for &entry in &step.gives {
            let slot = links.entries[entry].slot;
            between(&links.slots[slot].entries, self.newest[slot].map_or(0, |newest| links.entries[newest].since));
            self.newest[slot] = self.newest[slot].max(Some(entry));
        }
        let view = self.view();
        passed.retain(|&entry| view.has_left(entry) || view.newest(links.entries[entry].slot) > Some(entry));
        passed.retain(|&entry| !std::mem::replace(&mut self.retired[entry], true));
        passed
    }

    /// Btrfs logs an inode with the names that it has now, and with the new folders above them. A later rename or
    /// removal takes a name out of the log again. Returns the changes for which none will come.
    pub fn log_name(&mut self, id: Id, op: usize) -> Vec<usize> {
        let links = &self.links;
        let own = links.steps[&op].gives.iter().find(|&&entry| links.entries[entry].inode == id);
        let Some(&own) = own.filter(|&&entry| links.entries[entry].until > self.now) else { return Vec::new() };
        let durable = self.view();
        let above = links.path_at(links.folder_of(own), self.now).map(|folder| &links.entries[folder]);
        let new = above.take_while(|folder| durable.is_unmade(folder.link) && folder.since <= op);
        let mut until = usize::MAX;
        let held = std::iter::once(&links.entries[own]).chain(new).filter_map(|entry| {
            until = until.min(entry.until);
            Some((entry.op?, until))
        });
        let (for_good, for_now): (Vec<_>, Vec<_>) = held.partition(|&(_, until)| until == usize::MAX);
        for (op, until) in for_now {
            let known = self.held_until.entry(op).or_default();
            *known = until.max(*known);
        }
        for_good.into_iter().map(|(op, _)| op).collect()
    }

    pub fn view(&self) -> View<'_> {
        View {
            base: self,
            kept: BTreeSet::new(),
            progress: BTreeMap::new(),
            run_progress: BTreeMap::new(),
            newest: BTreeMap::new(),
        }
    }

    pub fn view_without(&self, is_lost: impl Fn(usize) -> bool) -> View<'_> {
        let mut view = self.view();
        self.unsynced.iter().filter(|&&op| !is_lost(op)).for_each(|&op| view.keep(op));
        view
    }

    /// The names that the unsynced changes bear on.
    pub fn slots_in_doubt(&self) -> BTreeSet<SlotId> {
        self.unsynced.iter().flat_map(|op| &self.links.steps[op].slots).copied().collect()
    }

    /// One set of lost changes for each different set of names that `start` can be continued to, or `None` if it
    /// takes more than `effort` tries to find them all.
    pub fn continuations(&self, mut start: View, effort: usize) -> Option<Vec<Vec<usize>>> {
        // Each try takes as long as there are changes, and each change adds a try to all that follow.
        if self.unsynced.len().pow(2) / 2 > effort {
            return None;
        }
        self.unsynced.iter().filter(|&&op| self.is_held(op)).for_each(|&op| start.keep(op));
        let slots = self.slots_in_doubt();
        let is_plain = slots.iter().all(|&slot| self.is_plain(slot));
        let summary = |view: &View| if is_plain { view.summary(&slots) } else { view.kept.iter().copied().collect() };
        let open: Vec<usize> = start.lost().collect();
        let mut views = BTreeMap::from([(summary(&start), start)]);
        let mut tries = 0;
        for op in open {
            tries += views.len();
            if tries > effort {
                return None;
            }
            for mut view in views.values().cloned().collect::<Vec<_>>() {
                view.keep(op);
                prefer_fuller(&mut views, summary(&view), view);
            }
        }
        let mut different = BTreeMap::new();
        for view in views.into_values().filter(View::is_possible) {
            let shown = slots.iter().filter_map(|&slot| view.holder(slot)).filter(|&entry| view.shows(entry));
            prefer_fuller(&mut different, shown.collect(), view);
        }
        let mut states: Vec<Vec<usize>> = different.values().map(|view| view.lost().collect()).collect();
        states.sort_by_key(Vec::len);
        Some(states)
    }

    fn is_held(&self, op: usize) -> bool {
        self.held_until.get(&op).is_some_and(|&time| self.now < time)
    }

    /// Whether it only ever holds files that nothing depends on, apart from their own renames.
    fn is_plain(&self, slot: SlotId) -> bool {
        let links = &self.links;
        let entries = &links.slots[slot].entries;
        let oldest = self.unsynced.first().copied().unwrap_or(self.now);
        let first = entries.partition_point(|&entry| links.entries[entry].until <= oldest);
        let entries = entries[first..].iter().map(|&entry| &links.entries[entry]);
        entries.take_while(|entry| entry.since <= self.now).all(|entry| {
            entry.swaps.is_none() && entry.outlives.is_empty() && !links.folders.contains_key(&entry.inode)
        })
    }
}

fn prefer_fuller<'a>(views: &mut BTreeMap<Vec<usize>, View<'a>>, key: Vec<usize>, view: View<'a>) {
    if views.get(&key).is_none_or(|known| known.kept.len() < view.kept.len()) {
        views.insert(key, view);
    }
}

impl View<'_> {
    pub fn keep(&mut self, op: usize) {
        let links = &self.base.links;
        let step = &links.steps[&op];
        self.kept.insert(op);
        for &entry in step.gives.iter().chain(&step.removes) {
            let Entry { link, run, .. } = links.entries[entry];
            self.progress.insert(link, self.progress(link).max(step.time));
            self.run_progress.insert(run, self.run_progress(run).max(step.time));
        }
        for &entry in &step.gives {
            let slot = links.entries[entry].slot;
            self.newest.insert(slot, self.newest(slot).map_or(entry, |newest| newest.max(entry)));
        }
    }

    pub fn lost(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.base.unsynced.iter().copied().filter(|op| !self.kept.contains(op))
    }

    pub fn is_kept(&self, op: usize) -> bool {
        self.base.durable[op] || self.kept.contains(&op)
    }

    pub fn is_possible(&self) -> bool {
        !self.lost().any(|op| self.depends_on(op))
    }

    /// Keeps what the kept changes depend on.
    pub fn complete(&mut self) {
        let mut lost: Vec<usize> = self.lost().rev().collect();
        loop {
            let before = lost.len();
            lost.retain(|&op| {
                let is_needed = self.depends_on(op);
                if is_needed {
                    self.keep(op);
                }
                !is_needed
            });
            if lost.len() == before {
                return;
            }
            // A chain of dependencies may run either way in time, and one pass follows it to its end.
            lost.reverse();
        }
    }

    pub fn holder(&self, slot: SlotId) -> Option<EntryId> {
        self.newest(slot).filter(|&entry| !self.has_left(entry))
    }

    /// Whether a path leads from the root to the entry.
    pub fn shows(&self, entry: EntryId) -> bool {
        let links = &self.base.links;
        let path = self.path(entry);
        path.iter().all(|&entry| self.holds(entry)) && path.last().is_some_and(|&top| links.folder_of(top) == ROOT)
    }

    /// Whether no change of a link is kept, not even its creation.
    pub fn is_unmade(&self, link: LinkId) -> bool {
        self.progress(link) == 0 && self.place(link).is_none()
    }

    fn entry(&self, entry: EntryId) -> &Entry {
        &self.base.links.entries[entry]
    }

    fn progress(&self, link: LinkId) -> usize {
        self.progress.get(&link).copied().unwrap_or(self.base.progress[link])
    }

    fn run_progress(&self, run: EntryId) -> usize {
        self.run_progress.get(&run).copied().unwrap_or(self.base.run_progress[run])
    }

    fn newest(&self, slot: SlotId) -> Option<EntryId> {
        self.newest.get(&slot).copied().or(self.base.newest[slot])
    }

    fn holds(&self, entry: EntryId) -> bool {
        self.holder(self.entry(entry).slot) == Some(entry)
    }

    fn has_left(&self, entry: EntryId) -> bool {
        let entry = self.entry(entry);
        self.run_progress(entry.run) > entry.since || self.progress(entry.link) > entry.since && self.has_exit(entry)
    }

    fn has_exit(&self, entry: &Entry) -> bool {
        match self.entry(entry.run).exit {
            Exit::Atomic => true,
            Exit::Half(half) => self.is_kept(half),
            Exit::Replaced => false,
        }
    }

    /// Where a link's last kept change put it. `None` if it was removed, or never made.
    fn place(&self, link: LinkId) -> Option<EntryId> {
        self.base.links.entry_at(link, self.progress(link))
    }

    fn place_of_folder(&self, folder: Id) -> Option<EntryId> {
        self.place(*self.base.links.folders.get(&folder)?)
    }

    /// An entry and those of the folders above it, until one has no place or is met again.
    fn path(&self, entry: EntryId) -> Vec<EntryId> {
        let mut path = Vec::new();
        let mut next = Some(entry);
        while let Some(entry) = next.filter(|entry| !path.contains(entry)) {
            path.push(entry);
            next = self.place_of_folder(self.base.links.folder_of(entry));
        }
        path
    }

    /// The time of the last kept change that took an entry's name, or did away with its folder.
    fn displaced_at(&self, entry: EntryId) -> Option<usize> {
        let links = &self.base.links;
        let path = self.path(entry);
        let top = links.folders.get(&links.folder_of(*path.last()?));
        let mut time = top.and_then(|&link| self.removed_at(link));
        for &above in path.iter().rev() {
            let Entry { slot, link, .. } = *self.entry(above);
            time = time.max(self.newest(slot).filter(|&newest| newest > above).map(|newest| self.entry(newest).since));
            // A folder that had not ended by then is moved out of the way, with all that is in it.
            time = time.filter(|&time| above == entry || links.entry_at(link, time).is_none());
        }
        time
    }

    fn removed_at(&self, link: LinkId) -> Option<usize> {
        Some(self.progress(link)).filter(|&time| time > 0 && self.place(link).is_none())
    }

    fn has_ended(&self, link: LinkId) -> bool {
        let time = self.place(link).map_or(self.removed_at(link), |entry| self.displaced_at(entry));
        time.is_some_and(|time| self.base.links.entry_at(link, time).is_none())
    }

    /// Whether the loss of a change would make something vanish that the workload never removed.
    fn depends_on(&self, op: usize) -> bool {
        self.base.is_held(op)
            || self.base.links.steps[&op].gives.iter().any(|&given| {
                let entry = self.entry(given);
                // Half an exchange leaves a name empty only where Btrfs does: for an inode that is not on the disk.
                let empties = |old: EntryId| self.newest(entry.slot) == Some(old) && self.has_left(old);
                if entry.swaps.is_some_and(empties) && (entry.was_synced || !self.is_unmade(entry.link)) {
                    return true;
                }
                if self.progress(entry.link) > entry.since {
                    return false;
                }
                let mut received = entry.receives.iter().take_while(|&&moved| self.entry(moved).since <= self.base.now);
                entry.previous.is_some_and(|previous| self.must_move(previous))
                    || entry.outlives.iter().any(|&link| self.has_ended(link))
                    || self.is_unmade(entry.link) && received.any(|&moved| self.is_only_place(moved))
            })
    }

    /// Whether a link is still at an entry that it was renamed from, and cannot stay there.
    fn must_move(&self, from: EntryId) -> bool {
        let links = &self.base.links;
        let Entry { link, inode, since, until, .. } = *self.entry(from);
        let is_wanted = |time: usize| until <= time && links.entry_at(link, time).is_some();
        let is_inside_itself = || self.path(from).last().is_some_and(|&top| links.folder_of(top) == inode);
        self.progress(link) == since && (self.displaced_at(from).is_some_and(is_wanted) || is_inside_itself())
    }

    /// Whether a link is in the folder to which it was moved, and its old name is gone without a sync having asked so.
    fn is_only_place(&self, moved: EntryId) -> bool {
        let links = &self.base.links;
        let Entry { link, previous: Some(previous), .. } = *self.entry(moved) else { return false };
        let old = self.entry(previous);
        self.place(link).is_some_and(|place| place >= moved && links.folder_of(place) == links.folder_of(moved))
            && old.op.is_none_or(|op| self.is_kept(op))
            && !matches!(self.entry(old.run).exit, Exit::Half(half) if self.base.durable[half])
            && !self.holds(previous)
    }

    /// All that bears on what later changes lead to, if the slots are plain.
    fn summary(&self, slots: &BTreeSet<SlotId>) -> Vec<usize> {
        let held = slots.iter().filter_map(|&slot| self.holder(slot)).flat_map(|held| {
            let entry = self.entry(held);
            [held, self.progress(entry.link), self.has_exit(entry).into()]
        });
        held.chain([usize::MAX]).chain(self.lost().filter(|&op| self.depends_on(op))).collect()
    }
}
