//! A real folder that holds one state after another. Each is made from the last, whatever a check did to that.

pub mod inode;
#[cfg(test)]
mod tests;
mod watcher;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use self::watcher::{Trace, Watcher};
use super::{
    record::{Id, Node, ROOT},
    scratch::remove,
    tree::Tree,
};
use crate::sys::lease;

/// A smaller state is built from nothing sooner than it is watched.
const WORTH_WATCHING: u64 = 256 << 10;

/// An inode that is known to be in the folder.
struct Built {
    node: Arc<Node>,
    /// Each with its folder. A file without any lies among the spares.
    names: Vec<(Id, OsString)>,
    entries: BTreeMap<OsString, Id>,
    /// The names at or below which a check did something.
    disturbed: BTreeSet<OsString>,
    /// A file's bytes, or a folder's entries, are not those of `node`.
    is_stale: bool,
}

pub struct StateFolder {
    path: PathBuf,
    /// Where a large file of the setup's waits while a state lacks it. It is on the same file system.
    spares: PathBuf,
    built: HashMap<Id, Built>,
    watcher: Option<Watcher>,
    /// Their modes and times come last, because a folder may be read-only.
    filled: Vec<(PathBuf, Arc<Node>)>,
}

impl StateFolder {
    pub fn new(path: PathBuf, spares: PathBuf) -> Self {
        Self { path, spares, built: HashMap::new(), watcher: None, filled: Vec::new() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn show(&mut self, tree: &Tree) -> io::Result<()> {
        self.show_at(tree, self.path.clone())
    }

    /// The same under a new name.
    pub fn show_at(&mut self, tree: &Tree, path: PathBuf) -> io::Result<()> {
        // Whatever gets in the way, building from nothing gives the same state.
        if self.update(tree, &path).is_err() {
            remove(&std::mem::replace(&mut self.path, path.clone()))?;
            self.watcher.iter().try_for_each(|_| remove(&self.spares))?;
            self.built.clear();
            self.filled.clear();
            if self.watcher.is_none() && tree.room() >= WORTH_WATCHING {
                self.watcher = Watcher::new();
            }
            self.create(ROOT, tree.root(), &path)?;
            self.fill(tree, ROOT, tree.root(), &path)?;
        }
        self.filled.drain(..).try_for_each(|(path, node)| inode::set_attributes(&node, &path))?;
        self.watcher.as_mut().map_or(Ok(()), Watcher::skip_traces)
    }

    fn update(&mut self, tree: &Tree, path: &Path) -> io::Result<()> {
        // A check in the test's own process may leave a file open, with its locks and its mappings.
        for id in self.follow_traces()? {
            if self.built.contains_key(&id) && !lease::is_unused(&self.path_of(id)) {
                self.forget(id);
            }
        }
        // For one that it closed meanwhile.
        self.follow_traces()?;
        self.built_mut(ROOT)?;
        if self.path != path {
            fs::rename(&self.path, path)?;
            self.path = path.into();
        }
        self.fill(tree, ROOT, tree.root(), path)
    }

    /// Returns the files that were opened.
    fn follow_traces(&mut self) -> io::Result<HashSet<Id>> {
        let mut opened = HashSet::new();
        for trace in self.watcher.as_mut().ok_or(io::ErrorKind::Unsupported)?.traces()? {
            match trace {
                Trace::Opened(id) => drop(opened.insert(id)),
                Trace::Written(id) => self.mark_stale(id),
                Trace::EntryWritten(folder, name) => {
                    self.entry(folder, &name).into_iter().for_each(|id| self.mark_stale(id))
                }
                Trace::NameChanged(folder, name) => {
                    self.entry(folder, &name).into_iter().for_each(|id| self.forget(id));
                    self.mark_disturbed(folder, &name);
                }
                Trace::Altered(id) => self.forget(id),
            }
        }
        Ok(opened)
    }

    fn entry(&self, folder: Id, name: &OsStr) -> Option<Id> {
        self.built.get(&folder)?.entries.get(name).copied()
    }

    fn path_of(&self, id: Id) -> PathBuf {
        match self.built.get(&id).and_then(|built| built.names.first()) {
            Some((folder, name)) => self.path_of(*folder).join(name),
            None if id == ROOT => self.path.clone(),
            None => self.spares.join(id.to_string()),
        }
    }

    fn mark_stale(&mut self, id: Id) {
        let Some(built) = self.built.get_mut(&id) else { return };
        built.is_stale = true;
        built.names.clone().iter().for_each(|(folder, name)| self.mark_disturbed(*folder, name));
    }

    fn mark_disturbed(&mut self, folder: Id, name: &OsStr) {
        if let Some(built) = self.built.get_mut(&folder)
            && built.disturbed.insert(name.into())
            && let Some((parent, name)) = built.names.first().cloned()
        {
            self.mark_disturbed(parent, &name);
        }
    }

    /// Whatever is under its names will be removed.
    fn forget(&mut self, id: Id) {
        let Some(built) = self.built.remove(&id) else { return };
        for (folder, name) in &built.names {
            self.built.get_mut(folder).map(|folder| folder.entries.remove(name));
            self.mark_disturbed(*folder, name);
        }
        built.entries.into_values().for_each(|entry| self.forget(entry));
    }

    fn built_mut(&mut self, id: Id) -> io::Result<&mut Built> {
        self.built.get_mut(&id).ok_or(io::ErrorKind::NotFound.into())
    }

    fn fill(&mut self, tree: &Tree, folder: Id, node: &Arc<Node>, path: &Path) -> io::Result<()> {
        let built = self.built_mut(folder)?;
        let old = std::mem::replace(&mut built.node, Arc::clone(node));
        let disturbed = std::mem::take(&mut built.disturbed);
        let mut names = disturbed.clone();
        let [before, now] = [&old, node].map(|node| node.untouched.as_ref().map(Arc::as_ptr));
        if std::mem::take(&mut built.is_stale) || before != now {
            names.extend(built.entries.keys().chain(tree.entries(node).map(|(name, ..)| name)).cloned());
        } else {
            names.extend([&old, node].into_iter().filter_map(|node| node.entries()).flat_map(BTreeMap::keys).cloned());
        }
        inode::unlock(&old, path)?;
        for name in names {
            let place = path.join(&name);
            let wanted = tree.entry(node, &name);
            match self.entry(folder, &name) {
                Some(id) if wanted.is_some_and(|(wanted, node)| wanted == id && self.is_alike(id, node)) => {}
                Some(_) => self.unlink(folder, &name, &place)?,
                None if disturbed.contains(&name) => remove(&place)?,
                None => {}
            }
            let Some((id, node)) = wanted else { continue };
            if self.entry(folder, &name).is_none() {
                self.link(id, node, &place)?;
                self.built_mut(id)?.names.push((folder, name.clone()));
                self.built_mut(folder)?.entries.insert(name, id);
            }
            let built = self.built_mut(id)?;
            if node.entries().is_some() {
                self.fill(tree, id, node, &place)?;
            } else if built.is_stale || !Arc::ptr_eq(&built.node, node) {
                inode::update(&built.node, std::mem::take(&mut built.is_stale), node, &place)?;
                built.node = Arc::clone(node);
            }
        }
        self.filled.push((path.into(), Arc::clone(node)));
        Ok(())
    }

    fn is_alike(&self, id: Id, node: &Node) -> bool {
        self.built.get(&id).is_some_and(|built| inode::is_alike(&built.node, node))
    }

    /// Gives the inode this further name, from where it is if it can.
    fn link(&mut self, id: Id, node: &Arc<Node>, place: &Path) -> io::Result<()> {
        let names = self.built.get(&id).map(|built| built.names.clone());
        match names {
            Some(names) if node.entries().is_some() || !self.is_alike(id, node) => {
                for (folder, name) in names {
                    self.unlink(folder, &name, &self.path_of(folder).join(&name))?;
                }
                self.create(id, node, place)
            }
            Some(names) if names.is_empty() => fs::rename(self.path_of(id), place),
            Some(_) => fs::hard_link(self.path_of(id), place),
            None => self.create(id, node, place),
        }
    }

    fn create(&mut self, id: Id, node: &Arc<Node>, place: &Path) -> io::Result<()> {
        inode::create(node, place)?;
        let is_folder = node.entries().is_some();
        self.watcher.iter_mut().for_each(|watcher| watcher.watch(id, place, is_folder));
        let node = Arc::clone(node);
        let built =
            Built { node, names: vec![], entries: BTreeMap::new(), disturbed: BTreeSet::new(), is_stale: is_folder };
        self.built.insert(id, built);
        Ok(())
    }

    fn unlink(&mut self, folder: Id, name: &OsStr, place: &Path) -> io::Result<()> {
        let Some(id) = self.built_mut(folder)?.entries.remove(name) else { return Ok(()) };
        let built = self.built_mut(id)?;
        built.names.retain(|own| own.0 != folder || own.1 != name);
        if !built.names.is_empty() {
            return fs::remove_file(place);
        }
        if built.node.content().is_some_and(|content| content.has_base()) {
            fs::create_dir_all(&self.spares)?;
            return fs::rename(place, self.path_of(id));
        }
        if built.node.entries().is_some() {
            inode::unlock(&built.node, place)?;
        }
        for name in built.entries.keys().cloned().collect::<Vec<_>>() {
            self.unlink(id, &name, &place.join(&name))?;
        }
        self.built.remove(&id);
        remove(place)
    }
}
