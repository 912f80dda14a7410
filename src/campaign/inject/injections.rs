//! What the jobs of one section share.

use std::{
    fmt,
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering},
    },
    time::Instant,
};

use crate::{
    campaign::{
        baseline::Reference, batches::Batches, distrust::Lookout, tally::Tally, target::Target, timings::Timings,
    },
    notice::Progress,
    sampling::{Balance, Sweep},
    store::write::{Misses, Writer},
};

/// The time between two controls is at least so many seconds, so many runs long, and this share of the time so far.
const CONTROL_INTERVAL: (f64, f64, f64) = (1.0, 50.0, 0.02);

pub struct Injections<'a> {
    pub target: &'a Target,
    pub reference: Arc<Reference>,
    pub sweep: Option<Arc<Sweep>>,
    pub balance: Option<Arc<Balance>>,
    pub section: usize,
    /// The most, over all shards.
    pub iterations: u64,
    /// How many of them this process lacks.
    pub count: u64,
    pub jobs: usize,
    pub lacks_trace: AtomicBool,
    pub are_whole_runs_costly: bool,
    pub window_end: f64,
    pub writer: Arc<Writer>,
    pub misses: Misses,
    pub batches: Mutex<Batches>,
    pub started: Instant,
    pub next_control: Mutex<NextControl>,
    /// How many changes in the surroundings a control has followed.
    pub controlled_changes: AtomicU32,
    /// Those that the header does not count yet.
    pub controls: AtomicU64,
    pub all_controls: AtomicU32,
    pub timings: Mutex<Timings>,
    pub lookout: Mutex<Lookout>,
    /// With the number of failed runs since the last that was not.
    pub tally: Mutex<(Tally, u64)>,
    pub failures_later: u64,
    /// Where runs write, and how much room they need there.
    pub written_folders: Vec<PathBuf>,
    pub needed_bytes: u64,
    pub progress: Progress,
    pub stopped: AtomicBool,
}

#[derive(Clone, Copy)]
pub enum NextControl {
    /// Seconds after the start.
    NotBefore(f64),
    /// Once all runs up to this iteration have ended. It is fixed beforehand: a sample that ended before the first run
    /// still under way would leave out hangs.
    After(u64),
}

/// A run may have seen an input while it was being written.
#[derive(Debug)]
pub struct Rewritten;

impl fmt::Display for Rewritten {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("something keeps rewriting a program or an input; stop it, or give the campaign a copy")
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl NextControl {
    pub fn after(seconds: f64, reference: &Reference) -> Self {
        let (least, runs, share) = CONTROL_INTERVAL;
        Self::NotBefore(seconds + least.max(runs * reference.baseline.wall_seconds).max(share * seconds))
    }
}

impl Injections<'_> {
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }
}
