//! Copies of the folders that golden runs write in.
//!
//! What they change is copied. Every other entry is an empty placeholder, onto which the real one is mounted. So the
//! run works on an ordinary file system. An overlay would not rename a folder, copy up another user's file, connect to
//! a socket or keep a listing's order, and takes Linux 5.11 without root.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, DirEntry, File, Metadata, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::{
    fcntl::AT_FDCWD,
    sys::{
        stat::{Mode, SFlag, UtimensatFlags, mknod, utimensat},
        time::TimeSpec,
    },
    unistd::{AccessFlags, access},
};
use walkdir::WalkDir;

use super::footprint::Footprint;
use crate::workspace::Workspace;

/// Each entry costs a mount. Of a folder with more, those that golden runs did not use may be left out.
const FEW_ENTRIES: usize = 32;

/// What is to be copied.
pub struct Wanted<'a> {
    pub footprint: &'a Footprint,
    pub sharing: &'a Workspace,
    /// The folders to write in, in groups that share a mount. Files must be able to move within each.
    pub groups: Vec<BTreeSet<PathBuf>>,
    pub absent: BTreeSet<PathBuf>,
    /// The paths that a large folder must keep, with those on the way to them. `None` keeps all.
    pub used: Option<BTreeSet<&'a Path>>,
}

/// The copy of one folder, with those of the folders below it.
pub struct Tree {
    pub top: PathBuf,
    pub copy: PathBuf,
    /// By their real paths.
    pub placeholders: BTreeSet<PathBuf>,
}

#[derive(Default)]
pub struct Folders {
    /// A tree comes before any that holds it.
    pub trees: Vec<Tree>,
    pub has_left_out: bool,
    /// Of the folders that golden runs list.
    pub listed_in_another_order: Vec<PathBuf>,
    /// Each copied folder's, by the copy's inode number.
    pub originals: BTreeMap<u64, Metadata>,
    /// What each copy was at first, by its original's path.
    versions: BTreeMap<PathBuf, Version>,
    /// The first copy of each file that has several names.
    by_inode: BTreeMap<(u64, u64), PathBuf>,
}

/// An inode's number, and the time of its last write.
type Version = (u64, i64, i64);

fn version(file: &Path) -> Option<Version> {
    file.symlink_metadata().ok().map(|it| (it.ino(), it.mtime(), it.mtime_nsec()))
}

impl Tree {
    pub fn place(&self, path: &Path) -> PathBuf {
        self.copy.join(path.strip_prefix(&self.top).unwrap_or(path)).components().collect()
    }
}

impl Folders {
    pub fn new(wanted: &Wanted, scratch: &Path) -> Result<Self> {
        let mut folders = Self::default();
        for (index, group) in wanted.groups.iter().enumerate() {
            let holds_all = |top: &&Path| group.iter().all(|folder| folder.starts_with(top));
            let Some(top) = group.first().and_then(|first| first.ancestors().find(holds_all)) else { continue };
            let copy = scratch.join(index.to_string());
            let mut tree = Tree { top: top.to_owned(), copy, placeholders: BTreeSet::new() };
            folders.copy_folder(wanted, group, &mut tree, top)?;
            folders.trees.push(tree);
        }
        folders.trees.sort_by(|one, other| other.top.cmp(&one.top));
        Ok(folders)
    }

    fn copy_folder(
        &mut self,
        wanted: &Wanted,
        group: &BTreeSet<PathBuf>,
        tree: &mut Tree,
        folder: &Path,
    ) -> Result<()> {
        let cannot_copy = |path: &Path| format!("{} cannot be copied", path.display());
        fs::create_dir(tree.place(folder)).with_context(|| cannot_copy(folder))?;
        let entries: Vec<_> = fs::read_dir(folder).with_context(|| cannot_copy(folder))?.flatten().collect();
        let used =
            wanted.used.as_ref().filter(|_| entries.len() > FEW_ENTRIES && !wanted.footprint.listed.contains(folder));
        for entry in &entries {
            let path = entry.path();
            let place = tree.place(&path);
            let Ok(kind) = entry.file_type() else { continue };
            if wanted.absent.contains(&path) {
                continue;
            }
            if group.range(path.clone()..).next().is_some_and(|written| written.starts_with(&path)) {
                self.copy_folder(wanted, group, tree, &path)?;
            } else if kind.is_symlink() {
                // Others may remove what is theirs meanwhile.
                let _ = self.copy_whole(&path, &place);
            } else if wanted.footprint.changed.contains(&path) {
                self.copy_whole(&path, &place).with_context(|| cannot_copy(&path))?;
            } else if used.is_some_and(|used| !used.contains(&*path)) && !wanted.sharing.stays_real(&path) {
                self.has_left_out = true;
            } else {
                if kind.is_dir() { fs::create_dir(&place) } else { File::create(&place).map(drop) }?;
                tree.placeholders.insert(path);
            }
        }
        let copy = tree.place(folder);
        if wanted.footprint.listed.contains(folder) {
            let kept = entries.iter().filter(|entry| !wanted.absent.contains(&entry.path())).map(DirEntry::file_name);
            if kept.ne(fs::read_dir(&copy)?.flatten().map(|entry| entry.file_name())) {
                self.listed_in_another_order.push(folder.to_owned());
            }
        }
        let original = folder.metadata()?;
        self.originals.insert(copy.metadata()?.ino(), original.clone());
        copy_attributes(folder, &original, &copy).with_context(|| cannot_copy(folder))
    }

