//! Gives a fork descriptors of its own, on its own copies of the private files.

use std::{
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use libc::*;

use super::hazard::Hazard;
use crate::{
    sys::fdinfo::FdInfo,
    tracer::{Remote, Tid},
    workspace::{Workspace, is_stateless_device},
};

/// A descriptor whose offset a fork would share with its parent.
struct OpenFile {
    number: u64,
    path: PathBuf,
    flags: i32,
    offset: u64,
}

pub(super) struct OpenFiles {
    files: Vec<OpenFile>,
    directory: PathBuf,
}

impl OpenFiles {
    /// Fails with a [`Hazard`] if one cannot be opened anew.
    pub fn of(root: Tid, workspace: &Workspace) -> Result<Self> {
        let mut files = vec![];
        for entry in fs::read_dir(root.proc("fd"))? {
            let link = entry?.path();
            let metadata = fs::metadata(&link)?;
            let path = fs::read_link(&link)?;
            if is_stateless_device(&metadata) {
                continue;
            }
            let number: u64 = link.file_name().unwrap_or_default().to_string_lossy().parse()?;
            let FdInfo { position, flags, .. } = FdInfo::of(root.0, number as i32)?;
            let is_plain = (metadata.is_file() || metadata.is_dir()) && metadata.nlink() > 0;
            // A position in a folder holds only for the descriptor that it came from.
            let can_reopen = if workspace.holds(&path) {
                metadata.is_file()
            } else {
                flags & O_ACCMODE == O_RDONLY && !path.starts_with("/proc") && (metadata.is_file() || position == 0)
            };
            ensure!(is_plain && can_reopen, Hazard::Open(workspace.name_of(&path)));
            files.push(OpenFile { number, path, flags, offset: position });
        }
        let directory = fs::read_link(root.proc("cwd"))?;
        let is_there = directory.is_dir() && !directory.starts_with("/proc");
        ensure!(is_there, Hazard::Open(workspace.name_of(&directory)));
        Ok(Self { files, directory })
    }

    /// In the fork, whose workspace `own` is a fork of `parents`.
    pub fn reopen(&self, remote: &mut Remote, own: &Workspace, parents: &Workspace) -> Result<()> {
        let files = &self.files;
        let place = |remote: &mut Remote, path: &Path| remote.place(&[path.as_os_str().as_bytes(), &[0]].concat());
        let mut originals = vec![];
        for (index, file) in files.iter().enumerate() {
            originals.push(shared_with(remote, file, &files[..index])?);
        }
        for (file, original) in files.iter().zip(originals) {
            let close_on_exec = (file.flags & O_CLOEXEC) as u64;
            if let Some(original) = original {
                remote.call(SYS_dup3, &[original, file.number, close_on_exec])?;
                continue;
            }
            // A real file's name may lead to another by now.
            let same_file = || format!("/proc/self/fd/{}", file.number).into();
            let path = place(remote, &own.inherited(parents, &file.path).unwrap_or_else(same_file))?;
            let flags = file.flags & !(O_CREAT | O_EXCL | O_TRUNC | O_NOFOLLOW);
            let new = remote.call(SYS_openat, &[AT_FDCWD as u64, path, flags as u64])?;
            if file.offset != 0 {
                remote.call(SYS_lseek, &[new, file.offset, SEEK_SET as u64])?;
            }
            remote.call(SYS_dup3, &[new, file.number, close_on_exec])?;
            remote.call(SYS_close, &[new])?;
        }
        if let Some(directory) = own.inherited(parents, &self.directory) {
            let path = place(remote, &directory)?;
            remote.call(SYS_chdir, &[path])?;
        }
        Ok(())
    }
}

/// The earlier descriptor that this one is a duplicate of. Containers refuse `kcmp`, so this moves one and asks the other.
fn shared_with(remote: &Remote, file: &OpenFile, earlier: &[OpenFile]) -> Result<Option<u64>> {
    let seek = |number, offset, from: i32| remote.call(SYS_lseek, &[number, offset, from as u64]);
    for other in earlier.iter().filter(|other| other.path == file.path && other.offset == file.offset) {
        seek(file.number, file.offset + 1, SEEK_SET)?;
        let followed = seek(other.number, 0, SEEK_CUR)? != other.offset;
        seek(file.number, file.offset, SEEK_SET)?;
        if followed {
            return Ok(Some(other.number));
        }
    }
    Ok(None)
}
