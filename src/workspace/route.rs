//! Sends each access to the real file or to the run's own, which is made when it is first needed.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File, FileType},
    io::{self, Read},
    ops::Bound,
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::{
    errno::Errno,
    unistd::{AccessFlags, access},
};

use super::{
    copies::{copy_attributes, copy_tree, sketch_tree},
    resolve::resolve,
    view::View,
};
use crate::{syscalls::Access, tracer::Tid};

pub enum Route {
    /// The kernel finds it as it is. This is its path for any process.
    Same(PathBuf),
    Moved(PathBuf),
    Refused(Errno),
}

/// What a private copy starts with.
enum Content {
    None,
    /// The original's, which the run is about to replace.
    Spare,
    /// The original's, which the run's result may depend on.
    Input,
}

/// Errors of a copy that are due to the path or the file, and not to our disk.
const THE_RUNS_OWN: [Errno; 6] =
    [Errno::EACCES, Errno::EPERM, Errno::EROFS, Errno::ENOENT, Errno::ENOTDIR, Errno::ENAMETOOLONG];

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
    /// `path` is absolute.
    pub fn route(&mut self, caller: Option<Tid>, path: &Path, follow: bool, access: Access) -> Result<Route> {
        let changes = access.changes();
        let found = match resolve(self.view, caller, path, follow, changes) {
            Ok(found) => found,
            Err(errno) => return Ok(Route::Refused(errno)),
        };
        if !changes && !self.serves_debugger && !self.view.owns(&found.path) && !self.view.stays_real(&found.path) {
            self.looked_at.insert((found.path.clone(), access == Access::Read));
        }
        let private = match if found.reachable { self.prepare(&found.path, access) } else { Ok(None) } {
            Ok(private) => private,
            Err(error) => {
                match error.raw_os_error().map(Errno::from_raw).filter(|errno| THE_RUNS_OWN.contains(errno)) {
                    Some(errno) => return Ok(Route::Refused(errno)),
                    None => {
                        Err(error).with_context(|| format!("cannot make a private copy of {}", found.path.display()))?
                    }
                }
            }
        };
        // From a working directory that is gone, the kernel could still get somewhere by `..`.
        let has_moved = private.is_some() || found.indirect || (changes && !found.reachable && caller.is_some());
        let mut real = private.unwrap_or_else(|| self.view.real(&found.path));
        if found.must_be_folder {
            real.push("");
        }
        Ok(if has_moved { Route::Moved(real) } else { Route::Same(real) })
    }

    /// Where the access goes instead of the real file. That place is then ready for it.
    fn prepare(&mut self, path: &Path, intent: Access) -> io::Result<Option<PathBuf>> {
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
        let kind = match (intent, fs::symlink_metadata(path)) {
            (_, Ok(metadata)) => metadata.file_type(),
            (Access::Write { create: true, .. } | Access::Create | Access::Replace, Err(error))
                if error.kind() == io::ErrorKind::NotFound =>
            {
                return self.check_writable(parent).and_then(|()| self.claim(path, Content::None));
            }
            (_, Err(_)) => return Ok(None),
        };
        if kind.is_file() && matches!(intent, Access::Read | Access::Execute | Access::Write { truncate: false, .. }) {
            self.note_read(path, intent);
        }
        // Where the real file refuses the call, it goes through unchanged and fails as it should.
        match intent {
            Access::Look => Ok(self.view.stand_in(path)),
            Access::Read if kind.is_dir() => self.mirror_listing(path),
            Access::Temporary if kind.is_dir() => {
                self.check_writable(path)?;
                fs::create_dir_all(self.view.mirror(path)).map(|()| Some(self.view.mirror(path)))
            }
            Access::Write { truncate, .. } if kind.is_file() && access(path, AccessFlags::W_OK).is_ok() => {
                self.claim(path, if truncate { Content::None } else { Content::Input })
            }
            Access::Alter(_) if !kind.is_file() && !kind.is_symlink() => self.make_stand_in(path, kind).map(Some),
            Access::Link if kind.is_dir() || is_device(kind) => Err(Errno::EPERM.into()),
            Access::Rename if is_device(kind) => Err(Errno::EPERM.into()),
            Access::Alter(_) | Access::Link => self.claim(path, Content::Input),
            Access::Rename => self.check_writable(parent).and_then(|()| self.claim(path, Content::Input)),
            Access::Remove if kind.is_dir() => Ok(None),
            Access::RemoveFolder if !kind.is_dir() => Ok(None),
            Access::Remove | Access::RemoveFolder | Access::Replace => {
                self.check_writable(parent)?;
                if kind.is_dir() && !self.owns_all_in(path)? {
                    return Ok(None);
                }
                // A rename may fail, and leave what it was to replace.
                let may_stay = intent == Access::Replace && access(path, AccessFlags::R_OK).is_ok();
                self.claim(path, if may_stay { Content::Spare } else { Content::None })
            }
            _ => Ok(None),
        }
    }

    fn note_read(&mut self, path: &Path, intent: Access) {
        if !self.serves_debugger && self.read.insert(path.to_owned()) && intent == Access::Execute {
            // The kernel opens it with no call of the run's.
            self.read.extend(interpreter(path).filter(|path| !self.view.shared.covers(path)));
        }
    }

    fn check_writable(&self, folder: &Path) -> io::Result<()> {
        Ok(access(&self.view.stand_in(folder).unwrap_or_else(|| folder.to_owned()), AccessFlags::W_OK)?)
    }

    /// A folder is too large to copy, and a copy of a device, a FIFO or a socket would lead nowhere. So only their
    /// attributes become private, on an empty stand-in.
    fn make_stand_in(&mut self, path: &Path, kind: FileType) -> io::Result<PathBuf> {
        if let Some(stand_in) = self.view.stand_in(path) {
            return Ok(stand_in);
        }
        let name = format!("attributes-{}", self.view.altered.len());
        let stand_in = self.view.folder.join(&name);
        if kind.is_dir() { fs::create_dir(&stand_in) } else { sketch_tree(path, &stand_in, &|_| true) }?;
        copy_attributes(&fs::symlink_metadata(path)?, &stand_in)?;
        self.view.altered.insert(path.to_owned(), name);
        Ok(stand_in)
    }

    fn owns_all_in(&self, folder: &Path) -> io::Result<bool> {
        Ok(fs::read_dir(folder)?.flatten().all(|entry| self.view.owned.contains(&entry.path())))
    }

    fn claim(&mut self, path: &Path, content: Content) -> io::Result<Option<PathBuf>> {
        let copy = self.view.mirror(path);
        fs::create_dir_all(copy.parent().ok_or(Errno::EBUSY)?)?;
        if let Ok(original) = fs::symlink_metadata(self.view.stand_in(path).as_deref().unwrap_or(path)) {
            let is_included = |path: &Path| !self.view.owned.contains(path) && !path.starts_with(&self.view.scratch);
            match content {
                Content::None => sketch_tree(path, &copy, &is_included)?,
                Content::Spare => drop(copy_tree(path, &copy, &is_included)?),
                Content::Input => {
                    copy_tree(path, &copy, &is_included)?.iter().for_each(|file| self.note_read(file, Access::Read));
                }
            }
            copy_attributes(&original, &copy)?;
        }
        if self.serves_debugger {
            self.view.debuggers_own.insert(path.to_owned());
        }
        self.view.owned.insert(path.to_owned());
        Ok(Some(copy))
    }

    /// If the folder has private entries, fills its mirror with empty stand-ins for the others, so that listing the
    /// mirror shows both. The stand-ins are not owned, so nothing ever opens them.
    fn mirror_listing(&self, folder: &Path) -> io::Result<Option<PathBuf>> {
        self.view.check_stand_in(folder, AccessFlags::R_OK)?;
        let later = self.view.owned.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        if !later.take_while(|path| path.starts_with(folder)).any(|path| path.parent() == Some(folder)) {
            return Ok(None);
        }
        sketch_tree(folder, &self.view.mirror(folder), &|path| !self.view.owned.contains(path))?;
        Ok(Some(self.view.mirror(folder)))
    }
}

pub fn is_device(kind: FileType) -> bool {
    kind.is_char_device() || kind.is_block_device()
}

/// The program in a script's first line.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = vec![];
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let name = start.strip_prefix(b"#!")?.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
    fs::canonicalize(OsStr::from_bytes(name)).ok()
}
