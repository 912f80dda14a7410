//! The paths that runs look for, look at or list, and do not read. A change there is most often harmless, as a new file
//! beside a Python script is, so it only calls for a control.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use super::{pins::Pins, target::is_of_the_system};

/// A path that has changed this often, and has failed no control, has no bearing on the runs.
const MOST_CHANGES: u32 = 4;

pub struct Surroundings(Mutex<Vec<Watched>>);

#[derive(Clone)]
struct Watched {
    path: PathBuf,
    is_listed: bool,
    state: Option<(u64, i64, i64)>,
    changes: u32,
}

impl Clone for Surroundings {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()))
    }
}

impl Surroundings {
    pub fn new(looked_at: BTreeSet<(PathBuf, bool)>, pins: &Pins) -> Self {
        let is_wanted =
            |path: &PathBuf| !is_of_the_system(path) && !path.starts_with("/dev") && !pins.0.contains_key(path);
        let watch =
            |(path, is_listed): (PathBuf, _)| Watched { state: state(&path, is_listed), path, is_listed, changes: 0 };
        Self(Mutex::new(looked_at.into_iter().filter(|(path, _)| is_wanted(path)).map(watch).collect()))
    }

    /// How many changes there have been so far.
    pub fn changes(&self) -> u32 {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for watched in all.iter_mut().filter(|watched| watched.changes < MOST_CHANGES) {
            let now = state(&watched.path, watched.is_listed);
            watched.changes += u32::from(std::mem::replace(&mut watched.state, now) != now);
        }
        all.iter().map(|watched| watched.changes).sum()
    }
}

fn state(path: &Path, is_listed: bool) -> Option<(u64, i64, i64)> {
    let now = fs::symlink_metadata(path).ok()?;
    // The others have a new time whenever someone uses them.
    let is_dated = now.is_file() || (now.is_dir() && is_listed);
    Some(if is_dated { (now.ino(), now.ctime(), now.ctime_nsec()) } else { (now.ino(), 0, 0) })
}
