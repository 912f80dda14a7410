//! What keeps moments from spreading evenly over a program's windows.

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::process::Run;
use crate::doubt::Doubt;

/// In seconds. A timer takes some 50 µs to stop a run.
const BRIEF_WINDOW: f64 = 0.5e-3;
/// On average, of threads that are taken to work together.
const FEWEST_BUSY_THREADS: f64 = 1.25;
/// How many times longer their windows may take on the wall clock, and the seconds within which that says nothing.
const BEARABLE_SLOWDOWN: (f64, f64) = (1.5, 0.25);
/// Of the number of a start's masked runs. Below it the test is too rough.
const LEAST_VARIANCE: f64 = 1.0;
const SIGNIFICANCE: f64 = 1e-5;

const BRIEF: &str = "the program's windows last under 0.5 ms on average, so their starts get too many of the moments; put \
                     more work into each, or use injectAt or carolfi sweep";
const CONTENDED: &str = "the program's threads often waited for cores within its windows, so any loop in which they spin for \
                         each other got too many of the moments; use fewer jobs, an idle machine, or one thread, as with \
                         OMP_NUM_THREADS=1";
const UNLIKE_STARTS: &str = "runs that shared one start-up are masked more alike than the others, as when a program picks \
                             its kernels by timing them, so the intervals are too narrow; fix that choice, or set shortcuts = off";
const REDRAWN: &str = "a fault led its checkpoint to something that a fork may do otherwise, and another was drawn in its \
                       place; that befalls at most one run of each job, and none with shortcuts = off";

#[derive(Clone, Default)]
pub(super) struct WindowDoubts {
    pub are_brief: bool,
    /// A checkpoint was dropped after its fault, and the second stop at its moment found nothing.
    pub has_redrawn_run: bool,
    /// For each run whose checkpoints of its window took faults: how many did, and how many of them were masked.
    pub starts: Vec<(f64, f64)>,
    /// Within the windows of runs with several busy threads: on their clocks, and on the wall clock.
    seconds: f64,
    wall_seconds: f64,
}

impl WindowDoubts {
    /// From a golden or a faulty run that has ended, where moments are times.
    pub fn note(&mut self, run: &Run) {
        let within = run.totals_in_windows();
        self.are_brief |= run.is_golden() && within.seconds < BRIEF_WINDOW * run.windows.count as f64;
        if run.windows.are_in_force && within.cpu_seconds > FEWEST_BUSY_THREADS * within.seconds {
            self.seconds += within.seconds;
            self.wall_seconds += within.wall_seconds;
        }
    }

    pub fn doubts(&self) -> [Option<Doubt>; 4] {
        let is_contended = self.wall_seconds > BEARABLE_SLOWDOWN.0 * self.seconds + BEARABLE_SLOWDOWN.1;
        [
            self.are_brief.then(|| Doubt::new("brief-windows", BRIEF)),
            is_contended.then(|| Doubt::new("contended-windows", CONTENDED)),
            self.have_unlike_starts().then(|| Doubt::new("unlike-starts", UNLIKE_STARTS)),
            self.has_redrawn_run.then(|| Doubt::new("redrawn-run", REDRAWN)),
        ]
    }

    /// By a χ² test.
    fn have_unlike_starts(&self) -> bool {
        let (runs, masked) = self.starts.iter().fold((0.0, 0.0), |sum, start| (sum.0 + start.0, sum.1 + start.1));
        let (rate, starts) = (masked / runs, self.starts.len() as f64);
        let variance = rate * (1.0 - rate);
        let statistic =
            self.starts.iter().map(|(runs, masked)| (masked - rate * runs).powi(2) / (variance * runs)).sum();
        variance * runs >= starts * LEAST_VARIANCE
            && ChiSquared::new(starts - 1.0).is_ok_and(|chance| chance.sf(statistic) < SIGNIFICANCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starts_are_unlike_only_beyond_chance() {
        let are_unlike = |masked: &[f64]| {
            let starts = masked.iter().map(|&masked| (100.0, masked)).collect();
            WindowDoubts { starts, ..WindowDoubts::default() }.have_unlike_starts()
        };
        assert!(are_unlike(&[2.0, 97.0]) && are_unlike(&[50.0, 48.0, 90.0, 55.0]));
        assert!([&[][..], &[3.0], &[0.0, 0.0], &[0.0, 1.0], &[42.0, 58.0, 50.0]].into_iter().all(|it| !are_unlike(it)));
    }
}
