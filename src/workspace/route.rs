//! Sends each access to the real file or to the run's own, which is made when it is first needed.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    fs::{self, File, FileType, Metadata},
    io::{self, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::{
    errno::Errno,
    unistd::{AccessFlags, access, geteuid},
};

use super::{
    copies::{copy_attributes, make_empty},
    exposures::{Exposure, FileId},
    mirror::unreadable,
    relocation::is_same_file,
    resolve::{Scope, resolve_in},
    view::View,
};
use crate::{
    syscalls::{Access, Attribute},
    tracer::Tid,
};

/// What a call does with one of its paths.
pub struct Request {
    /// As the run sees it. Absolute, unless it starts in the scope.
    pub path: PathBuf,
    /// Where a study has moved: the path that the kernel would follow.
    pub unchanged: Option<PathBuf>,
    pub scope: Option<Scope>,
    pub follow: bool,
    pub access: Access,
    pub exposure: Option<Exposure>,
}

impl Request {
    pub fn new(path: PathBuf, follow: bool, access: Access) -> Self {
        let exposure = (access == Access::Read).then_some(Exposure::Descriptor);
        Self { path, unchanged: None, scope: None, follow, access, exposure }
    }
}

pub enum Route {
    /// The kernel finds it as it is. This is its path for any process.
    Same(PathBuf),
    Moved(PathBuf),
    Refused(Errno),
}

/// Why a path becomes the run's own.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    /// Its content is about to go.
    Truncation,
    /// The run's result may depend on its content.
    Update,
    Removal,
    /// A rename may fail, and leave what it was to replace.
    Replacement,
}

/// Errors of a copy that are due to the path or the file, and not to our disk.
const THE_RUNS_OWN: [Errno; 7] =
    [Errno::EACCES, Errno::EPERM, Errno::EROFS, Errno::ENOENT, Errno::ENOTDIR, Errno::ENAMETOOLONG, Errno::ETXTBSY];

pub struct Router<'a> {
    pub view: &'a mut View,
    /// Gains the real files whose content the run could see.
    pub read: &'a mut BTreeSet<PathBuf>,
    /// Gains the paths that it looks for or at, each with whether it lists it.
    pub looked_at: &'a mut BTreeSet<(PathBuf, bool)>,
    /// The call is GDB's own, so its files are no inputs or outputs of the run.
    pub serves_debugger: bool,
}

