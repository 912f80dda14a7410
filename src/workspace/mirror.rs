//! Puts real files into a run's mirror of the file system.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access};

use super::{
    copies::{change_entries, copy_attributes, make_empty},
    exposures::{Exposure, FileId},
    view::View,
};

impl View {
    /// From now on the run is shown the folder's mirror. Its real entries are empty there, and nothing opens those.
    pub fn copy_folder(&mut self, path: &Path, original: &Metadata) -> io::Result<()> {
        if !self.copied.contains(path) {
            self.exposures.note_change(FileId::of(original), Exposure::Identity, path);
            fs::create_dir_all(self.mirror(path))?;
            self.update_listing(path)?;
            copy_attributes(path, original, &self.mirror(path))?;
            self.copied.insert(path.to_owned());
        }
        Ok(())
    }

    /// Shared files may have come and gone.
    pub fn update_listing(&self, folder: &Path) -> io::Result<()> {
        let listing = |place: &Path| -> BTreeMap<_, _> {
            let entries = fs::read_dir(place).into_iter().flatten().flatten();
            let entries = entries.filter_map(|entry| Some((folder.join(entry.file_name()), entry.file_type().ok()?)));
            entries.filter(|(path, _)| !self.owned.contains(path)).collect()
        };
        let real = listing(folder);
        let shown = listing(&self.mirror(folder));
        if real.keys().eq(shown.keys()) {
            return Ok(());
        }
        change_entries(&self.mirror(folder), || {
            for (path, kind) in shown.iter().filter(|(path, _)| !real.contains_key(*path)) {
                let _ =
                    if kind.is_dir() { fs::remove_dir(self.mirror(path)) } else { fs::remove_file(self.mirror(path)) };
            }
            real.iter().try_for_each(|(path, kind)| make_empty(path, *kind, &self.mirror(path)))
        })
    }

    /// For anything but a folder. All links to one real file lead to one copy.
    pub fn copy_file(&mut self, path: &Path, original: &Metadata, needs_content: bool) -> io::Result<()> {
        if self.copied.contains(path) {
            return Ok(());
        }
        let file = FileId::of(original);
        let copy = self.mirror(path);
        let folder = copy.parent().unwrap_or(&copy);
        fs::create_dir_all(folder)?;
        if let Some(spare) = self.take_spare_link(file) {
            change_entries(folder, || fs::rename(spare, &copy))?;
        } else {
            let has_links = original.is_file() && original.nlink() > 1 && access(path, AccessFlags::R_OK).is_ok();
            if original.is_file() && (needs_content || has_links) {
                io::copy(&mut File::open(path).map_err(|error| unreadable(path, error))?, &mut File::create(&copy)?)?;
            } else {
                make_empty(path, original.file_type(), &copy)?;
            }
            let source = self.stand_in(path).unwrap_or_else(|| path.to_owned());
            copy_attributes(&source, &source.symlink_metadata()?, &copy)?;
            if has_links {
                (1..original.nlink()).try_for_each(|number| fs::hard_link(&copy, self.spare_link(file, number)))?;
                self.spare_links.insert(file, original.nlink() - 1);
            }
        }
        self.copied.insert(path.to_owned());
        Ok(())
    }

    /// Whether the file has a copy under another of its names.
    pub fn has_spare_link(&self, file: FileId) -> bool {
        self.spare_links.get(&file).is_some_and(|&count| count > 0)
    }

    fn take_spare_link(&mut self, file: FileId) -> Option<PathBuf> {
        let count = self.spare_links.get_mut(&file).filter(|count| **count > 0)?;
        let number = std::mem::replace(count, *count - 1);
        Some(self.spare_link(file, number))
    }

    fn spare_link(&self, file: FileId, number: u64) -> PathBuf {
        self.folder.join(format!("link-{file}-{number}"))
    }
}

/// The call would have needed no right to read, so it must not fail for the lack of it.
pub fn unreadable(path: &Path, error: io::Error) -> io::Error {
    if error.kind() != io::ErrorKind::PermissionDenied {
        return error;
    }
    io::Error::other(format!("{} may not be read; make it readable, or name it in sharedFiles", path.display()))
}
