//! How long an experiment's undisturbed runs take, from all through its campaigns.

use crate::{
    config::Settings,
    stats::{self, Measured},
    store::record::Section,
};

#[derive(Default)]
pub struct RunTime {
    /// Only their time inside the windows, if the program marks any.
    lengths: Vec<f64>,
    /// If it does, those of whole runs. Only the baseline has them.
    whole_lengths: Vec<f64>,
    speed_tests: Vec<f64>,
}

fn duration(lengths: &[f64]) -> Option<Measured> {
    Some(Measured::duration(lengths)).filter(|duration| duration.value > 0.0)
}

impl RunTime {
    pub fn of<'a>(sections: impl Iterator<Item = &'a Section>) -> Self {
        let mut all = Self::default();
        for Section { baseline, timings, .. } in sections {
            let mut lengths = &baseline.lengths;
            if baseline.seconds_in_window.is_some() {
                all.whole_lengths.extend(lengths);
                lengths = &baseline.lengths_in_window;
            }
            all.lengths.extend(lengths.iter().copied().chain(timings.iter().map(|timing| timing.seconds)));
            all.speed_tests.extend(timings.iter().map(|timing| timing.speed_test_seconds));
        }
        all
    }

    pub fn timed_runs(&self) -> usize {
        self.lengths.len()
    }

    pub fn has_marked_windows(&self) -> bool {
        !self.whole_lengths.is_empty()
    }

    pub fn whole(&self) -> Option<Measured> {
        duration(if self.has_marked_windows() { &self.whole_lengths } else { &self.lengths })
    }

    /// What `initSignal` and `endSignal` count in: the marked windows, or else the whole run.
    pub fn marked(&self) -> Option<Measured> {
        duration(&self.lengths)
    }

    pub fn window(&self, settings: &Settings) -> Option<Measured> {
        let part = |length: f64| (length.min(settings.window_end.unwrap_or(length)) - settings.window_start).max(0.0);
        duration(&Vec::from_iter(self.lengths.iter().copied().map(part)))
    }

    /// How many times as long the same work took on its machine as on the other's, where both were tested.
    pub fn slowness_against(&self, other: &Self) -> Option<f64> {
        let slowness = stats::unloaded(&self.speed_tests)? / stats::unloaded(&other.speed_tests)?;
        Some(slowness).filter(|slowness| slowness.is_normal() && *slowness > 0.0)
    }
}
