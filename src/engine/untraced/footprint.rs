//! Which files an undisturbed run under the tracer has used.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access};
use walkdir::WalkDir;

use crate::workspace::Workspace;

/// All paths are real ones, without links.
#[derive(Clone, Default)]
pub struct Footprint {
    /// The folders in which it may have made, changed or removed something.
    pub(super) folders: BTreeSet<PathBuf>,
    /// The entries of those that it had a copy of, or removed.
    pub(super) changed: BTreeSet<PathBuf>,
    /// As in [`Workspace::left`].
    pub(super) left: BTreeSet<PathBuf>,
    /// What it has read or looked for.
    pub(super) used: BTreeSet<PathBuf>,
    pub(super) listed: BTreeSet<PathBuf>,
}

impl Footprint {
    /// Call it while the run's files last.
    pub fn of(workspace: &Workspace) -> Self {
        let looked_at = || workspace.looked_at.iter();
        let mut footprint = Self {
            left: workspace.left().into_iter().map(|(name, _)| name).collect(),
            used: workspace.read().map(Path::to_owned).chain(looked_at().map(|(path, _)| path.clone())).collect(),
            listed: looked_at().filter(|(_, has_listed)| *has_listed).map(|(path, _)| path.clone()).collect(),
            ..Self::default()
        };
        let is_private = |path: &Path| !workspace.holds(path) && workspace.holds(&workspace.locate(path));
        let is_real_folder = |path: &Path| {
            path.symlink_metadata().is_ok_and(|it| it.is_dir()) && !is_private(path) && !workspace.stays_real(path)
        };
        // The folders on the way to a private file stay when the file is removed.
        let copies = workspace.private_file("files");
        let real = |copy: &Path| Path::new("/").join(copy.strip_prefix(&copies).unwrap_or(copy));
        let walk = WalkDir::new(&copies).into_iter();
        for copy in walk.filter_entry(|copy| copy.file_type().is_dir() && is_real_folder(&real(copy.path()))).flatten()
        {
            let folder = real(copy.path());
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
            let changed = Vec::from_iter(entries.map(|entry| entry.path()).filter(|path| is_private(path)));
            // A copy of /dev would part /dev/ptmx from /dev/pts.
            if !changed.is_empty() || (folder != Path::new("/dev") && access(&folder, AccessFlags::W_OK).is_ok()) {
                footprint.folders.insert(folder);
            }
            footprint.changed.extend(changed);
        }
        footprint
    }
}
