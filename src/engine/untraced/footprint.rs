//! Which files an undisturbed run under the tracer has used.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access};
use walkdir::WalkDir;

use crate::workspace::Workspace;

#[derive(Clone)]
pub struct Footprint {
    workspace: Workspace,
    /// The real folders in which it may have made, changed or removed something.
    pub(super) folders: BTreeSet<PathBuf>,
    /// As in [`Workspace::left`].
    pub(super) left: BTreeSet<PathBuf>,
}

impl Footprint {
    /// Call it while the run's files last.
    pub fn of(workspace: &Workspace) -> Self {
        let left = workspace.left().into_iter().map(|(name, _)| name).collect();
        let mut footprint = Self { workspace: workspace.clone(), folders: BTreeSet::new(), left };
        // The folders on the way to a private file stay when the file is removed.
        let copies = workspace.private_file("files");
        let real = |copy: &Path| Path::new("/").join(copy.strip_prefix(&copies).unwrap_or(copy));
        let is_real_folder =
            |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_dir()) && !footprint.has_changed(path);
        let walk = WalkDir::new(&copies).into_iter();
        let walk = walk.filter_entry(|entry| entry.file_type().is_dir() && is_real_folder(&real(entry.path())));
        let folders = walk.flatten().map(|entry| real(entry.path()));
        let may_be_written = |folder: &PathBuf| {
            let holds_left = || footprint.left.iter().any(|file| file.parent() == Some(folder));
            // A copy of /dev would part /dev/ptmx from /dev/pts.
            let is_open = folder != Path::new("/dev") && access(folder, AccessFlags::W_OK).is_ok();
            !workspace.stays_real(folder) && (is_open || holds_left())
        };
        footprint.folders = folders.filter(may_be_written).collect();
        footprint
    }

    /// For a path with no links in it.
    pub(super) fn has_changed(&self, path: &Path) -> bool {
        self.workspace.holds(&self.workspace.locate(path))
    }

    pub(super) fn stays_real(&self, path: &Path) -> bool {
        self.workspace.stays_real(path)
    }

    pub(super) fn has_listed(&self, folder: &Path) -> bool {
        self.workspace.looked_at.contains(&(folder.to_owned(), true))
    }

    /// What it has read or looked for.
    pub(super) fn used(&self) -> impl Iterator<Item = &Path> {
        self.workspace.read().chain(self.workspace.looked_at.iter().map(|(path, _)| path.as_path()))
    }
}
