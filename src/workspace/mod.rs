//! One run's private view of the file system.
//!
//! The run reads the real files. Whatever it creates, changes or removes becomes its own: the path is from then on
//! redirected to a copy below the run's folder. This needs no namespace and no privilege, only the tracer.

mod calls;
mod resolve;

use std::{
    collections::BTreeSet,
    fs::{self, File, FileTimes},
    io,
    ops::Bound,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use globset::{Glob, GlobSet};
use nix::unistd::{AccessFlags, access};
use walkdir::WalkDir;

use crate::sys::tree::remove_tree;
pub use calls::traps;

/// Below a run's folder, the tree that mirrors `/`.
const MIRROR: &str = "files";

/// What a call is about to do with a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Look,
    /// Opens it for reading, which lists a folder.
    Read,
    Write {
        create: bool,
        truncate: bool,
    },
    /// Makes a new name.
    Create,
    /// Changes its attributes or links to it.
    Alter,
    Rename,
    /// Renames something else to it.
    Replace,
    Remove,
    RemoveFolder,
    /// Makes a file with no name in this folder.
    Temporary,
}

#[derive(Clone)]
pub struct Workspace {
    /// Holds the folders of this worker's runs.
    scratch: PathBuf,
    folder: PathBuf,
    shared: GlobSet,
    /// The paths that are private, with all below them. One that has no copy does not exist for the run.
    owned: BTreeSet<PathBuf>,
    read: BTreeSet<PathBuf>,
    largest_removed: u64,
}

impl Workspace {
    /// `shared` are glob patterns of the files that stay real.
    pub fn new(scratch: &Path, shared: &[String]) -> Result<Self> {
        let shared = GlobSet::new(shared.iter().map(|pattern| Glob::new(pattern)).collect::<Result<Vec<_>, _>>()?)?;
        let scratch = scratch.canonicalize()?;
        let (owned, read) = Default::default();
        let workspace = Self { folder: scratch.join("a"), scratch, shared, owned, read, largest_removed: 0 };
        workspace.empty_folder().map(|()| workspace)
    }

    /// A second workspace that starts with what this one holds. It replaces the last such fork.
    pub fn fork(&self) -> Result<Self> {
        let fork = Self { folder: self.scratch.join("b"), ..self.clone() };
        fork.empty_folder()?;
        copy_tree(&self.folder, &fork.folder, &|_| true).context("cannot copy a run's files")?;
        Ok(fork)
    }

    fn empty_folder(&self) -> Result<()> {
        remove_tree(&self.folder).with_context(|| format!("cannot remove {}", self.folder.display()))?;
        fs::create_dir(&self.folder).with_context(|| format!("cannot create {}", self.folder.display()))
    }

    /// A file of the harness's own, such as the run's standard output.
    pub fn private_file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Where this workspace keeps what `parent`, which it was forked from, keeps at `real`.
    pub fn inherited(&self, parent: &Self, real: &Path) -> Option<PathBuf> {
        real.strip_prefix(&parent.folder).ok().map(|inner| self.folder.join(inner))
    }

    pub fn holds(&self, real: &Path) -> bool {
        real.starts_with(&self.folder)
    }

    /// Makes a file absent for the run, whatever an earlier one left there.
    pub fn hide(&mut self, path: &Path) {
        if let Some(found) = self.resolve(path, true) {
            self.owned.insert(found.path);
        }
    }

