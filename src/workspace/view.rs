//! Which paths are private to a run, and where their copies are.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Write},
    ops::Bound,
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
    process,
    sync::Arc,
};

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};
use walkdir::WalkDir;

use super::{
    block_sizes::BlockSizes,
    copies::copy_tree,
    exposures::{Exposures, FileId},
    relocation::Relocation,
    shared::Shared,
};
use crate::{sys::tree::remove_tree, syscalls::SOCKET_PATH};

/// Below a run's folder, the tree that mirrors `/`.
const MIRROR: &str = "files";

#[derive(Clone)]
pub struct View {
    /// Holds the folders of this worker's runs.
    pub scratch: PathBuf,
    pub folder: PathBuf,
    pub shared: Shared,
    /// The view knows files by their real paths. The run may know them by others.
    pub relocation: Arc<Relocation>,
    pub block_sizes: Arc<BlockSizes>,
    /// The paths that are private, with all below them. One that has no copy does not exist for the run.
    pub owned: BTreeSet<PathBuf>,
    /// Those of them that GDB's own calls have made private.
    pub debuggers_own: BTreeSet<PathBuf>,
    /// The real files and folders that have a copy in the mirror. Until it is owned too, the run has not changed it.
    pub copied: BTreeSet<PathBuf>,
    /// How many further links each copy has in store, for the real file's names that the run has not met.
    pub spare_links: BTreeMap<FileId, u64>,
    pub exposures: Exposures,
    /// The paths of which only the attributes are private, and their stand-ins below `folder`.
    pub altered: BTreeMap<PathBuf, PathBuf>,
    pub largest_removed: u64,
    pub traps_messages: bool,
    /// Held open to give the sockets in them short names.
    socket_folders: BTreeMap<PathBuf, Arc<File>>,
    told: BTreeSet<String>,
}

impl View {
    pub fn new(scratch: &Path, shared: &[String], traps_messages: bool) -> Result<Self> {
        let scratch = scratch.canonicalize()?;
        let view = Self {
            folder: scratch.join("a"),
            scratch,
            shared: Shared::new(shared)?,
            relocation: Relocation::current(),
            block_sizes: BlockSizes::current(),
            owned: BTreeSet::new(),
            debuggers_own: BTreeSet::new(),
            copied: BTreeSet::new(),
            spare_links: BTreeMap::new(),
            exposures: Exposures::new(),
            altered: BTreeMap::new(),
            largest_removed: 0,
            traps_messages,
            socket_folders: BTreeMap::new(),
            told: BTreeSet::new(),
        };
        view.empty_folder().map(|()| view)
    }

    pub fn fork(&self) -> Result<Self> {
        let fork = Self { folder: self.scratch.join("b"), ..self.clone() };
        fork.empty_folder()?;
        copy_tree(&self.folder, &fork.folder).context("cannot copy a run's files")?;
        Ok(fork)
    }

    fn empty_folder(&self) -> Result<()> {
        remove_tree(&self.folder).with_context(|| format!("cannot remove {}", self.folder.display()))?;
        fs::create_dir(&self.folder).with_context(|| format!("cannot create {}", self.folder.display()))
    }

    pub fn owns(&self, path: &Path) -> bool {
        path.ancestors().any(|ancestor| self.owned.contains(ancestor))
    }

    pub fn owns_an_entry_of(&self, folder: &Path) -> bool {
        let later = self.owned.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        later.take_while(|path| path.starts_with(folder)).any(|path| path.parent() == Some(folder))
    }

    /// The kernel's own trees, the harness's files and `sharedFiles`.
    pub fn stays_real(&self, path: &Path) -> bool {
        [Path::new("/proc"), Path::new("/sys"), &self.scratch].iter().any(|tree| path.starts_with(tree))
            || self.shared.covers(path)
    }

    pub fn mirror(&self, path: &Path) -> PathBuf {
        self.folder.join(MIRROR).join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The run learns the mirror's paths from `/proc`, perhaps before it was forked.
    pub fn unmirror<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let mut below_scratch = path.strip_prefix(&self.scratch).ok()?.components();
        below_scratch.next();
        below_scratch.as_path().strip_prefix(MIRROR).ok()
    }

    pub fn real(&self, path: &Path) -> PathBuf {
        if self.owns(path) { self.mirror(path) } else { path.to_owned() }
    }

    /// The run's name for a place.
    pub fn name_of(&self, place: &Path) -> PathBuf {
        Path::new("/").join(self.unmirror(place).unwrap_or(place))
    }

    /// What the run is to be told where the kernel would tell it `place`, if that differs.
    pub fn told(&self, place: &Path) -> Option<PathBuf> {
        Some(self.relocation.seen(&self.name_of(place))).filter(|told| place.is_absolute() && told != place)
    }

    pub fn stand_in(&self, path: &Path) -> Option<PathBuf> {
        self.altered.get(path).filter(|_| !self.owns(path)).map(|name| self.folder.join(name))
    }

    /// Fails if the run has taken that right on the folder away.
    pub fn check_stand_in(&self, folder: &Path, right: AccessFlags) -> nix::Result<()> {
        self.stand_in(folder).map_or(Ok(()), |stand_in| access(&stand_in, right))
    }

    /// A name that fits a socket's address, by way of a descriptor of ours if need be.
    pub fn short_name(&mut self, path: &Path) -> io::Result<PathBuf> {
        let Some((folder, name)) =
            path.parent().zip(path.file_name()).filter(|_| path.as_os_str().len() >= SOCKET_PATH)
        else {
            return Ok(path.to_owned());
        };
        let opened = Arc::new(File::options().read(true).custom_flags(libc::O_PATH).open(folder)?);
        let held = self.socket_folders.entry(folder.to_owned()).or_insert(opened);
        Ok(Path::new(&format!("/proc/{}/fd/{}", process::id(), held.as_raw_fd())).join(name))
    }

    /// Adds a line, once, to what is shown of the run's standard error.
    pub fn tell(&mut self, line: &str) -> io::Result<()> {
        if self.told.insert(line.to_owned()) {
            writeln!(File::options().create(true).append(true).open(self.folder.join("scripts"))?, "carolfi: {line}")?;
        }
        Ok(())
    }

    pub fn left(&self) -> Vec<(PathBuf, PathBuf)> {
        let tops = self.owned.iter().filter(|path| !path.parent().is_some_and(|parent| self.owns(parent)));
        let tops = tops.filter(|path| !self.debuggers_own.contains(*path));
        let entries = tops.flat_map(|top| WalkDir::new(self.mirror(top)).follow_root_links(false)).flatten();
        let files = entries.filter(|entry| entry.file_type().is_file() || entry.file_type().is_symlink());
        files.map(|entry| (self.name_of(entry.path()), entry.into_path())).collect()
    }

    /// Each file counts once, and an early copy not before it is changed.
    pub fn bytes(&self) -> u64 {
        let unchanged = self.copied.iter().filter(|path| !self.owns(path));
        let unchanged = unchanged.filter_map(|path| self.mirror(path).symlink_metadata().ok());
        let mut counted: BTreeSet<_> = unchanged.map(|file| FileId::of(&file)).collect();
        let files = WalkDir::new(&self.folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let files = files.filter_map(|entry| entry.path().symlink_metadata().ok());
        files.filter(|file| counted.insert(FileId::of(file))).map(|file| file.len()).sum::<u64>() + self.largest_removed
    }
}