    fn copy_whole(&mut self, original: &Path, copy: &Path) -> io::Result<()> {
        let metadata = original.symlink_metadata()?;
        let inode = (metadata.dev(), metadata.ino());
        if let Some(first) = self.by_inode.get(&inode) {
            fs::hard_link(first, copy)?;
        } else if metadata.is_dir() {
            fs::create_dir(copy)?;
            for entry in fs::read_dir(original)? {
                let name = entry?.file_name();
                self.copy_whole(&original.join(&name), &copy.join(&name))?;
            }
        } else if metadata.is_symlink() {
            symlink(fs::read_link(original)?, copy)?;
        } else if metadata.is_file() {
            fs::copy(original, copy)?;
            self.by_inode.extend((metadata.nlink() > 1).then(|| (inode, copy.to_owned())));
        } else {
            mknod(copy, SFlag::from_bits_truncate(metadata.mode()), Mode::empty(), metadata.rdev())?;
        }
        copy_attributes(original, &metadata, copy)?;
        self.versions.extend(version(copy).map(|version| (original.to_owned(), version)));
        Ok(())
    }

    /// Where the file that the run calls `path` really is. Links are followed as the run would.
    pub fn locate(&self, path: &Path) -> PathBuf {
        const MOST_LINKS: u32 = 40;
        let mut found = PathBuf::from("/");
        let mut ahead: Vec<_> = path.iter().rev().map(ToOwned::to_owned).collect();
        let mut links = 0;
        while let Some(step) = ahead.pop() {
            if step == ".." {
                found.pop();
                continue;
            }
            found.push(step);
            if let Some(target) = fs::read_link(self.place(&found)).ok().filter(|_| links < MOST_LINKS) {
                links += 1;
                found.pop();
                ahead.extend(target.iter().rev().map(ToOwned::to_owned));
            }
        }
        self.place(&found)
    }

    fn place(&self, path: &Path) -> PathBuf {
        let tree = self.trees.iter().find(|tree| path.starts_with(&tree.top));
        let copied = tree.filter(|tree| !path.ancestors().any(|above| tree.placeholders.contains(above)));
        copied.map_or_else(|| path.to_owned(), |tree| tree.place(path))
    }

    /// The files and links that the run has made or written, or that golden runs leave: its name for each, and where
    /// that is.
    pub fn left(&self, footprint: &Footprint) -> Vec<(PathBuf, PathBuf)> {
        let mut left = vec![];
        for tree in &self.trees {
            for entry in WalkDir::new(&tree.copy).into_iter().flatten() {
                let name = tree.top.join(entry.path().strip_prefix(&tree.copy).unwrap_or(entry.path()));
                let is_left =
                    || footprint.left.contains(&name) || version(entry.path()).as_ref() != self.versions.get(&name);
                let kind = entry.file_type();
                if (kind.is_file() || kind.is_symlink()) && !tree.placeholders.contains(&name) && is_left() {
                    left.push((name, entry.into_path()));
                }
            }
        }
        left
    }
}

fn copy_attributes(original: &Path, metadata: &Metadata, copy: &Path) -> io::Result<()> {
    for name in xattr::list(original).into_iter().flatten() {
        let _ = xattr::get(original, &name).map(|value| value.map(|value| xattr::set(copy, &name, &value)));
    }
    let mut mode = metadata.mode();
    let _ = lchown(copy, None, Some(metadata.gid()));
    if lchown(copy, Some(metadata.uid()), None).is_err() {
        // The copy is ours, so its owner gets the rights that we have on the original.
        let rights = [(AccessFlags::R_OK, 0o400), (AccessFlags::W_OK, 0o200), (AccessFlags::X_OK, 0o100)];
        let ours = rights.into_iter().filter(|(right, _)| access(original, *right).is_ok()).map(|(_, bit)| bit);
        mode = mode & !0o700 | ours.sum::<u32>();
    }
    if !metadata.is_symlink() {
        fs::set_permissions(copy, Permissions::from_mode(mode))?;
    }
    let accessed = TimeSpec::new(metadata.atime(), metadata.atime_nsec());
    let modified = TimeSpec::new(metadata.mtime(), metadata.mtime_nsec());
    Ok(utimensat(AT_FDCWD, copy, &accessed, &modified, UtimensatFlags::NoFollowSymlink)?)
}
