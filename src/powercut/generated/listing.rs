//! A tree, real or of a model, in a form that can be compared and printed.

use std::{
    collections::BTreeMap,
    fmt,
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::storage::{
    content::Content,
    record::{Body, Id, Node, ROOT},
    tree::Tree,
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    File(Vec<u8>),
    Folder,
    Symlink(PathBuf),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    pub mode: u32,
    /// The position of the first path to its inode.
    pub first: usize,
    pub kind: Kind,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listing(pub BTreeMap<PathBuf, Item>);

impl Listing {
    pub fn read(root: &Path) -> io::Result<Self> {
        let mut items = Vec::new();
        for found in walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name() {
            let path = found?.into_path();
            let metadata = fs::symlink_metadata(&path)?;
            let kind = match metadata.file_type() {
                kind if kind.is_dir() => Kind::Folder,
                kind if kind.is_symlink() => Kind::Symlink(fs::read_link(&path)?),
                _ => Kind::File(fs::read(&path)?),
            };
            items.push((path.strip_prefix(root).unwrap().into(), metadata.ino(), metadata.mode() & 0o777, kind));
        }
        Ok(Self::new(&items))
    }

    pub fn of(tree: &Tree) -> Self {
        let item = |(path, (id, node)): (PathBuf, (Id, &Arc<Node>))| {
            let kind = match &node.body {
                Body::File(content) => Kind::File(bytes(content)),
                Body::Symlink(target) => Kind::Symlink(target.clone()),
                _ => Kind::Folder,
            };
            (path, id as u64, node.mode, kind)
        };
        let paths: BTreeMap<_, _> =
            tree.paths().into_iter().skip(1).map(|(path, id, node)| (path, (id, node))).collect();
        Self::new(&paths.into_iter().map(item).collect::<Vec<_>>())
    }

    fn new(items: &[(PathBuf, u64, u32, Kind)]) -> Self {
        let first = |inode: u64| items.iter().position(|item| item.1 == inode).unwrap();
        let item = |(path, inode, mode, kind): &(PathBuf, u64, u32, Kind)| {
            (path.clone(), Item { mode: *mode, first: first(*inode), kind: kind.clone() })
        };
        Self(items.iter().map(item).collect())
    }
}

/// Every path below the root, apart from the untouched ones.
pub fn paths(nodes: impl Fn(Id) -> Arc<Node>) -> BTreeMap<PathBuf, Id> {
    let mut paths = BTreeMap::new();
    let mut folders = Vec::new();
    let mut ahead = vec![(PathBuf::new(), ROOT)];
    while let Some((path, id)) = ahead.pop() {
        if let Some(entries) = nodes(id).entries() {
            assert!(!folders.contains(&id), "the folder {} has two names", path.display());
            folders.push(id);
            ahead.extend(entries.iter().map(|(name, &id)| (path.join(name), id)));
        }
        paths.extend((id != ROOT).then_some((path, id)));
    }
    paths
}

pub fn bytes(content: &Content) -> Vec<u8> {
    let file = File::from(memfd_create("content", MFdFlags::MFD_CLOEXEC).unwrap());
    content.store(&file).unwrap();
    let mut bytes = vec![0; content.size() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(path, Item { mode, first, kind })| {
            let what = match kind {
                Kind::File(bytes) => {
                    bytes.chunk_by(|a, b| a == b).map(|run| format!(" {}*{}", run.len(), run[0])).collect()
                }
                Kind::Folder => " folder".into(),
                Kind::Symlink(target) => format!(" -> {}", target.display()),
            };
            writeln!(f, "  {} #{first} {mode:o}{what}", path.display())
        })
    }
}
