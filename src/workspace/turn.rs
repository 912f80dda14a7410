//! Locks on shared files are real. So that no run waits or fails for another's, runs that take them come one at a time.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread::{self, ThreadId},
    time::Duration,
};

use anyhow::Result;

use crate::{notice, sys::interrupt};

const TICK: Duration = Duration::from_millis(50);

struct Turns {
    /// Those whose runs have locked a shared file.
    programs: BTreeSet<PathBuf>,
    /// The worker whose turn it is, and how many runs it has.
    holder: Option<(ThreadId, usize)>,
}

static TURNS: Mutex<Turns> = Mutex::new(Turns { programs: BTreeSet::new(), holder: None });
static ENDED: Condvar = Condvar::new();

#[derive(Default)]
pub enum Turn {
    /// The run has no others beside it, or no deadline that they could make it miss.
    #[default]
    NotNeeded,
    /// No run of this program was known to need one.
    Without(PathBuf),
    Held(Arc<Held>),
}

pub struct Held;

impl Turn {
    /// Waits for it, if the program needs one.
    pub fn take(program: &Path) -> Result<Self> {
        let mut turns = turns();
        if !turns.programs.contains(program) {
            return Ok(Self::Without(program.to_owned()));
        }
        let worker = thread::current().id();
        while turns.holder.is_some_and(|(holder, _)| holder != worker) {
            interrupt::check()?;
            turns = ENDED.wait_timeout(turns, TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
        turns.holder.get_or_insert((worker, 0)).1 += 1;
        Ok(Self::Held(Arc::new(Held)))
    }

    pub fn for_fork(&self) -> Self {
        match self {
            Self::NotNeeded => Self::NotNeeded,
            Self::Without(program) => Self::Without(program.clone()),
            Self::Held(held) => Self::Held(Arc::clone(held)),
        }
    }

    /// The run is about to lock a shared file. False if it should have waited for a turn, as later ones will.
    pub fn allows_lock(&self, file: &Path) -> bool {
        let Self::Without(program) = self else { return true };
        if turns().programs.insert(program.clone()) {
            notice::info(format_args!("runs lock the shared file {}, so they are made one at a time", file.display()));
        }
        false
    }
}

/// A workspace's clone is only a record, and may outlast the run by far.
impl Clone for Turn {
    fn clone(&self) -> Self {
        Self::NotNeeded
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut turns = turns();
        turns.holder = turns.holder.filter(|(_, runs)| *runs > 1).map(|(worker, runs)| (worker, runs - 1));
        ENDED.notify_all();
    }
}

fn turns() -> MutexGuard<'static, Turns> {
    TURNS.lock().unwrap_or_else(PoisonError::into_inner)
}