    /// Where the file that the run calls `path` really is.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.resolve(path, true)
            .filter(|found| found.indirect)
            .map_or_else(|| path.to_owned(), |found| self.real(&found.path))
    }

    /// The files and links that the run made or changed and did not remove: its name for each, and where that is.
    pub fn left(&self) -> Vec<(PathBuf, PathBuf)> {
        let tops = self.owned.iter().filter(|path| !path.parent().is_some_and(|parent| self.owns(parent)));
        let entries = tops.flat_map(|top| WalkDir::new(self.mirror(top)).follow_root_links(false)).flatten();
        let files = entries.filter(|entry| entry.file_type().is_file() || entry.file_type().is_symlink());
        let name = |place: &Path| Some(Path::new("/").join(place.strip_prefix(self.folder.join(MIRROR)).ok()?));
        files.filter_map(|entry| Some((name(entry.path())?, entry.into_path()))).collect()
    }

    /// The real files whose content the run could see.
    pub fn read(&self) -> impl Iterator<Item = &Path> {
        self.read.iter().map(PathBuf::as_path)
    }

    /// The size of its files, and of the largest that the run has removed.
    pub fn bytes(&self) -> u64 {
        let files = WalkDir::new(&self.folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        files.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum::<u64>()
            + self.largest_removed
    }

    /// The path to use in place of the absolute `path`, or `None` if it needs no change.
    pub fn redirect(&mut self, path: &Path, follow: bool, access: Access) -> Result<Option<PathBuf>> {
        let Some(found) = self.resolve(path, follow) else { return Ok(None) };
        let mirrored = found.reachable
            && self
                .prepare(&found.path, access)
                .with_context(|| format!("cannot make a private copy of {}", found.path.display()))?;
        let mut real = if mirrored { self.mirror(&found.path) } else { self.real(&found.path) };
        if found.must_be_folder {
            real.push("");
        }
        Ok((mirrored || found.indirect).then_some(real))
    }

    /// Whether the access goes to the mirror, which is then ready for it.
    fn prepare(&mut self, path: &Path, wanted: Access) -> io::Result<bool> {
        let Some(parent) = path.parent() else { return Ok(false) };
        if self.owns(path) {
            if wanted == Access::Remove {
                let size = fs::symlink_metadata(self.mirror(path)).map_or(0, |metadata| metadata.len());
                self.largest_removed = self.largest_removed.max(size);
            }
            return fs::create_dir_all(self.mirror(parent)).map(|()| true);
        }
        if self.shared.is_match(path) {
            return Ok(false);
        }
        let kind = fs::symlink_metadata(path).map(|metadata| metadata.file_type());
        let sees_content = matches!(wanted, Access::Read | Access::Write { truncate: false, .. } | Access::Rename);
        if sees_content && kind.as_ref().is_ok_and(|kind| kind.is_file()) {
            self.read.insert(path.to_owned());
        }
        let may_write = |path: &Path| access(path, AccessFlags::W_OK).is_ok();
        // Where the real file refuses the call, it goes through unchanged and fails as it should.
        let keep_content = match (wanted, kind) {
            (Access::Read, Ok(kind)) if kind.is_dir() => return self.mirror_listing(path),
            (Access::Temporary, Ok(kind)) if kind.is_dir() => {
                return fs::create_dir_all(self.mirror(path)).map(|()| true);
            }
            (Access::Write { create: true, .. } | Access::Create | Access::Replace, Err(error))
                if error.kind() == io::ErrorKind::NotFound && may_write(parent) =>
            {
                false
            }
            (Access::Write { truncate, .. }, Ok(kind)) if kind.is_file() && may_write(path) => !truncate,
            (Access::Alter, Ok(kind)) if kind.is_file() || kind.is_symlink() => true,
            (Access::Remove | Access::Replace, Ok(kind))
                if (kind.is_file() || kind.is_symlink()) && may_write(parent) =>
            {
                wanted == Access::Replace
            }
            (Access::Rename, Ok(kind))
                if (kind.is_file() || kind.is_symlink() || kind.is_dir()) && may_write(parent) =>
            {
                true
            }
            (Access::RemoveFolder | Access::Replace, Ok(kind))
                if kind.is_dir() && may_write(parent) && self.owns_all_in(path) =>
            {
                false
            }
            _ => return Ok(false),
        };
        self.claim(path, keep_content).map(|()| true)
    }

    fn owns_all_in(&self, folder: &Path) -> bool {
        fs::read_dir(folder).is_ok_and(|entries| entries.flatten().all(|entry| self.owned.contains(&entry.path())))
    }

    fn claim(&mut self, path: &Path, keep_content: bool) -> io::Result<()> {
        let copy = self.mirror(path);
        fs::create_dir_all(copy.parent().unwrap_or(&copy))?;
        if let Ok(original) = fs::symlink_metadata(path) {
            let wanted = |path: &Path| !self.owned.contains(path) && !path.starts_with(&self.scratch);
            if keep_content { copy_tree(path, &copy, &wanted) } else { sketch_tree(path, &copy, &wanted) }?;
            if original.is_file() {
                fs::set_permissions(&copy, original.permissions())?;
            }
        }
        self.owned.insert(path.to_owned());
        Ok(())
    }

    /// If the folder has private entries, fills its mirror with empty stand-ins for the others, so that listing the
    /// mirror shows both. The stand-ins are not owned, so nothing ever opens them.
    fn mirror_listing(&self, folder: &Path) -> io::Result<bool> {
        let later = self.owned.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        let has_private_entries =
            later.take_while(|path| path.starts_with(folder)).any(|path| path.parent() == Some(folder));
        if has_private_entries {
            sketch_tree(folder, &self.mirror(folder), &|path| !self.owned.contains(path))?;
        }
        Ok(has_private_entries)
    }

    fn owns(&self, path: &Path) -> bool {
        path.ancestors().any(|ancestor| self.owned.contains(ancestor))
    }

    fn mirror(&self, path: &Path) -> PathBuf {
        self.folder.join(MIRROR).join(path.strip_prefix("/").unwrap_or(path))
    }

    fn real(&self, path: &Path) -> PathBuf {
        if self.owns(path) { self.mirror(path) } else { path.to_owned() }
    }
}

fn copy_tree(from: &Path, to: &Path, wanted: &dyn Fn(&Path) -> bool) -> io::Result<()> {
    rebuild_tree(WalkDir::new(from), from, to, wanted, |from, to| {
        fs::copy(from, to)?;
        File::open(to)?.set_times(FileTimes::new().set_modified(fs::metadata(from)?.modified()?))
    })
}

/// The same names and kinds, one level deep and with no content.
fn sketch_tree(from: &Path, to: &Path, wanted: &dyn Fn(&Path) -> bool) -> io::Result<()> {
    rebuild_tree(WalkDir::new(from).max_depth(1), from, to, wanted, |_, to| File::create(to).map(drop))
}

fn rebuild_tree(
    walk: WalkDir,
    from: &Path,
    to: &Path,
    wanted: &dyn Fn(&Path) -> bool,
    make_file: fn(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    // Entries can vanish while we walk a folder that others use.
    for entry in walk.follow_root_links(false).into_iter().filter_entry(|entry| wanted(entry.path())).flatten() {
        let inner = entry.path().strip_prefix(from).unwrap_or(entry.path());
        let copy: PathBuf = to.join(inner).components().collect();
        let kind = entry.file_type();
        if kind.is_dir() {
            fs::create_dir_all(&copy)?;
        } else if kind.is_file() {
            make_file(entry.path(), &copy)?;
        } else if let (Ok(target), Err(_)) = (fs::read_link(entry.path()), fs::symlink_metadata(&copy)) {
            symlink(target, &copy)?;
        }
    }
    Ok(())
}
