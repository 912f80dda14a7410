//! Finds the losses that lead to a given tree in a model, without listing all its states.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
    path::{Path, PathBuf},
};

use super::listing::{self, Item, Kind, Listing};
use crate::{
    powercut::{
        choices,
        damage::Damage,
        disk::{Disk, Loss},
        namespace::View,
    },
    storage::{
        content::BLOCK,
        record::{Body, Change, Id, ROOT},
    },
};

/// `None` only if the model has no such state at the disk's cut.
pub fn explain(disk: &Disk, tree: &Listing) -> Option<Vec<Loss>> {
    let losses = explain_but(disk, tree, |_| false)?;
    assert!(disk.allows(&losses) && Listing::of(&disk.tree(&losses)) == *tree, "{losses:?} do not lead to\n{tree}");
    Some(losses)
}

/// Takes any bytes for those of the files that are `excused`.
pub fn explain_but(disk: &Disk, tree: &Listing, excused: impl Fn(Id) -> bool) -> Option<Vec<Loss>> {
    let mut names = Names { disk, tree, excused: &excused, fitting: HashMap::new() };
    let mut ordered: Vec<Loss> = disk.unsynced().filter(|&op| disk.is_ordered(op)).map(lost).collect();
    ordered.sort_unstable();
    // That is all that a journal can lose, and what most trees lack.
    let found = (0..=ordered.len()).find_map(|first| names.with_rest(ordered[first..].to_vec()));
    if disk.model.has_journal() { found } else { found.or_else(|| names.back(&ordered, &[])) }
}

/// Goes through the changes of names from the last backwards, since each settles names that no earlier one can affect.
struct Names<'a> {
    disk: &'a Disk<'a>,
    tree: &'a Listing,
    excused: &'a dyn Fn(Id) -> bool,
    /// Whether an inode can be what is at a path.
    fitting: HashMap<(Id, PathBuf), bool>,
}

impl Names<'_> {
    fn back(&mut self, open: &[Loss], later_losses: &[Loss]) -> Option<Vec<Loss>> {
        let losses = [open, later_losses].concat();
        let Some((&last, earlier)) = open.split_last() else { return self.with_rest(losses) };
        let disk = self.disk;
        self.may_match(&disk.view(&losses), open, ROOT, Path::new("")).then_some(())?;
        self.back(earlier, &[&[last], later_losses].concat()).or_else(|| self.back(earlier, later_losses))
    }

    /// False only if no choice among the `open` changes, which the view lacks, gives a folder the wanted names.
    fn may_match(&mut self, view: &View, open: &[Loss], folder: Id, path: &Path) -> bool {
        let links = &self.disk.names.links;
        links.slots.iter().enumerate().filter(|(_, slot)| slot.folder == folder).all(|(index, slot)| {
            let path = path.join(slot.name);
            let holder = view.holder(index).map(|entry| &links.entries[entry]);
            let since = holder.map_or(0, |entry| entry.since);
            let mut changes = open.iter().filter(|(op, _)| *op >= since).map(|(op, _)| &links.steps[op]);
            if changes.any(|step| step.slots.contains(&index)) {
                let arrivals = slot.entries.iter().map(|&entry| &links.entries[entry]);
                let arrivals = arrivals.filter(|entry| open.iter().any(|(op, _)| Some(*op) == entry.op));
                return !self.tree.0.contains_key(&path) || arrivals.chain(holder).any(|it| self.fits(it.inode, &path));
            }
            let can_go =
                |op: usize| self.disk.endangered(view, op).is_some_and(|entry| links.entries[entry].slot == index);
            match holder {
                Some(_) if !self.tree.0.contains_key(&path) => view.lost().any(can_go),
                None => !self.tree.0.contains_key(&path),
                Some(entry) => self.fits(entry.inode, &path) && self.may_match(view, open, entry.inode, &path),
            }
        })
    }

    fn fits(&mut self, id: Id, path: &Path) -> bool {
        *self.fitting.entry((id, path.into())).or_insert_with(|| {
            let losses = |item| inode_losses(self.disk, id, item, &[], (self.excused)(id));
            self.tree.0.get(path).and_then(losses).is_some()
        })
    }

    fn with_rest(&self, losses: Vec<Loss>) -> Option<Vec<Loss>> {
        self.disk.allows(&losses).then_some(())?;
        choices::with_removed_targets(self.disk, losses).find_map(|losses| self.with_data(losses))
    }

    fn with_data(&self, mut losses: Vec<Loss>) -> Option<Vec<Loss>> {
        let Self { disk, tree, .. } = *self;
        let paths: BTreeMap<_, _> = disk.tree(&losses).paths().into_iter().skip(1).map(|it| (it.0, it.1)).collect();
        let ids: Vec<Id> = paths.keys().eq(tree.0.keys()).then(|| paths.into_values().collect())?;
        let whole = Listing::of(&disk.tree(&losses));
        for (position, ((&id, item), own)) in ids.iter().zip(tree.0.values()).zip(whole.0.values()).enumerate() {
            (own.first == item.first).then_some(())?;
            if position == item.first && own != item {
                losses.extend(inode_losses(disk, id, item, &losses, (self.excused)(id))?);
                losses.sort_unstable();
            }
        }
        Some(losses)
    }
}

fn lost(op: usize) -> Loss {
    (op, Damage::Lost)
}

