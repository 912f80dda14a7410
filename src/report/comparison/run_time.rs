//! How long an experiment's undisturbed runs take, from all through its campaigns.

use crate::{
    config::Settings,
    stats::{self, Measured},
    store::record::Section,
};

#[derive(Default)]
pub struct RunTime {
    lengths: Vec<f64>,
    speed_tests: Vec<f64>,
}

impl RunTime {
    pub fn of<'a>(sections: impl Iterator<Item = &'a Section>) -> Self {
        let mut all = Self::default();
        for Section { baseline, timings, .. } in sections {
            all.lengths.extend(baseline.lengths.iter().copied().chain(timings.iter().map(|timing| timing.seconds)));
            all.speed_tests.extend(timings.iter().map(|timing| timing.speed_test_seconds));
        }
        all
    }

    pub fn timed_runs(&self) -> usize {
        self.lengths.len()
    }

    pub fn whole(&self) -> Option<Measured> {
        self.part(|length| length)
    }

    pub fn window(&self, settings: &Settings) -> Option<Measured> {
        self.part(|length| (length.min(settings.window_end.unwrap_or(length)) - settings.window_start).max(0.0))
    }

    fn part(&self, part: impl Fn(f64) -> f64) -> Option<Measured> {
        let parts = Vec::from_iter(self.lengths.iter().copied().map(part));
        Some(Measured::duration(&parts)).filter(|duration| duration.value > 0.0)
    }

    /// How many times as long the same work took on its machine as on the other's, where both were tested.
    pub fn slowness_against(&self, other: &Self) -> Option<f64> {
        let slowness = stats::unloaded(&self.speed_tests)? / stats::unloaded(&other.speed_tests)?;
        Some(slowness).filter(|slowness| slowness.is_normal() && *slowness > 0.0)
    }
}
