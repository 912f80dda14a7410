//! One state of the root.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    sync::Arc,
};

use xxhash_rust::xxh3::Xxh3;

use super::record::{Body, Id, Node, ROOT};

pub type Fingerprint = u128;

/// The inodes that have a name, apart from the untouched ones, which their folders hold.
pub struct Tree {
    nodes: BTreeMap<Id, Arc<Node>>,
    /// The same, each folder before its entries.
    order: Vec<Id>,
}

impl Tree {
    /// A folder keeps only the first name that it is found under.
    pub fn walk(node: impl Fn(Id) -> Arc<Node>) -> Self {
        let mut tree = Self { nodes: BTreeMap::from([(ROOT, node(ROOT))]), order: vec![ROOT] };
        let mut next = 0;
        while let Some(&parent) = tree.order.get(next) {
            let folder = Arc::clone(&tree.nodes[&parent]);
            for (name, &id) in folder.entries().into_iter().flatten() {
                match tree.nodes.entry(id) {
                    Entry::Vacant(place) => {
                        place.insert(node(id));
                        tree.order.push(id);
                    }
                    Entry::Occupied(known) if known.get().entries().is_some() => tree.remove_name(parent, name),
                    Entry::Occupied(_) => {}
                }
            }
            next += 1;
        }
        tree
    }

    fn remove_name(&mut self, folder: Id, name: &OsStr) {
        if let Some(Node { body: Body::Folder(entries), .. }) = self.nodes.get_mut(&folder).map(Arc::make_mut) {
            entries.remove(name);
        }
    }

    /// Without the untouched ones.
    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.order.iter().copied()
    }

    pub fn root(&self) -> &Arc<Node> {
        &self.nodes[&ROOT]
    }

    pub fn entry<'a>(&'a self, folder: &'a Node, name: &OsStr) -> Option<(Id, &'a Arc<Node>)> {
        match folder.entries()?.get(name) {
            Some(id) => Some((*id, &self.nodes[id])),
            None => folder.untouched.as_ref()?.entries.get(name).map(|(id, node)| (*id, node)),
        }
    }

    /// With the untouched ones.
    pub fn entries<'a>(&'a self, folder: &'a Node) -> impl Iterator<Item = (&'a OsString, Id, &'a Arc<Node>)> {
        let changing = folder.entries().into_iter().flatten().map(|(name, id)| (name, *id, &self.nodes[id]));
        let untouched = folder.untouched.iter().flat_map(|untouched| &untouched.entries);
        changing.chain(untouched.map(|(name, (id, node))| (name, *id, node)))
    }

    /// Every name, each folder before its entries.
    pub fn paths(&self) -> Vec<(PathBuf, Id, &Arc<Node>)> {
        let mut paths = vec![(PathBuf::new(), ROOT, self.root())];
        let mut next = 0;
        while let Some((folder, _, node)) = paths.get(next).cloned() {
            paths.extend(self.entries(node).map(|(name, id, node)| (folder.join(name), id, node)));
            next += 1;
        }
        paths
    }

    /// Equal for states of one record that a check cannot tell apart, given how much was `printed`.
    pub fn fingerprint(&self, printed: usize) -> Fingerprint {
        let positions: BTreeMap<Id, usize> = self.ids().zip(0..).collect();
        let mut hasher = Xxh3::new();
        hasher.update(&printed.to_le_bytes());
        for (id, node) in self.ids().map(|id| (id, &self.nodes[&id])) {
            let holder = node.untouched.as_ref().map(|_| id);
            for number in [Some(node.mode as usize), node.modified_by, holder] {
                hasher.update(&number.unwrap_or(usize::MAX).to_le_bytes());
            }
            match &node.body {
                Body::File(content) => {
                    hasher.update(b"f");
                    content.hash_into(&mut hasher);
                }
                Body::Folder(entries) => {
                    hasher.update(b"d");
                    for (name, id) in entries {
                        [name.as_bytes(), b"/", &positions[id].to_le_bytes()].iter().for_each(|it| hasher.update(it));
                    }
                    hasher.update(b"/");
                }
                Body::Symlink(target) => hasher.update(&[b"l", target.as_os_str().as_bytes(), b"\0"].concat()),
                Body::Fifo => hasher.update(b"p"),
            }
        }
        hasher.digest128()
    }

    /// Roughly the bytes that it takes on a disk.
    pub fn room(&self) -> u64 {
        self.nodes.values().map(|node| node.room()).sum()
    }
}
