//! One state of the root: its fingerprint, and its way onto a real file system.

use std::{
    collections::HashMap,
    fs::{self, File, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::{sys::stat::Mode, unistd::mkfifo};
use sha2::{Digest, Sha256};

use super::{
    content::{BLOCK, Content},
    record::{Body, Id, Node, ROOT},
};
use crate::sys::tree::remove_tree;

pub type Fingerprint = [u8; 32];

struct Entry {
    path: PathBuf,
    id: Id,
    node: Arc<Node>,
    parent: Option<usize>,
    /// The earlier entry of which this is a hard link.
    same_as: Option<usize>,
}

/// Parents come before their children.
pub struct Tree(Vec<Entry>);

impl Tree {
    pub fn walk(node: impl Fn(Id) -> Arc<Node>) -> Self {
        let mut entries = vec![Entry { path: PathBuf::new(), id: ROOT, node: node(ROOT), parent: None, same_as: None }];
        let mut files = HashMap::new();
        let mut next = 0;
        while let Some(folder) = entries.get(next).map(|entry| Arc::clone(&entry.node)) {
            for (name, &id) in folder.entries().into_iter().flatten() {
                // Half-kept renames can put a folder inside itself.
                if std::iter::successors(Some(next), |&at| entries[at].parent).any(|at| entries[at].id == id) {
                    continue;
                }
                let same_as = files.get(&id).copied();
                let node = same_as.map_or_else(|| node(id), |first: usize| Arc::clone(&entries[first].node));
                if node.content().is_some() {
                    files.entry(id).or_insert(entries.len());
                }
                entries.push(Entry { path: entries[next].path.join(name), id, node, parent: Some(next), same_as });
            }
            next += 1;
        }
        Self(entries)
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.0.iter().map(|entry| entry.id)
    }

    /// Equal for states that a check cannot tell apart, given how much was `printed`.
    pub fn fingerprint(&self, printed: usize) -> Fingerprint {
        let mut hasher = Sha256::new_with_prefix(printed.to_le_bytes());
        self.0.iter().for_each(|entry| entry.hash_into(&mut hasher));
        hasher.finalize().into()
    }

    /// A path at which the trees differ.
    pub fn difference<'a>(&'a self, other: &'a Self) -> Option<&'a Path> {
        let digests = |tree: &'a Self| -> HashMap<&Path, _> {
            let digest = |entry: &Entry| {
                let mut hasher = Sha256::new();
                entry.hash_into(&mut hasher);
                hasher.finalize()
            };
            tree.0.iter().map(|entry| (entry.path.as_path(), digest(entry))).collect()
        };
        let ours = digests(self);
        let theirs = digests(other);
        let paths = || self.0.iter().chain(&other.0).map(|entry| entry.path.as_path());
        let one_sided = paths().find(|path| ours.contains_key(path) != theirs.contains_key(path));
        one_sided.or_else(|| paths().find(|path| ours.get(path) != theirs.get(path)))
    }

    /// Creates the folder `place`. Symbolic links into `old_root` are pointed into it instead.
    ///
    /// Nothing is reused from an earlier state: a check may have changed those files, or may still hold them open.
    pub fn build(&self, place: &Path, old_root: &Path) -> io::Result<()> {
        for entry in &self.0 {
            let path = place.join(&entry.path);
            match (&entry.node.body, entry.same_as) {
                (_, Some(first)) => fs::hard_link(place.join(&self.0[first].path), path)?,
                (Body::Folder(_), _) => fs::create_dir(path)?,
                (Body::Fifo, _) => mkfifo(&path, Mode::from_bits_truncate(entry.node.mode))?,
                (Body::Symlink(target), _) => symlink(
                    target.strip_prefix(old_root).map_or_else(|_| target.clone(), |rest| place.join(rest)),
                    path,
                )?,
                (Body::File(content), _) => {
                    let file = File::create_new(path)?;
                    content.store(&file)?;
                    file.set_permissions(Permissions::from_mode(entry.node.mode))?;
                }
            }
        }
        // Last, because a folder may be read-only.
        for folder in self.0.iter().rev().filter(|entry| entry.node.entries().is_some()) {
            fs::set_permissions(place.join(&folder.path), Permissions::from_mode(folder.node.mode))?;
        }
        Ok(())
    }

    /// Undoes [`Self::build`]. Most checks change nothing, and then no folder needs to be listed.
    pub fn clear_away(&self, place: &Path) -> io::Result<()> {
        let unbuild = |entry: &Entry| {
            let path = place.join(&entry.path);
            if entry.node.entries().is_some() { fs::remove_dir(path) } else { fs::remove_file(path) }
        };
        // A check could have put a link to somewhere else in the place of a subfolder.
        let is_flat = self.0.iter().all(|entry| entry.parent.is_none_or(|parent| parent == 0));
        if is_flat && !place.is_symlink() && self.0.iter().rev().try_for_each(unbuild).is_ok() {
            Ok(())
        } else {
            remove_tree(place)
        }
    }

    /// Roughly the room that it takes, in bytes.
    pub fn size(&self) -> u64 {
        self.0.iter().map(|entry| BLOCK as u64 + entry.node.content().map_or(0, Content::size).min(1 << 40)).sum()
    }
}

impl Entry {
    fn hash_into(&self, hasher: &mut Sha256) {
        hasher.update(self.path.as_os_str().as_bytes());
        hasher.update([0]);
        hasher.update(self.node.mode.to_le_bytes());
        hasher.update(self.same_as.unwrap_or(0).to_le_bytes());
        match &self.node.body {
            Body::File(content) => {
                hasher.update(b"f");
                content.hash_into(hasher);
            }
            Body::Folder(_) => hasher.update(b"d"),
            Body::Symlink(target) => hasher.update([b"l", target.as_os_str().as_bytes(), b"\0"].concat()),
            Body::Fifo => hasher.update(b"p"),
        }
    }
}
