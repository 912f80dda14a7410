//! Copies of files and folders.

use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
};

use nix::{
    fcntl::AT_FDCWD,
    sys::{
        stat::{Mode, SFlag, UtimensatFlags, mknod, utimensat},
        time::TimeSpec,
    },
};
use walkdir::{WalkDir, os::unix::FileTypeExt};

/// Whether to include a file, or a folder with all that it holds.
pub type Selection<'a> = &'a dyn Fn(&Path) -> bool;

/// Gives the regular files that it has copied.
pub fn copy_tree(from: &Path, to: &Path, is_included: Selection) -> io::Result<Vec<PathBuf>> {
    let copied = rebuild_tree(WalkDir::new(from), from, to, is_included, |from, to| fs::copy(from, to).map(drop))?;
    let mut files = vec![];
    // A folder comes after what it holds, since it may be read-only.
    for (original, copy) in copied.into_iter().rev() {
        if let Ok(metadata) = original.symlink_metadata() {
            copy_attributes(&metadata, &copy)?;
            files.extend(metadata.is_file().then_some(original));
        }
    }
    Ok(files)
}

/// The same names and kinds, one level deep and with no content.
pub fn sketch_tree(from: &Path, to: &Path, is_included: Selection) -> io::Result<()> {
    rebuild_tree(WalkDir::new(from).max_depth(1), from, to, is_included, |_, to| File::create(to).map(drop)).map(drop)
}

/// The permissions and the times.
pub fn copy_attributes(original: &Metadata, copy: &Path) -> io::Result<()> {
    if !original.is_symlink() {
        fs::set_permissions(copy, original.permissions())?;
    }
    let accessed = TimeSpec::new(original.atime(), original.atime_nsec());
    let modified = TimeSpec::new(original.mtime(), original.mtime_nsec());
    Ok(utimensat(AT_FDCWD, copy, &accessed, &modified, UtimensatFlags::NoFollowSymlink)?)
}

/// Gives each original with its copy, parents first.
fn rebuild_tree(
    walk: WalkDir,
    from: &Path,
    to: &Path,
    is_included: Selection,
    make_file: fn(&Path, &Path) -> io::Result<()>,
) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let mut pairs = vec![];
    // Entries can vanish while we walk a folder that others use.
    for entry in walk.follow_root_links(false).into_iter().filter_entry(|entry| is_included(entry.path())).flatten() {
        let inner = entry.path().strip_prefix(from).unwrap_or(entry.path());
        let copy: PathBuf = to.join(inner).components().collect();
        let kind = entry.file_type();
        if kind.is_dir() {
            fs::create_dir_all(&copy)?;
        } else if kind.is_file() {
            make_file(entry.path(), &copy)?;
        } else if copy.symlink_metadata().is_ok() {
            // An earlier listing has made it.
        } else if kind.is_symlink() {
            let Ok(target) = fs::read_link(entry.path()) else { continue };
            symlink(target, &copy)?;
        } else if kind.is_fifo() || kind.is_socket() {
            let kind = if kind.is_fifo() { SFlag::S_IFIFO } else { SFlag::S_IFSOCK };
            mknod(&copy, kind, Mode::S_IRUSR | Mode::S_IWUSR, 0)?;
        } else {
            File::create(&copy)?;
        }
        pairs.push((entry.into_path(), copy));
    }
    Ok(pairs)
}
