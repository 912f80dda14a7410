//! One run's private view of the file system.
//!
//! The run reads the real files. Whatever it creates, changes or removes becomes its own: the path is from then on
//! redirected to a copy below the run's folder. This needs no namespace and no privilege, only a seccomp filter.
//!
//! `view` knows which paths are private, and `exposures` which files need their copy before the run first meets them.
//! `handling` says which calls matter, `calls` decides on each, and `route` on each of its paths. `traced` carries the
//! decision out as the process's tracer, and `supervised` where GDB is that. `relocation` and `block_sizes` show a run
//! its files as they were where its campaign began.

mod block_sizes;
mod callers;
mod calls;
mod copies;
mod decision;
mod descriptors;
mod dumpable;
mod emulate;
mod exposures;
mod file_status;
mod handling;
mod messages;
mod mirror;
mod paths;
mod reach;
mod relocation;
mod resolve;
mod route;
mod runner;
mod shared;
mod supervised;
mod traced;
mod turn;
mod view;

use std::{
    collections::BTreeSet,
    fs, iter,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result};

pub use self::{
    block_sizes::BlockSizes,
    exposures::with_restarts,
    handling::traps,
    reach::is_stateless_device,
    relocation::Relocation,
    route::interpreter,
    runner::run_privately,
    supervised::{Party, Supervisor, WINDOWS_NEED_PTRACE, waits_for_supervisor},
};
use self::{
    callers::Callers,
    decision::Decision,
    relocation::is_same_file,
    resolve::resolve,
    route::{Request, Route, Router, is_device},
    turn::Turn,
    view::View,
};
pub use crate::syscalls::Access;
use crate::{syscalls::Call, tracer::Tid};

#[derive(Clone)]
pub struct Workspace {
    view: View,
    read: BTreeSet<PathBuf>,
    /// The paths that it looked for or at, each with whether it listed it. The links that it followed and the folders in
    /// which it changed a file are among them.
    pub looked_at: BTreeSet<(PathBuf, bool)>,
    /// A path by which we start the program, and the one that it is to be told.
    stand_in_name: Option<(PathBuf, PathBuf)>,
    callers: Callers,
    supervision: Supervision,
}

/// What a supervisor has met since the workspace was new.
#[derive(Clone, Default)]
struct Supervision {
    /// The first call that it could not make.
    failure: Option<String>,
    has_lost_a_call: bool,
    /// A thread is waiting to end the run.
    awaits_restart: bool,
    /// Without GDB's own.
    calls: u64,
}

impl Workspace {
    /// `shared` are glob patterns of the files and folders that stay real.
    pub fn new(scratch: &Path, shared: &[String]) -> Result<Self> {
        Ok(Self {
            view: View::new(scratch, shared, messages::need_traps())?,
            read: BTreeSet::new(),
            looked_at: BTreeSet::new(),
            stand_in_name: None,
            callers: Callers::default(),
            supervision: Supervision::default(),
        })
    }

    /// A second workspace that starts with what this one holds. It replaces the last such fork.
    pub fn fork(&self) -> Result<Self> {
        Ok(Self {
            view: self.view.fork()?,
            read: self.read.clone(),
            looked_at: self.looked_at.clone(),
            stand_in_name: None,
            callers: self.callers.for_fork(),
            supervision: self.supervision.clone(),
        })
    }

    /// Call it before a run that has others beside it. If runs of this program lock shared files, it waits until no
    /// other worker has one, and keeps them waiting until this workspace and its forks are dropped.
    pub fn take_turn(&mut self, program: &Path) -> Result<()> {
        Turn::take(program).map(|turn| self.callers.turn = turn)
    }

    /// Fails, in the way that [`with_restarts`] waits for, if the run has not seen its files as it would have alone.
    pub fn check(&self) -> Result<()> {
        self.view.exposures.restart().map_or(Ok(()), |restart| Err(restart.clone().into()))
    }

    /// Whether such a run should be ended now.
    pub fn is_restart_due(&self) -> bool {
        self.view.exposures.is_restart_due()
    }

    /// A file of the harness's own, such as the run's standard output.
    pub fn private_file(&self, name: &str) -> PathBuf {
        self.view.folder.join(name)
    }

    /// Where this workspace keeps what `parent`, which it was forked from, keeps at `real`.
    pub fn inherited(&self, parent: &Self, real: &Path) -> Option<PathBuf> {
        real.strip_prefix(&parent.view.folder).ok().map(|inner| self.view.folder.join(inner))
    }

