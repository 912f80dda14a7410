//! One run's private view of the file system.
//!
//! The run reads the real files. Whatever it creates, changes or removes becomes its own: the path is from then on
//! redirected to a copy below the run's folder. This needs no namespace and no privilege, only a seccomp filter.
//!
//! `table` lists the calls, `calls` decides on each, and `route` on each of its paths. `traced` carries the decision
//! out as the process's tracer, and `supervised` where GDB is that.

mod calls;
mod copies;
mod emulate;
mod resolve;
mod route;
mod runner;
mod shared;
mod supervised;
mod table;
#[cfg(target_arch = "x86_64")]
mod traced;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use walkdir::WalkDir;

#[cfg(target_arch = "x86_64")]
pub use self::table::traps;
use self::{
    copies::copy_tree,
    route::{Route, is_device},
    shared::Shared,
};
pub use self::{
    route::Access,
    runner::run_privately,
    supervised::{Party, Supervisor, waits_for_supervisor},
};
use crate::sys::tree::remove_tree;

/// Below a run's folder, the tree that mirrors `/`.
const MIRROR: &str = "files";

#[derive(Clone)]
pub struct Workspace {
    /// Holds the folders of this worker's runs.
    scratch: PathBuf,
    folder: PathBuf,
    shared: Shared,
    /// The paths that are private, with all below them. One that has no copy does not exist for the run.
    owned: BTreeSet<PathBuf>,
    /// The paths of which only the attributes are private, and the names of their stand-ins.
    altered: BTreeMap<PathBuf, String>,
    read: BTreeSet<PathBuf>,
    /// The paths that it looked for or at, each with whether it listed it.
    pub looked_at: BTreeSet<(PathBuf, bool)>,
    largest_removed: u64,
    /// Held open to give the sockets in them short names.
    socket_folders: BTreeMap<PathBuf, Arc<File>>,
    told: BTreeSet<String>,
    /// The current call is GDB's own, and these are the paths that such calls have made private.
    serves_debugger: bool,
    debuggers_own: BTreeSet<PathBuf>,
    /// The first call that a supervisor could not make.
    failure: Option<String>,
    has_lost_a_call: bool,
    /// How many calls a supervisor has heard of, without GDB's own.
    supervised_calls: u64,
}

impl Workspace {
    /// `shared` are glob patterns of the files and folders that stay real.
    pub fn new(scratch: &Path, shared: &[String]) -> Result<Self> {
        let scratch = scratch.canonicalize()?;
        let workspace = Self {
            folder: scratch.join("a"),
            scratch,
            shared: Shared::new(shared)?,
            owned: BTreeSet::new(),
            altered: BTreeMap::new(),
            read: BTreeSet::new(),
            looked_at: BTreeSet::new(),
            largest_removed: 0,
            socket_folders: BTreeMap::new(),
            told: BTreeSet::new(),
            serves_debugger: false,
            debuggers_own: BTreeSet::new(),
            failure: None,
            has_lost_a_call: false,
            supervised_calls: 0,
        };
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
        let Ok(found) = self.resolve(None, path, true, true) else { return };
        let is_device = fs::symlink_metadata(&found.path).is_ok_and(|metadata| is_device(metadata.file_type()));
        if !is_device && !found.path.starts_with("/proc") {
            self.owned.insert(found.path);
        }
    }

    /// Where the file that the run calls `path` really is.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let found = self.resolve(None, path, true, false).ok().filter(|found| found.indirect);
        found.map_or_else(|| path.to_owned(), |found| self.real(&found.path))
    }

    /// The run's name for a place.
    fn name_of(&self, place: &Path) -> PathBuf {
        Path::new("/").join(self.unmirror(place).unwrap_or(place))
    }

    /// The files and links that the run made or changed and did not remove: its name for each, and where that is.
    pub fn left(&self) -> Vec<(PathBuf, PathBuf)> {
        let tops = self.owned.iter().filter(|path| !path.parent().is_some_and(|parent| self.owns(parent)));
        let tops = tops.filter(|path| !self.debuggers_own.contains(*path));
        let entries = tops.flat_map(|top| WalkDir::new(self.mirror(top)).follow_root_links(false)).flatten();
        let files = entries.filter(|entry| entry.file_type().is_file() || entry.file_type().is_symlink());
        files.map(|entry| (self.name_of(entry.path()), entry.into_path())).collect()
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
        match self.route(None, path, follow, access)? {
            Route::Same(_) => Ok(None),
            Route::Moved(real) => Ok(Some(real)),
            Route::Refused(errno) => Err(errno).with_context(|| format!("cannot write {}", path.display())),
        }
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
