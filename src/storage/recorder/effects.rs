//! From a call to its operations: what to note as it begins, and what to record when it ends.
//!
//! Descriptors are never tracked. The kernel is asked which inode one stands for, so it makes no difference whether
//! it was inherited, duplicated or passed over a socket.

use std::{
    fs::{self, File, Metadata},
    io::ErrorKind,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use super::{
    calls::{CHANGING_FLAGS, Request, descriptor},
    elsewhere::Key,
    journal::{Journal, ensure_room},
    mappings::{Mapping, Mappings},
    names::{self, Slot},
};
use crate::{
    storage::{
        advice::UNREADABLE,
        record::{Id, Scope},
    },
    sys::fdinfo::FdInfo,
    tracer::Tid,
};

/// A call that has begun.
pub enum PendingCall {
    Print,
    Open { existed: bool, flags: i32, path: PathBuf },
    Write { id: Id, file: File, offset: u64, synced: bool, may_block: bool },
    Resize(Id, File),
    Rewrite(Id, File),
    Chmod(Id, PathBuf),
    SetTime(Id, PathBuf, bool),
    Names { verb: &'static str, slots: Vec<Slot>, creates: bool },
    Sync { scopes: Vec<Scope>, began: usize },
    Map(Mapping),
}

impl PendingCall {
    /// Such calls run one at a time, so that the record has their true order and offsets. The others may take long
    /// or wait for another thread, and holding a thread back during a sync would hide its failure to wait for it.
    pub fn runs_alone(&self) -> bool {
        !matches!(self, Self::Print | Self::Sync { .. } | Self::Map(_) | Self::Write { may_block: true, .. })
    }
}

pub struct Effects {
    pub journal: Journal,
    pub mappings: Mappings,
    /// Where the workload prints.
    pub output: Option<Key>,
    /// The root's file system.
    pub device: u64,
}

impl Effects {
    /// `None` if the call's result is of no interest.
    pub fn begin(&mut self, tid: Tid, request: Request) -> Result<Option<PendingCall>> {
        let names = |verb, paths: &[PathBuf], creates| {
            let slots = paths.iter().map(|path| Slot::at(path)).collect::<Option<_>>()?;
            Some(PendingCall::Names { verb, slots, creates })
        };
        Ok(match request {
            Request::Open { flags, .. } if flags & CHANGING_FLAGS == 0 => None,
            Request::Open { path, flags } => self.begin_open(path, flags)?,
            Request::Write { fd, offset, flags, may_block } => self.begin_write(tid, fd, offset, flags, may_block)?,
            Request::Resize(path, end) => {
                self.file_to_reshape(&path, end)?.map(|(id, file)| PendingCall::Resize(id, file))
            }
            Request::Rewrite(path, end) => {
                self.file_to_reshape(&path, end)?.map(|(id, file)| PendingCall::Rewrite(id, file))
            }
            Request::Chmod(path) => {
                let metadata = look(&path)?;
                if let Some(metadata) = metadata.as_ref().filter(|it| self.journal.id(it).is_none()) {
                    self.journal.elsewhere.old_modes.entry(metadata.into()).or_insert(metadata.mode() & 0o777);
                }
                self.inode_to_alter(metadata)?.map(|id| PendingCall::Chmod(id, path))
            }
            Request::SetTime { path, follows } => {
                let metadata = look_at(&path, follows)?;
                if let Some(metadata) = metadata.as_ref().filter(|it| self.journal.id(it).is_none()) {
                    self.journal.elsewhere.old_times.entry(metadata.into()).or_insert(metadata.modified()?);
                }
                self.inode_to_alter(metadata)?.map(|id| PendingCall::SetTime(id, path, follows))
            }
            Request::Chown { path, follows } => self.inode_to_alter(look_at(&path, follows)?)?.and(None),
            Request::Queue => None,
            Request::UserAttribute(path) => match self.id(&path)? {
                Some(id) => bail!(
                    "the workload sets an extended attribute on {}, which cannot be modelled; turn that off, or keep \
                     the file outside the root",
                    self.journal.record.path(id)
                ),
                None => None,
            },
            Request::Create(path) => names("create", &[path], true),
            Request::Link(path) => names("link", &[path], false),
            Request::Remove(path) => names("remove", &[path], false),
            Request::Rename { from, to } => names("rename", &[to, from], false),
            Request::Sync { path, data_only } => {
                let Some(metadata) = look(&path)? else { return Ok(None) };
                if self.journal.id(&metadata).is_none() {
                    self.journal.elsewhere.note_sync(&metadata, &path, data_only, self.journal.record.ops.len());
                }
                let scope = |id| if data_only { Scope::Data(id, 0..u64::MAX) } else { Scope::Inode(id) };
                self.begin_sync(self.journal.id(&metadata).map(scope).into_iter().collect())?
            }
            Request::SyncAll(Some(path)) if look(&path)?.is_none_or(|metadata| metadata.dev() != self.device) => None,
            Request::SyncAll(_) => {
                self.journal.elsewhere.note_sync_of_all();
                self.begin_sync(vec![Scope::Everything])?
            }
            Request::SyncMapped(addresses) => {
                let parts = self.mappings.behind(tid, &addresses)?;
                self.begin_sync(parts.into_iter().map(|(id, range)| Scope::Data(id, range)).collect())?
            }
            Request::MapShared { fd, writable } => match FdInfo::of(tid.0, fd) {
                Ok(FdInfo { flags, .. }) if flags & libc::O_ACCMODE == libc::O_RDWR => {
                    let path = descriptor(tid, fd);
                    let file = self.file_to_change(&path)?;
                    if writable && file.is_none() {
                        self.journal.elsewhere.mapped.extend(look(&path)?.as_ref().map(Key::from));
                    }
                    file.map(|(id, file)| PendingCall::Map(Mapping { id, file, writable }))
                }
                _ => None,
            },
            Request::MakeWritable(addresses) => self.mappings.make_writable(tid, &addresses).map(|()| None)?,
        })
    }

    fn begin_open(&mut self, path: PathBuf, flags: i32) -> Result<Option<PendingCall>> {
        let before = fs::metadata(&path).ok().filter(|_| !is_tmpfile(flags));
        // Opening a pipe or a device can wait for another process.
        if before.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return Ok(None);
        }
        if let Some((metadata, id)) = before.as_ref().and_then(|it| Some((it, self.journal.id(it)?))) {
            if flags & libc::O_TRUNC != 0 {
                self.journal.prepare_write(id, metadata)?;
            }
            self.mappings.collect_stores(&mut self.journal, Some(id))?;
        } else if let Some(metadata) = before.as_ref().filter(|it| flags & libc::O_TRUNC != 0 && it.len() > 0) {
            self.journal.elsewhere.note_write(metadata, &path);
        }
        Ok(Some(PendingCall::Open { existed: before.is_some(), flags, path }))
    }

    fn begin_write(
        &mut self,
        tid: Tid,
        fd: i32,
        at: Option<u64>,
        own: i32,
        may_block: bool,
    ) -> Result<Option<PendingCall>> {
        let path = descriptor(tid, fd);
        let Some(metadata) = look(&path)? else { return Ok(None) };
        if Some(Key::from(&metadata)) == self.output {
            self.mappings.collect_stores(&mut self.journal, None)?;
            return Ok(Some(PendingCall::Print));
        }
        let Some(Ok(FdInfo { position, flags, .. })) = metadata.is_file().then(|| FdInfo::of(tid.0, fd)) else {
            return Ok(None);
        };
        let synced = flags & libc::O_DSYNC != 0 || own & (libc::RWF_DSYNC | libc::RWF_SYNC) != 0;
        if synced && self.journal.id(&metadata).is_none() {
            let was_unsynced = self.journal.elsewhere.unsynced.contains(&(&metadata).into());
            self.journal.elsewhere.note_write(&metadata, &path);
            self.journal.elsewhere.note_sync(&metadata, &path, true, self.journal.record.ops.len());
            // The write saves only its own bytes.
            self.journal.elsewhere.unsynced.extend(was_unsynced.then(|| Key::from(&metadata)));
            return Ok(None);
        }
        let Some((id, file)) = self.file_to_change(&path)? else { return Ok(None) };
        // Linux appends even where the call names an offset.
        let appends = own & libc::RWF_APPEND != 0 || flags & libc::O_APPEND != 0 && own & libc::RWF_NOAPPEND == 0;
        let offset = if appends { file.metadata()?.len() } else { at.unwrap_or(position) };
        if synced {
            self.mappings.collect_stores(&mut self.journal, None)?;
        }
        Ok(Some(PendingCall::Write { id, file, offset, synced, may_block }))
    }

    fn begin_sync(&mut self, scopes: Vec<Scope>) -> Result<Option<PendingCall>> {
        if scopes.is_empty() {
            return Ok(None);
        }
        self.mappings.collect_stores(&mut self.journal, None)?;
        Ok(Some(PendingCall::Sync { scopes, began: self.journal.record.ops.len() }))
    }

    fn id(&self, path: &Path) -> Result<Option<Id>> {
        Ok(look(path)?.and_then(|metadata| self.journal.id(&metadata)))
    }

    fn inode_to_alter(&self, metadata: Option<Metadata>) -> Result<Option<Id>> {
        let Some((id, metadata)) = metadata.and_then(|it| Some((self.journal.id(&it)?, it))) else { return Ok(None) };
        self.journal.refuse_hard_link(id, &metadata).map(|()| Some(id))
    }

    fn file_to_reshape(&mut self, path: &Path, range_end: Option<u64>) -> Result<Option<(Id, File)>> {
        let found = self.file_to_change(path)?;
        let record = &mut self.journal.record;
        record.allocations.extend(found.as_ref().zip(range_end).map(|(&(id, _), end)| (record.ops.len(), id, end)));
        Ok(found)
    }

    /// A file of the record, open for reading.
    fn file_to_change(&mut self, path: &Path) -> Result<Option<(Id, File)>> {
        let Some(metadata) = look(path)?.filter(Metadata::is_file) else { return Ok(None) };
        let Some(id) = self.journal.id(&metadata) else {
            self.journal.elsewhere.note_write(&metadata, path);
            return Ok(None);
        };
        self.journal.prepare_write(id, &metadata)?;
        self.mappings.collect_stores(&mut self.journal, Some(id))?;
        match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => {
                let path = self.journal.record.path(id);
                let file = file.with_context(|| format!("cannot read {path}; keep it readable by its owner"))?;
                Ok(Some((id, file)))
            }
        }
    }

    /// Records a call that succeeded with `result`, or, without one, whose thread died in it.
    pub fn end(&mut self, tid: Tid, call: PendingCall, result: Option<u64>) -> Result<()> {
        let journal = &mut self.journal;
        match (call, result) {
            (PendingCall::Open { existed, flags, path }, Some(fd)) => {
                self.end_open(&descriptor(tid, fd as i32), existed, flags, &path)
            }
            (PendingCall::Open { path, .. }, None) => record_names(journal, "create", Slot::at(&path).as_slice()),
            (PendingCall::Write { .. }, Some(0)) | (PendingCall::Print, _) | (PendingCall::Sync { .. }, None) => Ok(()),
            (PendingCall::Write { id, file, offset, synced, .. }, Some(length)) => {
                ensure_room(length)?;
                let mut data = vec![0; length as usize];
                file.read_exact_at(&mut data, offset).context("a file changed unseen while it was being written")?;
                journal.note_time(id, &file.metadata()?);
                journal.write(id, offset, data, "write")?;
                let scope = Scope::Data(id, offset..offset + length);
                if synced { journal.sync(scope, journal.record.ops.len()) } else { Ok(()) }
            }
            (PendingCall::Write { id, file, .. }, None) | (PendingCall::Rewrite(id, file), _) => {
                journal.catch_up(id, &file, "write")
            }
            (PendingCall::Resize(id, file), _) => journal.resize(id, &file.metadata()?),
            (PendingCall::SetTime(id, path, follows), _) => {
                look_at(&path, follows)?.map_or(Ok(()), |metadata| journal.set_time(id, &metadata))
            }
            (PendingCall::Chmod(id, path), _) => look(&path)?.map_or(Ok(()), |metadata| journal.chmod(id, &metadata)),
            (PendingCall::Names { verb, slots, creates }, _) => {
                for slot in slots.iter().filter(|_| creates && result.is_some()) {
                    fs::symlink_metadata(slot.place()).iter().for_each(|metadata| journal.forget(metadata));
                }
                record_names(journal, verb, &slots)
            }
            (PendingCall::Sync { scopes, began }, _) => {
                scopes.into_iter().try_for_each(|scope| journal.sync(scope, began))
            }
            (PendingCall::Map(mapping), _) => self.mappings.add(mapping),
        }
    }

    fn end_open(&mut self, opened: &Path, existed: bool, flags: i32, asked: &Path) -> Result<()> {
        let Some(metadata) = look(opened)?.filter(Metadata::is_file) else { return Ok(()) };
        if is_tmpfile(flags) {
            self.journal.forget(&metadata);
            let Some(folder) = self.id(asked)? else { return Ok(()) };
            let path = self.journal.record.paths[folder].join("(unnamed file)");
            return self.journal.adopt_file(&File::open(opened)?, path).map(drop);
        }
        if !existed && flags & libc::O_CREAT != 0 {
            self.journal.forget(&metadata);
            // The name that was asked for may have been a symbolic link.
            return record_names(&mut self.journal, "create", Slot::at(&fs::read_link(opened)?).as_slice());
        }
        match self.journal.id(&metadata) {
            Some(id) if flags & libc::O_TRUNC != 0 => self.journal.resize(id, &metadata),
            _ => Ok(()),
        }
    }
}

fn record_names(journal: &mut Journal, verb: &str, slots: &[Slot]) -> Result<()> {
    for folder in slots.iter().filter_map(|slot| fs::metadata(slot.place().parent()?).ok()) {
        journal.id(&folder).inspect(|&id| journal.note_time(id, &folder));
    }
    names::record(journal, verb, slots)?;
    journal.examine_links()
}

fn look_at(path: &Path, follows: bool) -> Result<Option<Metadata>> {
    if follows { look(path) } else { Ok(fs::symlink_metadata(path).ok()) }
}

fn is_tmpfile(flags: i32) -> bool {
    flags & libc::O_TMPFILE == libc::O_TMPFILE
}

/// `None` where the workload's own call finds nothing either.
fn look(path: &Path) -> Result<Option<Metadata>> {
    let is_descriptor = path.parent().is_some_and(|parent| parent.ends_with("fd"));
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied && is_descriptor => Err(error).context(UNREADABLE),
        found => Ok(found.ok()),
    }
}