    /// The run's name for a place.
    pub fn name_of(&self, real: &Path) -> PathBuf {
        if real.is_absolute() { self.view.name_of(real) } else { real.to_owned() }
    }

    pub fn holds(&self, real: &Path) -> bool {
        real.starts_with(&self.view.folder)
    }

    /// The kernel's own trees, the harness's files and `sharedFiles`.
    pub fn stays_real(&self, path: &Path) -> bool {
        self.view.stays_real(path)
    }

    /// What a trapped call is about to reach that is neither private nor constant, if anything.
    pub fn reach_beyond_view(&self, tid: Tid, call: &Call) -> Option<PathBuf> {
        reach::beyond_view(&self.view, tid, call)
    }

    /// Makes a file absent for the run, whatever an earlier one left there.
    pub fn hide(&mut self, path: &Path) {
        let Ok(found) = resolve(&self.view, None, path, true, true) else { return };
        let is_device = fs::symlink_metadata(&found.path).is_ok_and(|metadata| is_device(metadata.file_type()));
        if !is_device && !found.path.starts_with("/proc") {
            self.view.owned.insert(found.path);
        }
    }

    /// Where the file that the run calls `path` really is.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let found = resolve(&self.view, None, path, true, false).ok();
        let found = found.filter(|found| found.indirect || (found.relocated && !is_same_file(path, &found.path, true)));
        found.map_or_else(|| path.to_owned(), |found| self.view.real(&found.path))
    }

    /// The path by which to start a program from `directory`, which is as [`Self::locate`] gives it. The kernel puts it
    /// on the stack, so a moved program gets one of the length of `seen`, its old one, where that can be done.
    pub fn path_to_start(&mut self, program: &Path, seen: &Path, directory: &Path) -> PathBuf {
        let real = self.locate(program);
        if seen == program || self.holds(&real) {
            return real;
        }
        let relative = directory.canonicalize().ok().and_then(|directory| {
            let up = directory.ancestors().position(|folder| real.starts_with(folder))?;
            let down = real.components().skip(directory.components().count() - up);
            let mut relative =
                PathBuf::from_iter(iter::repeat_n(Component::ParentDir, up).chain(down)).into_os_string();
            let slashes = seen.as_os_str().len().checked_sub(relative.len() + 1).filter(|&count| count > 0)?;
            relative = [format!(".{}", "/".repeat(slashes)).into(), relative].into_iter().collect();
            Some(PathBuf::from(relative))
        });
        self.stand_in_name.insert((relative.unwrap_or(real), seen.to_owned())).0.clone()
    }

    /// What a program is to be told that it was started by, if that is not the path that the kernel got.
    pub fn name_at_start(&mut self, given: &Path) -> Option<PathBuf> {
        match self.stand_in_name.take() {
            Some((stand_in, seen)) if stand_in == given => Some(seen),
            _ => Some(self.view.relocation.seen(given)).filter(|seen| seen != given),
        }
    }

    /// The files and links that the run made or changed and did not remove: its name for each, and where that is.
    pub fn left(&self) -> Vec<(PathBuf, PathBuf)> {
        self.view.left()
    }

    /// The real files whose content the run could see.
    pub fn read(&self) -> impl Iterator<Item = &Path> {
        self.read.iter().map(PathBuf::as_path)
    }

    /// The size of its files, and of the largest that the run has removed.
    pub fn bytes(&self) -> u64 {
        self.view.bytes()
    }

    /// The path to use in place of the absolute `path`, or `None` if it needs no change.
    pub fn redirect(&mut self, path: &Path, follow: bool, access: Access) -> Result<Option<PathBuf>> {
        let Self { view, read, looked_at, .. } = self;
        let request = Request::new(view.relocation.seen(path), follow, access);
        match (Router { view, read, looked_at, serves_debugger: false }).route(None, &request)? {
            Route::Same(_) => Ok(None),
            Route::Moved(real) => Ok(Some(real)),
            Route::Refused(errno) => Err(errno).with_context(|| format!("cannot open {}", path.display())),
        }
    }

    /// `ESRCH` is the error if the caller has died.
    fn decide(&mut self, tid: Tid, call: Call, is_debugger: bool) -> Result<Decision> {
        let Self { view, read, looked_at, callers, .. } = self;
        let decision =
            calls::decide(&mut Router { view, read, looked_at, serves_debugger: is_debugger }, callers, tid, call);
        // A run that has gone astray may do anything.
        decision.or_else(|error| self.check().and(Err(error)))
    }
}