impl Router<'_> {
    pub fn route(&mut self, caller: Option<Tid>, request: &Request) -> Result<Route> {
        let &Request { follow, access, exposure, .. } = request;
        let changes = access.changes();
        let found = match resolve_in(self.view, caller, request.scope.as_ref(), &request.path, follow, changes) {
            Ok(found) => found,
            Err(errno) => return Ok(Route::Refused(errno)),
        };
        if !self.serves_debugger {
            // A change needs the folder around the file.
            let needed = if changes { found.path.parent() } else { Some(found.path.as_path()) };
            let links = found.links.iter().map(|link| (link.as_path(), false));
            for (path, is_listed) in links.chain(needed.map(|path| (path, access == Access::Read))) {
                if !self.view.owns(path) && !self.view.stays_real(path) {
                    self.looked_at.insert((path.to_owned(), is_listed));
                }
            }
        }
        let private =
            match if found.reachable { self.prepare(caller, &found.path, access, exposure) } else { Ok(None) } {
                Ok(private) => private,
                Err(error) => {
                    match error.raw_os_error().map(Errno::from_raw).filter(|errno| THE_RUNS_OWN.contains(errno)) {
                        Some(errno) => return Ok(Route::Refused(errno)),
                        None => Err(error)
                            .with_context(|| format!("cannot make a private copy of {}", found.path.display()))?,
                    }
                }
            };
        // From a working directory that is gone, the kernel could still get somewhere by `..`.
        let has_moved = private.is_some() || found.indirect || (changes && !found.reachable && caller.is_some());
        let is_found_anyway = |unchanged: &PathBuf| !changes && is_same_file(unchanged, &found.path, follow);
        let has_moved = has_moved || (found.relocated && !request.unchanged.as_ref().is_some_and(is_found_anyway));
        let mut real = private.unwrap_or_else(|| self.view.real(&found.path));
        if found.must_be_folder {
            real.push("");
        }
        Ok(if has_moved { Route::Moved(real) } else { Route::Same(real) })
    }

    /// Where the access goes instead of the real file. That place is then ready for it.
    fn prepare(
        &mut self,
        caller: Option<Tid>,
        path: &Path,
        intent: Access,
        exposure: Option<Exposure>,
    ) -> io::Result<Option<PathBuf>> {
        let parent = path.parent().unwrap_or(path);
        if self.view.owns(path) {
            if intent == Access::Remove {
                let size = fs::symlink_metadata(self.view.mirror(path)).map_or(0, |metadata| metadata.len());
                self.view.largest_removed = self.view.largest_removed.max(size);
            }
            return fs::create_dir_all(self.view.mirror(parent)).map(|()| Some(self.view.mirror(path)));
        }
        if self.view.stays_real(path) {
            return Ok(None);
        }
        let original = match (intent, fs::symlink_metadata(path)) {
            (_, Ok(original)) => original,
            (Access::Write { create: true, .. } | Access::Create | Access::Replace, Err(error))
                if error.kind() == io::ErrorKind::NotFound =>
            {
                return self.check_writable(parent).and_then(|()| self.claim(path, Claim::Update));
            }
            (_, Err(_)) => return Ok(None),
        };
        let kind = original.file_type();
        if kind.is_file() && matches!(intent, Access::Read | Access::Execute | Access::Write { truncate: false, .. }) {
            self.note_read(path, intent);
        }
        let is_foreign = original.uid() != geteuid().as_raw() && !geteuid().is_root();
        // Where the real file is of the wrong kind for the call, that goes through unchanged and fails as it should.
        match intent {
            _ if !intent.changes() => self.find(caller, path, &original, intent, exposure),
            // It is opened only for reading, with `O_CREAT`.
            Access::Write { .. } if kind.is_file() && exposure.is_some() => {
                self.find(caller, path, &original, Access::Read, exposure)
            }
            Access::Temporary if kind.is_dir() => {
                self.check_writable(path)?;
                fs::create_dir_all(self.view.mirror(path)).map(|()| Some(self.view.mirror(path)))
            }
            Access::Write { truncate, .. } if kind.is_file() => {
                // In a user namespace the caller may write what we may not.
                self.view.relocation.check_writable(path)?;
                // The kernel would let it write to a copy.
                let executable = caller.and_then(|caller| caller.proc("exe").metadata().ok());
                if executable.is_some_and(|executable| FileId::of(&executable) == FileId::of(&original)) {
                    return Err(Errno::ETXTBSY.into());
                }
                self.claim(path, if truncate { Claim::Truncation } else { Claim::Update })
            }
            // The copy would be ours.
            Access::Alter(Attribute::Mode | Attribute::Owner | Attribute::Flags) if is_foreign => {
                Err(Errno::EPERM.into())
            }
            Access::Alter(_) if !kind.is_file() && !kind.is_symlink() => self.make_stand_in(path, &original).map(Some),
            Access::Link if kind.is_dir() || is_device(kind) => Err(Errno::EPERM.into()),
            Access::Rename if is_device(kind) => Err(Errno::EPERM.into()),
            Access::Alter(_) | Access::Link => self.claim(path, Claim::Update),
            Access::Rename => self.check_writable(parent).and_then(|()| self.claim(path, Claim::Update)),
            Access::Remove if kind.is_dir() => Ok(None),
            Access::RemoveFolder if !kind.is_dir() => Ok(None),
            Access::Remove | Access::RemoveFolder | Access::Replace => {
                self.check_writable(parent)?;
                if kind.is_dir() && !self.owns_all_in(path)? {
                    return Ok(None);
                }
                let may_stay = intent == Access::Replace && access(path, AccessFlags::R_OK).is_ok();
                self.claim(path, if may_stay { Claim::Replacement } else { Claim::Removal })
            }
            _ => Ok(None),
        }
    }

    /// For an access that changes nothing, to a file that the run has not changed by this name.
    fn find(
        &mut self,
        caller: Option<Tid>,
        path: &Path,
        original: &Metadata,
        intent: Access,
        exposure: Option<Exposure>,
    ) -> io::Result<Option<PathBuf>> {
        let view = &mut *self.view;
        let file = FileId::of(original);
        let is_listed = original.is_dir() && intent == Access::Read;
        if is_listed {
            view.check_stand_in(path, AccessFlags::R_OK)?;
        }
        if let Some(stand_in) = view.stand_in(path).filter(|_| intent == Access::Look) {
            return Ok(Some(stand_in));
        }
        if view.spare_links.contains_key(&file) && (view.has_spare_link(file) || view.copied.contains(path)) {
            return view.copy_file(path, original, true).map(|()| Some(view.mirror(path)));
        }
        let can_be_copied = original.is_file() || original.is_dir() || original.is_symlink();
        let Some(exposure) = exposure.filter(|_| can_be_copied) else { return Ok(None) };
        if view.copied.contains(path) {
            if is_listed {
                view.update_listing(path)?;
            }
            return Ok(Some(view.mirror(path)));
        }
        let needs_copy = (original.is_dir() && exposure == Exposure::Descriptor && view.owns_an_entry_of(path))
            || (!self.serves_debugger && view.exposures.wants_early_copy(file));
        if !needs_copy {
            match caller.filter(|_| is_listed) {
                _ if self.serves_debugger => {}
                Some(caller) => view.exposures.note_listing(file, caller),
                None => view.exposures.note(file, exposure),
            }
            return Ok(None);
        }
        if !original.is_symlink() && access(path, AccessFlags::R_OK).is_err() {
            return Ok(None);
        }
        if original.is_dir() { view.copy_folder(path, original) } else { view.copy_file(path, original, true) }?;
        Ok(Some(view.mirror(path)))
    }

    fn note_read(&mut self, path: &Path, intent: Access) {
        if !self.serves_debugger && self.read.insert(path.to_owned()) && intent == Access::Execute {
            // The kernel opens it with no call of the run's.
            let real = interpreter(path).and_then(|(seen, _)| self.view.relocation.follow(&seen).canonicalize().ok());
            self.read.extend(real.filter(|path| !self.view.shared.covers(path)));
        }
    }

    fn check_writable(&self, folder: &Path) -> io::Result<()> {
        Ok(self.view.relocation.check_writable(self.view.stand_in(folder).as_deref().unwrap_or(folder))?)
    }

    /// A folder is too large to copy, and a copy of a device, a FIFO or a socket would lead nowhere. So only their
    /// attributes become private: on the folder's mirror, or on an empty file.
    fn make_stand_in(&mut self, path: &Path, original: &Metadata) -> io::Result<PathBuf> {
        if let Some(stand_in) = self.view.stand_in(path) {
            return Ok(stand_in);
        }
        let stand_in = if original.is_dir() {
            self.view.copy_folder(path, original)?;
            self.view.mirror(path)
        } else {
            let stand_in = self.view.folder.join(format!("attributes-{}", self.view.altered.len()));
            make_empty(path, original.file_type(), &stand_in)?;
            copy_attributes(path, original, &stand_in)?;
            stand_in
        };
        let inner = stand_in.strip_prefix(&self.view.folder).unwrap_or(&stand_in);
        self.view.altered.insert(path.to_owned(), inner.to_owned());
        Ok(stand_in)
    }

    fn owns_all_in(&self, folder: &Path) -> io::Result<bool> {
        Ok(fs::read_dir(folder)?.flatten().all(|entry| self.view.owned.contains(&entry.path())))
    }

    fn claim(&mut self, path: &Path, claim: Claim) -> io::Result<Option<PathBuf>> {
        let parent = path.parent().ok_or(Errno::EBUSY)?;
        fs::create_dir_all(self.view.mirror(parent))?;
        self.view.exposures.note_changed_entries(FileId::of(&parent.metadata()?), parent);
        self.copy(path, claim)?;
        if self.serves_debugger {
            self.view.debuggers_own.insert(path.to_owned());
        }
        self.view.owned.insert(path.to_owned());
        Ok(Some(self.view.mirror(path)))
    }

    /// With all that it holds, if it exists.
    fn copy(&mut self, path: &Path, claim: Claim) -> io::Result<()> {
        let Ok(original) = fs::symlink_metadata(path) else { return Ok(()) };
        if original.is_dir() {
            let entries: Vec<_> = fs::read_dir(path).map_err(|error| unreadable(path, error))?.flatten().collect();
            self.view.copy_folder(path, &original)?;
            self.view.update_listing(path)?;
            for entry in entries.iter().map(fs::DirEntry::path) {
                if !self.view.owned.contains(&entry) && !entry.starts_with(&self.view.scratch) {
                    self.copy(&entry, claim)?;
                }
            }
            return Ok(());
        }
        let keeps_name = matches!(claim, Claim::Truncation | Claim::Update);
        let least = if keeps_name || original.nlink() > 1 { Exposure::Identity } else { Exposure::Descriptor };
        self.view.exposures.note_change(FileId::of(&original), least, path);
        self.view.copy_file(path, &original, matches!(claim, Claim::Update | Claim::Replacement))?;
        if original.is_file() && claim == Claim::Update {
            self.note_read(path, Access::Read);
        }
        Ok(())
    }
}

pub fn is_device(kind: FileType) -> bool {
    kind.is_char_device() || kind.is_block_device()
}

/// The program in a script's first line, and its argument if it has one.
pub fn interpreter(script: &Path) -> Option<(PathBuf, Option<OsString>)> {
    let mut start = vec![];
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?.trim_ascii();
    let mut words = line.splitn(2, u8::is_ascii_whitespace).map(|word| OsStr::from_bytes(word.trim_ascii()));
    Some((words.next()?.into(), words.next().map(OsStr::to_owned)))
}
