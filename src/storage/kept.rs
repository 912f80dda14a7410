//! Keeps broken states for the user, in a folder that no other user can enter.

use std::{
    collections::{HashMap, HashSet},
    env, fs, io,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};

use super::{
    record::{Body, Id, Node},
    scratch::{Scratch, Temporary, new_folder},
    state_folder::inode,
    tree::Tree,
};

/// In states of this size, a file that several have alike is stored once.
const LARGE_STATE: u64 = 64 << 20;

pub struct Kept {
    parent: PathBuf,
    prefix: &'static str,
    folder: Option<PathBuf>,
    count: usize,
    /// By the address of the node, which is held so that no other gets it.
    stored: HashMap<usize, (Arc<Node>, PathBuf)>,
    originals: Option<Temporary>,
}

impl Kept {
    /// Its folder is made for the first state.
    pub fn new(out: Option<&Path>, prefix: &'static str) -> Result<Self> {
        let parent = out.map_or_else(env::temp_dir, PathBuf::from);
        fs::create_dir_all(&parent)
            .with_context(|| format!("cannot create {}; choose another --out", parent.display()))?;
        Ok(Self { parent, prefix, folder: None, count: 0, stored: HashMap::new(), originals: None })
    }

    /// Moves a large root aside, so that its untouched files need no copy. `tree` is what it holds.
    pub fn take_originals(&mut self, scratch: &Scratch, tree: &Tree) -> Result<()> {
        if tree.room() < LARGE_STATE {
            return Ok(());
        }
        let parent = scratch.chosen.clone().unwrap_or_else(env::temp_dir);
        let originals = &self.originals.insert(Temporary(new_folder(&parent, "carolfi-setup-")?)).0.join("root");
        fs::rename(scratch.root(), originals)?;
        let changing: HashSet<Id> = tree.ids().collect();
        for (path, _, node) in tree.paths().into_iter().filter(|(_, id, _)| !changing.contains(id)) {
            let path = originals.join(path);
            // Another name may be the user's.
            if path.symlink_metadata().is_ok_and(|metadata| metadata.is_file() && metadata.nlink() == 1) {
                self.stored.insert(Arc::as_ptr(node).addr(), (Arc::clone(node), path));
            }
        }
        Ok(())
    }

    /// Returns the state's folder. Symbolic links into `root` are pointed into that instead.
    pub fn keep(&mut self, tree: &Tree, printed: &[u8], root: &Path) -> Result<PathBuf> {
        let folder = self.folder.take().map_or_else(|| new_folder(&self.parent, self.prefix), Ok)?;
        self.count += 1;
        let place = self.folder.insert(folder).join(format!("cause-{}", self.count));
        self.build(tree, &place, root)
            .and_then(|()| fs::write(place.with_extension("printed"), printed))
            .with_context(|| format!("cannot keep a broken state in {}; choose another --out", place.display()))?;
        Ok(place)
    }

    fn build(&mut self, tree: &Tree, place: &Path, root: &Path) -> io::Result<()> {
        if tree.room() < LARGE_STATE {
            self.stored.clear();
        }
        let paths = tree.paths();
        for &(ref path, _, node) in &paths {
            let path = place.join(path);
            match (&node.body, self.stored.get(&Arc::as_ptr(node).addr())) {
                (Body::Symlink(target), _) if let Ok(rest) = target.strip_prefix(root) => {
                    symlink(place.join(rest), path)?
                }
                (Body::File(_), Some((_, first))) if fs::hard_link(first, &path).is_ok() => {}
                _ => {
                    inode::create(node, &path)?;
                    self.stored.insert(Arc::as_ptr(node).addr(), (Arc::clone(node), path));
                }
            }
        }
        let mut folders = paths.iter().rev().filter(|(.., node)| node.entries().is_some());
        folders.try_for_each(|(path, _, node)| inode::set_attributes(node, &place.join(path)))
    }
}