fn inode_losses(disk: &Disk, id: Id, item: &Item, given: &[Loss], is_excused: bool) -> Option<Vec<Loss>> {
    let initial = &disk.record.nodes[id];
    let changes = disk.record.ops[..disk.cut].iter().enumerate().filter_map(|(index, op)| Some((index, op.change()?)));
    let changes: Vec<_> = changes.filter(|(_, (own, _))| *own == id).map(|(op, (_, change))| (op, change)).collect();
    let mut losses = Vec::new();
    let mut mode = initial.mode;
    for &(op, change) in changes.iter().rev().filter(|(op, _)| !given.contains(&lost(*op))) {
        let Change::Chmod(new) = *change else { continue };
        if new == item.mode || disk.damages(op).is_none() || disk.is_ordered(op) {
            mode = new;
            break;
        }
        losses.push(lost(op));
    }
    (mode == item.mode).then_some(())?;
    match (&item.kind, initial.content()) {
        (Kind::File(_), Some(_)) if is_excused => {}
        (Kind::File(wanted), Some(content)) => {
            let mut search = Search { disk, initial: listing::bytes(content), wanted, failed: HashSet::new() };
            let open = std::iter::once(0..wanted.len()).collect();
            losses.extend(search.back(&changes, Need { open, size: Size::NotReached })?);
        }
        (Kind::File(_), None) | (_, Some(_)) => return None,
        (Kind::Folder, None) => initial.entries().map(drop)?,
        (Kind::Symlink(wanted), None) => matches!(&initial.body, Body::Symlink(own) if own == wanted).then_some(())?,
    }
    Some(losses)
}

/// Goes through a file's changes from the last backwards, since each settles bytes that no earlier one can affect.
struct Search<'a> {
    disk: &'a Disk<'a>,
    initial: Vec<u8>,
    wanted: &'a [u8],
    failed: HashSet<(usize, Need)>,
}

/// What the earlier changes have yet to bring about.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Need {
    open: Vec<Range<usize>>,
    size: Size,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Size {
    NotReached,
    /// A write reached it, so nothing may exceed it.
    Reached,
    /// A truncation hides all earlier sizes.
    Set,
}

impl Search<'_> {
    fn back(&mut self, changes: &[(usize, &Change)], need: Need) -> Option<Vec<Loss>> {
        let Some((&(op, change), earlier)) = changes.split_last() else {
            let need = self.fill(need, 0, &self.initial)?;
            return self.resize(need, self.initial.len(), self.initial.len()).map(|_| Vec::new());
        };
        if self.failed.contains(&(op, need.clone())) {
            return None;
        }
        let damages = self.disk.damages(op).filter(|_| matches!(change, Change::Write(_) | Change::Resize(_)));
        for fate in std::iter::once(None).chain(damages.into_iter().flat_map(|damages| damages.all().map(Some))) {
            if let Some(mut losses) = self.undo(change, fate, need.clone()).and_then(|need| self.back(earlier, need)) {
                losses.extend(fate.map(|damage| (op, damage)));
                return Some(losses);
            }
        }
        self.failed.insert((op, need));
        None
    }

    fn undo(&self, change: &Change, fate: Option<Damage>, mut need: Need) -> Option<Need> {
        match (change, fate) {
            (Change::Write(write), _) => {
                let whole = || (std::iter::once(0..write.data.len()).collect(), 0);
                let (parts, least) = fate.map_or_else(whole, |damage| damage.remains(write));
                let offset = write.offset as usize;
                need = self.reach(need, parts.last().map_or(0, |part| offset + part.end).max(least as usize))?;
                parts.into_iter().try_fold(need, |need, part| self.fill(need, offset + part.start, &write.data[part]))
            }
            (&Change::Resize(size), _) => {
                let size = size as usize;
                let block_end = size.next_multiple_of(BLOCK);
                match fate {
                    None => self.resize(need, size, size),
                    Some(Damage::TailNotCleared) => self.resize(need, size, block_end),
                    Some(Damage::NotFreed) => self.resize(need, size, self.wanted.len()),
                    Some(Damage::TailCleared) => self.fill(need, size, &vec![0; block_end - size]),
                    Some(_) => Some(need),
                }
            }
            _ => Some(need),
        }
    }

    fn reach(&self, mut need: Need, size: usize) -> Option<Need> {
        if need.size == Size::NotReached && size == self.wanted.len() {
            need.size = Size::Reached;
        }
        (need.size == Size::Set || size <= self.wanted.len()).then_some(need)
    }

    fn resize(&self, need: Need, size: usize, zeros_from: usize) -> Option<Need> {
        let need = self.reach(need, size).filter(|need| need.size != Size::NotReached)?;
        let zeros = vec![0; self.wanted.len().saturating_sub(zeros_from)];
        self.fill(Need { size: Size::Set, ..need }, zeros_from, &zeros)
    }

    fn fill(&self, need: Need, offset: usize, bytes: &[u8]) -> Option<Need> {
        let mut open = Vec::new();
        for range in need.open {
            let start = offset.clamp(range.start, range.end);
            let end = (offset + bytes.len()).clamp(range.start, range.end);
            if start == end {
                open.push(range);
            } else {
                (self.wanted[start..end] == bytes[start - offset..end - offset]).then_some(())?;
                open.extend([range.start..start, end..range.end].into_iter().filter(|rest| !rest.is_empty()));
            }
        }
        Some(Need { open, ..need })
    }
}
