//! What a run has learnt of real files, and which files must therefore be copied before it learns anything.
//!
//! A descriptor, a mapping, a watch or an inode number stays with the real file when that gets a copy. A run in which
//! that happens shows nothing, and is made again. From then on every run gets its copy as it first meets the file.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use procfs::process::Process;

use crate::tracer::Tid;

/// For all workers and sections: an early copy is right in any run, and only costs time.
static COPIED_EARLY: Mutex<BTreeSet<FileId>> = Mutex::new(BTreeSet::new());

/// A run that will be made again goes on to show its other such files: for this long, or for as long as it has lasted.
/// It may be waiting for a change that it will never see.
const GRACE: Duration = Duration::from_secs(2);
/// Each restart is for another file, so only files that something else keeps replacing get this far.
const MOST_RESTARTS: u32 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(u64, u64);

impl FileId {
    pub fn of(file: &Metadata) -> Self {
        Self(file.dev(), file.ino())
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

/// What a call gives the run of a file, beyond its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    /// Its inode number.
    Identity,
    /// That, and a way to see its later changes.
    Descriptor,
}

/// The error of a run that has shown what its workspace should have done from the start. The next one's does.
#[derive(Debug, Clone)]
pub struct Restart(String);

impl fmt::Display for Restart {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, which private files get right only in a new run; run again, or set sharedFiles = /", self.0)
    }
}

impl std::error::Error for Restart {}

/// Makes a run again for as long as it ends in a [`Restart`].
pub fn with_restarts<T>(mut run: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..MOST_RESTARTS {
        match run() {
            Err(error) if error.is::<Restart>() => {}
            result => return result,
        }
    }
    run()
}

#[derive(Clone)]
pub struct Exposures {
    files: BTreeMap<FileId, Exposure>,
    /// The threads that have opened each folder. Most close it again at once, and its copy would cost every run a file for
    /// each entry.
    listers: BTreeMap<FileId, BTreeSet<Tid>>,
    start: Instant,
    /// With the time up to which the run may go on.
    restart: Option<(Restart, Instant)>,
}

impl Exposures {
    pub fn new() -> Self {
        Self { files: BTreeMap::new(), listers: BTreeMap::new(), start: Instant::now(), restart: None }
    }

    pub fn wants_early_copy(&self, file: FileId) -> bool {
        !self.files.contains_key(&file) && copied_early().contains(&file)
    }

    pub fn note(&mut self, file: FileId, exposure: Exposure) {
        let known = self.files.entry(file).or_insert(exposure);
        *known = exposure.max(*known);
    }

    pub fn note_listing(&mut self, folder: FileId, opener: Tid) {
        self.note(folder, Exposure::Identity);
        self.listers.entry(folder).or_default().insert(opener);
    }

    /// Only a descriptor of the folder would miss that.
    pub fn note_changed_entries(&mut self, folder: FileId, path: &Path) {
        if self.listers.remove(&folder).into_iter().flatten().any(|opener| has_open(opener, folder) != Some(false)) {
            self.note(folder, Exposure::Descriptor);
        }
        self.note_change(folder, Exposure::Descriptor, path);
    }

    /// The run does something to a real file that it would miss with at least that exposure.
    pub fn note_change(&mut self, file: FileId, least: Exposure, path: &Path) {
        if self.files.get(&file).is_some_and(|&exposure| exposure >= least) {
            self.files.remove(&file);
            copied_early().insert(file);
            self.ask_for_restart(format!("the run changed or locked {} after it had met the real one", path.display()));
        }
    }

    pub fn ask_for_restart(&mut self, reason: String) {
        self.restart = Some((Restart(reason), Instant::now() + self.start.elapsed().max(GRACE)));
    }

    pub fn restart(&self) -> Option<&Restart> {
        self.restart.as_ref().map(|(restart, _)| restart)
    }

    pub fn is_restart_due(&self) -> bool {
        self.restart.as_ref().is_some_and(|(_, due)| Instant::now() >= *due)
    }
}

/// Whether the thread's process or a descendant has the file open. `None` if that cannot be told, as once it has ended.
fn has_open(thread: Tid, file: FileId) -> Option<bool> {
    let mut descriptors = fs::read_dir(thread.proc("fd")).ok()?.flatten();
    let mut is_open = descriptors.any(|link| fs::metadata(link.path()).is_ok_and(|open| FileId::of(&open) == file));
    for task in Process::new(thread.0).ok()?.tasks().ok()? {
        for child in task.ok()?.children().ok()? {
            is_open = is_open || has_open(Tid(child as i32), file)?;
        }
    }
    Some(is_open)
}

fn copied_early() -> MutexGuard<'static, BTreeSet<FileId>> {
    COPIED_EARLY.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::{io::Read, process::Stdio};

    use super::*;

    #[test]
    fn a_new_entry_restarts_a_run_only_while_its_folder_may_be_open() {
        let folder = tempfile::tempdir().unwrap();
        let id = FileId::of(&folder.path().metadata().unwrap());
        let restarts = |script: &str| {
            let mut command = std::process::Command::new("sh");
            command.args(["-c", script]).current_dir(folder.path());
            let mut shell = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            shell.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
            let mut exposures = Exposures::new();
            exposures.note_listing(id, Tid(shell.id() as i32));
            exposures.note_changed_entries(id, folder.path());
            shell.wait().unwrap();
            // A later folder may get its inode.
            copied_early().remove(&id);
            exposures.restart().is_some()
        };
        assert!(!restarts("exec 3< .; exec 3<&-; echo; read line"));
        assert!(restarts("exec 3< .; echo; read line"));
        assert!(restarts("sh -c 'exec 3< .; echo; read line'; true"));
    }
}
