//! Gives a fork descriptors of its own, on its own copies of the private files.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use libc::*;

use super::{
    file_identities::FileIdentities,
    file_locks::{self, Lock},
    file_mappings::{self, FileMapping},
    hazard::Hazard,
    own_pipes::OwnPipes,
    run::Run,
};
use crate::{
    sys::fdinfo::FdInfo,
    tracer::{Remote, Tid},
    workspace::{Workspace, is_stateless_device},
};

/// A descriptor whose offset a fork would share with its parent.
struct OpenFile {
    number: u64,
    path: PathBuf,
    /// The inode of a private file that has no name, and so no copy in the fork's workspace.
    nameless: Option<u64>,
    flags: i32,
    offset: u64,
}

pub(super) struct OpenFiles {
    leader: Tid,
    files: Vec<OpenFile>,
    pipes: OwnPipes,
    mappings: Vec<FileMapping>,
    /// With their descriptors.
    locks: Vec<(u64, Lock)>,
    directory: PathBuf,
}

impl OpenFiles {
    /// Of a process of the run. Fails with a [`Hazard`] if one cannot be opened anew.
    pub fn of(leader: Tid, run: &Run) -> Result<Self> {
        let workspace = &run.workspace;
        let mut files = vec![];
        let mut pipes = OwnPipes::default();
        let mut locks = vec![];
        for entry in fs::read_dir(leader.proc("fd"))? {
            let link = entry?.path();
            let metadata = fs::metadata(&link)?;
            let path = fs::read_link(&link)?;
            let number: u64 = link.file_name().unwrap_or_default().to_string_lossy().parse()?;
            let is_private = workspace.holds(&path);
            for lock in if run.calls.history.has_locked { Lock::all_of(leader, number)? } else { vec![] } {
                ensure!(is_private, Hazard::Reaches(path));
                locks.push((number, lock));
            }
            if is_stateless_device(&metadata) {
                continue;
            }
            let FdInfo { position, flags, .. } = FdInfo::of(leader.0, number as i32)?;
            if pipes.add(&path, number, flags) {
                continue;
            }
            // A position in a folder holds only for the descriptor that it came from.
            let can_reopen = if is_private {
                metadata.is_file()
            } else {
                let is_plain = (metadata.is_file() || (metadata.is_dir() && position == 0)) && metadata.nlink() > 0;
                is_plain && flags & O_ACCMODE == O_RDONLY && !path.starts_with("/proc")
            };
            ensure!(can_reopen, Hazard::Open(workspace.name_of(&path)));
            let nameless = (metadata.nlink() == 0).then_some(metadata.ino());
            files.push(OpenFile { number, path, nameless, flags, offset: position });
        }
        pipes.ensure_unshared(leader, run)?;
        file_locks::ensure_none_beside(leader, run)?;
        let directory = fs::read_link(leader.proc("cwd"))?;
        let is_there = directory.is_dir() && !directory.starts_with("/proc");
        ensure!(is_there, Hazard::Open(workspace.name_of(&directory)));
        Ok(Self {
            leader,
            files,
            pipes,
            mappings: FileMapping::all_of(leader, workspace, &run.calls.history)?,
            locks,
            directory,
        })
    }

    /// In the fork, whose workspace `own` is a fork of `parents`. Gives what it is to be told of its files.
    pub fn reopen(
        &self,
        remote: &mut Remote,
        fork: Tid,
        own: &Workspace,
        parents: &Workspace,
    ) -> Result<FileIdentities> {
        let files = &self.files;
        let mut identities = FileIdentities::new(own, parents)?;
        let mut originals = vec![];
        for (index, file) in files.iter().enumerate() {
            originals.push(shared_with(remote, file, &files[..index])?);
        }
        // By the leader's inode, the descriptor of each nameless file's copy.
        let mut copies = BTreeMap::new();
        for (file, original) in files.iter().zip(originals) {
            let same_file = |number| PathBuf::from(format!("/proc/self/fd/{number}"));
            match (original, file.nameless.map(|inode| *copies.entry(inode).or_insert(file.number))) {
                (Some(original), _) => file.become_duplicate(remote, original)?,
                (None, Some(first)) if first == file.number => file.copy_nameless(remote, self.leader, fork, own)?,
                (None, Some(first)) => file.open(remote, &same_file(first))?,
                // A real file's name may lead to another by now.
                (None, None) => {
                    file.open(remote, &own.inherited(parents, &file.path).unwrap_or_else(|| same_file(file.number)))?;
                }
            }
        }
        self.pipes.renew(remote)?;
        for number in copies.into_values().chain(self.pipes.descriptors()) {
            identities.add_nameless(&link(fork, number), &link(self.leader, number))?;
        }
        for mapping in &self.mappings {
            identities.note_mapped(&mapping.renew(remote, own, parents)?)?;
        }
        if !self.mappings.is_empty() {
            file_mappings::trap_remapping(remote)?;
        }
        if let Some(directory) = own.inherited(parents, &self.directory) {
            let path = place(remote, &directory)?;
            remote.call(SYS_chdir, &[path])?;
        }
        self.locks.iter().try_for_each(|(number, lock)| lock.take(remote, *number))?;
        Ok(identities)
    }
}

impl OpenFile {
    fn open(&self, remote: &mut Remote, path: &Path) -> Result<()> {
        let path = place(remote, path)?;
        let flags = self.flags & !(O_CREAT | O_EXCL | O_TRUNC | O_NOFOLLOW);
        let new = remote.call(SYS_openat, &[AT_FDCWD as u64, path, flags as u64, 0o600])?;
        if self.offset != 0 {
            remote.call(SYS_lseek, &[new, self.offset, SEEK_SET as u64])?;
        }
        self.become_duplicate(remote, new)?;
        remote.call(SYS_close, &[new]).map(drop)
    }

    fn become_duplicate(&self, remote: &Remote, original: u64) -> Result<()> {
        remote.call(SYS_dup3, &[original, self.number, (self.flags & O_CLOEXEC) as u64]).map(drop)
    }

    /// The copy loses its name in the way that the leader's file did, which its flags show.
    fn copy_nameless(&self, remote: &mut Remote, leader: Tid, fork: Tid, own: &Workspace) -> Result<()> {
        let folder = own.private_file("");
        if self.flags & O_TMPFILE == O_TMPFILE {
            self.open(remote, &folder)?;
        } else {
            self.open(remote, tempfile::NamedTempFile::new_in(folder)?.path())?;
        }
        let mut source = File::options().read(true).custom_flags(O_NOATIME).open(link(leader, self.number))?;
        io::copy(&mut source, &mut File::options().write(true).open(link(fork, self.number))?)?;
        Ok(())
    }
}

fn link(tid: Tid, number: u64) -> PathBuf {
    tid.proc(format_args!("fd/{number}"))
}

fn place(remote: &mut Remote, path: &Path) -> Result<u64> {
    remote.place(&[path.as_os_str().as_bytes(), &[0]].concat())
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
