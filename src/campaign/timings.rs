//! Times undisturbed runs all through a section. The baseline's few runs show the machine's speed of one moment.

use std::{fmt::Write, hint::black_box, mem, time::Duration};

use anyhow::Result;
use memmap2::MmapMut;
use nix::time::ClockId;

use crate::{config::Settings, fault::Site, store::record::Timing};

/// One timing for so many runs at most, and so many timings in all.
const FEWEST_RUNS_BETWEEN: u64 = 32;
const MOST_TIMINGS: u64 = 64;
/// A timing comes only between batches, and each further batch costs a leader.
const FEWEST_BATCHES: u64 = 20;
const SMALLEST_LIMIT_OF_A_BATCH: u64 = 100;

pub struct Timings {
    /// `None` where `compare` gives no verdict, so that the usual controls are enough.
    runs_between: Option<u64>,
    runs_since: u64,
    unstored: Vec<Timing>,
}

impl Timings {
    pub fn new(settings: &Settings, planned: u64) -> Self {
        let has_verdict = settings.population.site != Site::Variable && !settings.counts_hits();
        let runs_between = has_verdict.then_some(FEWEST_RUNS_BETWEEN.max(planned / MOST_TIMINGS));
        Self { runs_between, runs_since: 0, unstored: vec![] }
    }

    pub fn largest_batch(&self, planned: u64) -> usize {
        self.runs_between.map_or(usize::MAX, |_| SMALLEST_LIMIT_OF_A_BATCH.max(planned / FEWEST_BATCHES) as usize)
    }

    /// The last batches are smaller, and need no more timings for that.
    pub fn fit_to_batch(&mut self, largest: usize) {
        self.runs_between = self.runs_between.map(|between| between.max(largest as u64 * 2 / 3));
    }

    pub fn is_due_after(&mut self, runs: usize) -> bool {
        self.runs_since += runs as u64;
        let is_due = self.runs_between.is_some_and(|between| self.runs_since >= between);
        if is_due {
            self.runs_since = 0;
        }
        is_due
    }

    pub fn add(&mut self, timing: Timing) {
        self.unstored.push(timing);
    }

    pub fn take(&mut self) -> Vec<Timing> {
        mem::take(&mut self.unstored)
    }
}

/// `control` gives the length of its run.
pub fn time(control: impl FnOnce() -> Result<f64>) -> Result<Timing> {
    let before = speed_test()?;
    let seconds = control()?;
    Ok(Timing { seconds, speed_test_seconds: before.min(speed_test()?) })
}

/// About a millisecond of fixed work, which shows a slowness that lasts for a whole campaign. Formatting suffers from a
/// shared core, and page faults from a busy host, more than most programs do. Stored times rest on it, so it must not change.
fn speed_test() -> Result<f64> {
    let now = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
    let start = now()?;
    let mut text = String::new();
    for number in 0..4000 {
        text.clear();
        write!(text, "{:.6}", black_box(f64::from(number) * 1.37))?;
    }
    let mut memory = MmapMut::map_anon(512 << 10)?;
    memory.chunks_mut(4096).for_each(|page| page[0] = 1);
    drop(black_box(memory));
    Ok((now()? - start).as_secs_f64())
}
