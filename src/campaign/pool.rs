//! The threads that run programs. A worker belongs to one thread, and lives on from one task to the next.

use std::{
    ptr,
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread::{self, Scope},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};

use super::{scratch::Scratch, target::Target};
use crate::engine::{Engine, Worker};

const TICK: Duration = Duration::from_secs(1);

type Task<'env> = Box<dyn FnOnce(&mut Slot<'env>) + Send + 'env>;

pub struct WorkerPool<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    pub scratch: &'env Scratch,
    threads: Vec<Sender<Task<'env>>>,
}

/// One thread's worker. Only the latest section's is kept, since each may hold a GDB and a run's files.
struct Slot<'env> {
    job: usize,
    scratch: &'env Scratch,
    worker: Option<(&'env dyn Engine, Box<dyn Worker + 'env>)>,
}

impl<'env> Slot<'env> {
    fn worker(&mut self, engine: &'env dyn Engine) -> Result<&mut dyn Worker> {
        let kept = self.worker.take().filter(|(owner, _)| ptr::addr_eq(*owner, engine));
        let worker = match kept {
            Some((_, worker)) => worker,
            None => engine.worker(&self.scratch.for_job(self.job)?)?,
        };
        Ok(self.worker.insert((engine, worker)).1.as_mut())
    }
}

impl<'scope, 'env> WorkerPool<'scope, 'env> {
    /// Every worker is gone when this returns.
    pub fn with<T>(scratch: &'env Scratch, work: impl for<'s> FnOnce(&mut WorkerPool<'s, 'env>) -> T) -> T {
        thread::scope(|scope| work(&mut WorkerPool { scope, scratch, threads: Vec::new() }))
    }

    /// Starts `task` on the first `jobs` threads, with the number of each.
    pub fn start<T: Send + 'env>(
        &mut self,
        target: &'env Target,
        jobs: usize,
        task: impl Fn(usize, &mut dyn Worker) -> Result<T> + Send + Sync + 'env,
    ) -> Result<Started<T>> {
        while self.threads.len() < jobs {
            let (sender, tasks) = mpsc::channel::<Task>();
            let job = self.threads.len();
            let scratch = self.scratch;
            let serve = move || {
                let mut slot = Slot { job, scratch, worker: None };
                tasks.iter().for_each(|task| task(&mut slot));
            };
            thread::Builder::new().spawn_scoped(self.scope, serve).context("cannot start a job; lower --jobs")?;
            self.threads.push(sender);
        }
        let task = Arc::new(task);
        let engine = target.engine.as_ref();
        let (sender, results) = mpsc::channel();
        for thread in &self.threads[..jobs] {
            let task = Arc::clone(&task);
            let sender = sender.clone();
            let _ = thread.send(Box::new(move |slot| {
                let job = slot.job;
                let _ = sender.send(slot.worker(engine).and_then(|worker| task(job, worker)));
            }));
        }
        Ok(Started { results, jobs })
    }

    /// Runs `task` on the first thread.
    pub fn one<T: Send + 'env>(
        &mut self,
        target: &'env Target,
        task: impl Fn(&mut dyn Worker) -> Result<T> + Send + Sync + 'env,
    ) -> Result<T> {
        self.start(target, 1, move |_, worker| task(worker))?.results.recv().context(LOST)?
    }
}

const LOST: &str = "a job ended unexpectedly";

pub struct Started<T> {
    results: Receiver<Result<T>>,
    jobs: usize,
}

impl<T> Started<T> {
    /// Waits for every job, and calls `tick` each second. The first error is the result, and calls `stop` at once.
    pub fn finish(self, mut tick: impl FnMut() -> Result<()>, stop: impl Fn()) -> Result<Vec<T>> {
        let mut values = Vec::new();
        let mut first_error = None;
        let mut running = self.jobs;
        while running > 0 {
            let result = match self.results.recv_timeout(TICK) {
                Ok(result) => {
                    running -= 1;
                    result.map(|value| values.push(value))
                }
                Err(RecvTimeoutError::Timeout) => tick(),
                Err(RecvTimeoutError::Disconnected) => return Err(anyhow!(LOST)),
            };
            if let Err(error) = result {
                first_error.get_or_insert(error);
                stop();
            }
        }
        first_error.map_or(Ok(values), Err)
    }
}
