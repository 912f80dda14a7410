//! Puts one inode onto a real file system.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    time::SystemTime,
};

use nix::{
    fcntl::AT_FDCWD,
    sys::{
        stat::{Mode, UtimensatFlags, utimensat},
        time::TimeSpec,
    },
    unistd::mkfifo,
};

use crate::storage::record::{Body, Node};

/// A folder comes out empty, and needs [`set_attributes`] once it is filled.
pub fn create(node: &Node, path: &Path) -> io::Result<()> {
    match &node.body {
        Body::Folder(_) => return fs::create_dir(path),
        Body::Fifo => mkfifo(path, Mode::S_IRWXU)?,
        Body::Symlink(target) => symlink(target, path)?,
        Body::File(content) => content.store(&File::create_new(path)?)?,
    }
    set_attributes(node, path)
}

/// Makes the inode of `old` that of `node`. `is_stale` means that it may hold any bytes.
pub fn update(old: &Node, is_stale: bool, node: &Node, path: &Path) -> io::Result<()> {
    if let Some(content) = node.content() {
        unlock(old, path)?;
        let file = File::options().read(true).write(true).open(path)?;
        content.store_over(&file, old.content().filter(|_| !is_stale))?;
    }
    set_attributes(node, path)
}

/// Whether one can be made into the other.
pub fn is_alike(one: &Node, other: &Node) -> bool {
    match (&one.body, &other.body) {
        (Body::Symlink(one), Body::Symlink(other)) => one == other,
        (one, other) => std::mem::discriminant(one) == std::mem::discriminant(other),
    }
}

/// Lets its owner change it.
pub fn unlock(node: &Node, path: &Path) -> io::Result<()> {
    let needed = if node.entries().is_some() { 0o700 } else { 0o600 };
    if node.mode & needed == needed { Ok(()) } else { fs::set_permissions(path, Permissions::from_mode(needed)) }
}

pub fn set_attributes(node: &Node, path: &Path) -> io::Result<()> {
    let since_epoch = node.modified.duration_since(SystemTime::UNIX_EPOCH);
    let modified = since_epoch.map_or_else(|before| -TimeSpec::from(before.duration()), TimeSpec::from);
    utimensat(AT_FDCWD, path, &TimeSpec::UTIME_OMIT, &modified, UtimensatFlags::NoFollowSymlink)?;
    match node.body {
        Body::Symlink(_) => Ok(()),
        _ => fs::set_permissions(path, Permissions::from_mode(node.mode)),
    }
}
