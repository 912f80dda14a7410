//! Gives each run of an MPI job cores of its own, and makes the others wait.
//!
//! A rank spins while the one that it waits for has no core. Runs that share cores would take many times as long, and
//! most of their moments would fall into that spinning.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, VecDeque},
    sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError, Weak},
    thread::{self, ThreadId},
    time::{Duration, Instant},
};

use anyhow::Result;
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::{Pid, getpid},
};

use super::clock;
use crate::sys::interrupt;

const TICK: Duration = Duration::from_millis(50);

/// Those that carolfi may run on. Unlike a worker's, its first thread's are never narrowed.
static ALLOWED: LazyLock<BTreeSet<usize>> =
    LazyLock::new(|| affinity(getpid()).unwrap_or_else(|| (0..clock::cores()).collect()));
static POOL: Mutex<Pool> = Mutex::new(Pool { taken: BTreeSet::new(), waiting: VecDeque::new() });
static CHANGED: Condvar = Condvar::new();

thread_local! {
    /// A worker's runs take turns, so they share one.
    static HELD: RefCell<Weak<Lease>> = const { RefCell::new(Weak::new()) };
    static WAITED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

struct Pool {
    taken: BTreeSet<usize>,
    waiting: VecDeque<ThreadId>,
}

/// What the golden runs of an MPI job have used.
#[derive(Debug, Clone, Default)]
pub struct Demand {
    /// Ranks, or threads that run at once if those are more.
    pub busy: usize,
    /// The launcher binds the ranks to these, in every run alike.
    pub bound: BTreeSet<usize>,
}

impl Demand {
    pub fn everything() -> Self {
        Self { busy: clock::cores(), bound: BTreeSet::new() }
    }

    /// Whether bound ranks are moved to their run's cores. That needs room for a second run.
    pub fn moves_ranks(&self) -> bool {
        self.moves_ranks_among(clock::cores())
    }

    fn moves_ranks_among(&self, cores: usize) -> bool {
        !self.bound.is_empty() && 2 * self.bound.len() <= cores
    }

    /// How many of the cores a run takes.
    fn share_of(&self, cores: usize) -> usize {
        let share = match self.bound.len() {
            0 => self.busy,
            bound if self.moves_ranks_among(cores) => bound,
            // All runs then crowd into those.
            bound => (self.busy * cores).div_ceil(bound.min(cores)),
        };
        share.clamp(1, cores)
    }

    pub fn runs_at_once(&self) -> usize {
        clock::cores() / self.share_of(clock::cores())
    }
}

/// Dropping it gives the cores back.
pub struct Lease {
    cores: Vec<usize>,
    /// The launcher's cores that these stand in for, one by one.
    replaced: Vec<usize>,
}

impl Lease {
    /// Waits until so many are free, behind those who asked before.
    pub fn take(demand: &Demand) -> Result<Arc<Self>> {
        if let Some(held) = HELD.with_borrow(Weak::upgrade) {
            return Ok(held);
        }
        let count = demand.share_of(clock::cores());
        let worker = thread::current().id();
        let start = Instant::now();
        let mut pool = pool();
        pool.waiting.push_back(worker);
        let mut interrupted = Ok(());
        while interrupted.is_ok()
            && (pool.waiting.front() != Some(&worker) || pool.taken.len() + count > clock::cores())
        {
            pool = CHANGED.wait_timeout(pool, TICK).unwrap_or_else(PoisonError::into_inner).0;
            interrupted = interrupt::check();
        }
        pool.waiting.retain(|other| *other != worker);
        CHANGED.notify_all();
        WAITED.set(WAITED.get() + start.elapsed());
        interrupted?;
        let mut cores = Vec::from_iter(ALLOWED.difference(&pool.taken).copied());
        // Ranks stay where their launcher put them while that is free.
        cores.sort_by_key(|core| !demand.bound.contains(core));
        cores.truncate(count);
        pool.taken.extend(&cores);
        let replaced = demand.bound.iter().copied().filter(|_| demand.moves_ranks()).collect();
        let lease = Arc::new(Self { cores, replaced });
        HELD.set(Arc::downgrade(&lease));
        Ok(lease)
    }

    /// For a rank that has not run yet. It stays bound to as many cores as its launcher gave it.
    pub fn move_in(&self, rank: Pid) {
        let stand_in = |core: &usize| self.cores.get(self.replaced.iter().position(|replaced| replaced == core)?);
        let moved: Option<Vec<_>> = binding_of(rank).iter().map(stand_in).collect();
        let mut set = CpuSet::new();
        if moved.is_some_and(|moved| !moved.is_empty() && moved.into_iter().all(|&core| set.set(core).is_ok())) {
            // One that is gone needs no cores.
            let _ = sched_setaffinity(rank, &set);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        pool().taken.retain(|core| !self.cores.contains(core));
        CHANGED.notify_all();
    }
}

/// How long this thread has waited for cores so far.
pub fn waited() -> Duration {
    WAITED.get()
}

/// Its cores, or none if it has just those of carolfi.
pub fn binding_of(process: Pid) -> BTreeSet<usize> {
    affinity(process).filter(|cores| *cores != *ALLOWED).unwrap_or_default()
}

fn affinity(thread: Pid) -> Option<BTreeSet<usize>> {
    let set = sched_getaffinity(thread).ok()?;
    Some((0..CpuSet::count()).filter(|&core| set.is_set(core) == Ok(true)).collect())
}

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_takes_its_busy_cores_or_what_keeps_other_runs_off_its_bound_ones() {
        for (busy, bound, cores, share) in
            [(2, 0, 16, 2), (4, 0, 2, 2), (2, 2, 2, 2), (2, 4, 16, 4), (10, 10, 16, 16), (4, 16, 16, 4), (3, 12, 16, 4)]
        {
            assert_eq!(Demand { busy, bound: (0..bound).collect() }.share_of(cores), share, "{busy} {bound} {cores}");
        }
    }
}
