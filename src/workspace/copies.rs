//! Copies of files and folders.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs::{self, File, FileType, Metadata, Permissions},
    io,
    os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink},
    path::{Path, PathBuf},
};

use nix::{
    fcntl::AT_FDCWD,
    sys::{
        stat::{Mode, SFlag, UtimensatFlags, mknod, utimensat},
        time::TimeSpec,
    },
    unistd::{getegid, geteuid},
};
use walkdir::WalkDir;

use super::exposures::FileId;

/// Links to one file stay so.
pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let mut made = vec![];
    let mut first_links = BTreeMap::new();
    for entry in WalkDir::new(from) {
        let path = entry?.into_path();
        let original = path.symlink_metadata()?;
        let copy: PathBuf = to.join(path.strip_prefix(from).unwrap_or(&path)).components().collect();
        match first_links.entry(FileId::of(&original)) {
            Entry::Occupied(first) => fs::hard_link(first.get(), &copy)?,
            Entry::Vacant(first) => {
                if original.is_file() {
                    // The run that goes on with the original must not see it as read.
                    let mut source = File::options().read(true).custom_flags(libc::O_NOATIME).open(&path)?;
                    io::copy(&mut source, &mut File::create(&copy)?)?;
                } else {
                    make_empty(&path, original.file_type(), &copy)?;
                }
                first.insert(copy.clone());
                made.push((path, original, copy));
            }
        }
    }
    // A folder comes after what it holds, since it may be read-only.
    made.iter().rev().try_for_each(|(path, original, copy)| copy_attributes(path, original, copy))
}

/// A file of the same kind with no content, unless one is there. A device becomes a regular file.
pub fn make_empty(original: &Path, kind: FileType, copy: &Path) -> io::Result<()> {
    if copy.symlink_metadata().is_ok() {
        Ok(())
    } else if kind.is_dir() {
        fs::create_dir(copy)
    } else if kind.is_symlink() {
        // Entries can vanish from a folder that others use.
        fs::read_link(original).map_or(Ok(()), |target| symlink(target, copy))
    } else if kind.is_fifo() || kind.is_socket() {
        let kind = if kind.is_fifo() { SFlag::S_IFIFO } else { SFlag::S_IFSOCK };
        Ok(mknod(copy, kind, Mode::S_IRUSR | Mode::S_IWUSR, 0)?)
    } else {
        File::create(copy).map(drop)
    }
}

/// The permissions and the times; the owner and the extended attributes as far as we may.
pub fn copy_attributes(path: &Path, original: &Metadata, copy: &Path) -> io::Result<()> {
    if (original.uid(), original.gid()) != (geteuid().as_raw(), getegid().as_raw()) {
        let _ = lchown(copy, geteuid().is_root().then_some(original.uid()), Some(original.gid()));
    }
    for name in xattr::list(path).into_iter().flatten() {
        if let Ok(Some(value)) = xattr::get(path, &name) {
            let _ = xattr::set(copy, &name, &value);
        }
    }
    if !original.is_symlink() {
        fs::set_permissions(copy, original.permissions())?;
    }
    let accessed = TimeSpec::new(original.atime(), original.atime_nsec());
    let modified = TimeSpec::new(original.mtime(), original.mtime_nsec());
    Ok(utimensat(AT_FDCWD, copy, &accessed, &modified, UtimensatFlags::NoFollowSymlink)?)
}

/// Changes the entries of a folder of ours, which may have the mode of a read-only one.
pub fn change_entries(folder: &Path, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let permissions = folder.metadata()?.permissions();
    if permissions.mode() & 0o700 == 0o700 {
        return change();
    }
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    change().and(fs::set_permissions(folder, permissions))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_to_one_file_stay_so_in_a_copy_of_their_tree() {
        let scratch = tempfile::tempdir().unwrap();
        let path = |name: &str| scratch.path().join(name);
        fs::create_dir_all(path("from/inner")).unwrap();
        fs::write(path("from/one"), "first").unwrap();
        fs::hard_link(path("from/one"), path("from/inner/other")).unwrap();
        copy_tree(&path("from"), &path("to")).unwrap();
        fs::write(path("to/one"), "second").unwrap();
        let texts = ["from/inner/other", "to/inner/other"].map(|name| fs::read_to_string(path(name)).unwrap());
        assert_eq!(texts, ["first", "second"]);
    }
}
