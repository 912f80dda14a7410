//! What keeps moments from spreading evenly over a program's windows.

use super::process::Run;
use crate::doubt::Doubt;

/// In seconds. A timer takes some 50 µs to stop a run.
const BRIEF_WINDOW: f64 = 0.5e-3;
/// On average, of threads that are taken to work together.
const FEWEST_BUSY_THREADS: f64 = 1.25;
/// How many times longer their windows may take on the wall clock, and the seconds within which that says nothing.
const BEARABLE_SLOWDOWN: (f64, f64) = (1.5, 0.25);

const BRIEF: &str = "the program's windows last under 0.5 ms on average, so their starts get too many of the moments; put \
                     more work into each, or use injectAt or carolfi sweep";
const CONTENDED: &str = "the program's threads often waited for cores within its windows, so any loop in which they spin for \
                         each other got too many of the moments; use fewer jobs, an idle machine, or one thread, as with \
                         OMP_NUM_THREADS=1";

#[derive(Clone, Default)]
pub(super) struct WindowDoubts {
    are_brief: bool,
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

    pub fn doubts(&self) -> [Option<Doubt>; 2] {
        let is_contended = self.wall_seconds > BEARABLE_SLOWDOWN.0 * self.seconds + BEARABLE_SLOWDOWN.1;
        [
            self.are_brief.then(|| Doubt::new("brief-windows", BRIEF)),
            is_contended.then(|| Doubt::new("contended-windows", CONTENDED)),
        ]
    }
}
