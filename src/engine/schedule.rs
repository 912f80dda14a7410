//! When faults strike, and when a run has lasted too long.

use std::{collections::VecDeque, sync::Mutex};

use anyhow::{Result, ensure};

use super::Measurement;
use crate::{config::Settings, outcome::Outcome};

/// A run is given up as failed after this many moments at which nothing qualified.
pub const MAX_DRAWS: u32 = 2000;
/// A run is timed to its end after this many empty draws: if runs have become slower, what qualifies may lie past
/// the span.
pub const DRAWS_BETWEEN_TIMINGS: u32 = 32;
const REMEMBERED_LENGTHS: usize = 16;
/// In lengths of the baseline.
const SLOWEST_PROBE: u32 = 3;

pub struct Schedule {
    pub start: f64,
    /// Clipped to the baseline's length.
    pub end: f64,
    /// The configured end, where the baseline is shorter.
    pub clipped_from: Option<f64>,
    /// A run that lasts this long is a hang.
    pub deadline: f64,
    length: f64,
    latest: f64,
    recent_lengths: Mutex<VecDeque<f64>>,
}

impl Schedule {
    pub fn new(settings: &Settings, baseline: &Measurement) -> Result<Self> {
        let start = settings.window_start;
        let length = baseline.seconds;
        ensure!(
            start < length || settings.inject_at.is_some(),
            "initSignal is {start} s, but an undisturbed run ends after {length:.3} s; lower initSignal or give the \
             program more work"
        );
        let latest = settings.window_end.unwrap_or(f64::INFINITY);
        // The clock of a threaded run is an estimate.
        let slack = if baseline.threads > 1 { 4.0 * length + 0.25 } else { 3.0 * length + 0.05 };
        Ok(Self {
            start,
            end: latest.min(length),
            clipped_from: settings.window_end.filter(|&end| end > length),
            deadline: settings.max_wait_time.map_or(slack, |wait| 2.0 * wait),
            length,
            latest,
            recent_lengths: Mutex::new(VecDeque::from([length])),
        })
    }

    /// For a run without a fault. Its failure stops the campaign, so no load may make it miss this.
    pub fn control_deadline(&self) -> f64 {
        4.0 * self.deadline + 5.0
    }

    /// The end of the span that moments are drawn from.
    ///
    /// No two runs are equally long. A span that ended with the baseline would spare the end of every slower run, so
    /// it reaches a little past the recent runs, and a moment after the program's end is drawn again.
    pub fn horizon(&self, margin: f64) -> f64 {
        (self.recent_length(7.0 / 8.0) * (1.0 + margin)).max(self.end.midpoint(self.start)).min(self.latest)
    }

    pub fn usual_length(&self) -> f64 {
        self.recent_length(0.5)
    }

    fn recent_length(&self, quantile: f64) -> f64 {
        let mut lengths: Vec<f64> =
            self.recent_lengths.lock().map_or(vec![], |recent| recent.iter().copied().collect());
        lengths.sort_by(f64::total_cmp);
        *lengths.get((lengths.len() as f64 * quantile) as usize).unwrap_or(&self.length)
    }

    /// The moment that a fraction from [`Stream::draw`](crate::seed::Stream::draw) stands for.
    pub fn moment(&self, fraction: f64, horizon: f64) -> f64 {
        self.start + fraction * (horizon - self.start)
    }

    /// `count` evenly spaced moments of the baseline, and more in step with them for a run that is slower.
    pub fn grid(&self, count: u32, offset: f64) -> impl Iterator<Item = f64> {
        let fractions = (0..count * SLOWEST_PROBE).map(move |index| (f64::from(index) + offset) / f64::from(count));
        fractions.map(|fraction| self.moment(fraction, self.end)).take_while(|&moment| moment <= self.latest)
    }

    /// Notes the length of a whole run, if its fault seems not to have changed that. A run that is seen only because it
    /// ended before its moment must be left out, or the span would shrink.
    pub fn observe(&self, outcome: Outcome, seconds: f64) {
        let is_usual = outcome == Outcome::Sdc && (0.75..1.5).contains(&(seconds / self.usual_length()));
        if (outcome == Outcome::Masked || is_usual)
            && let Ok(mut recent) = self.recent_lengths.lock()
        {
            recent.truncate(REMEMBERED_LENGTHS - 1);
            recent.push_front(seconds);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_goes_on_past_the_baseline_but_not_past_the_window() {
        let grid = |latest: f64| {
            let end = latest.min(4.0);
            let recent_lengths = Mutex::default();
            let schedule =
                Schedule { start: 0.0, end, clipped_from: None, deadline: 13.0, length: 4.0, latest, recent_lengths };
            Vec::from_iter(schedule.grid(2, 0.5))
        };
        assert_eq!(grid(f64::INFINITY), [1.0, 3.0, 5.0, 7.0, 9.0, 11.0]);
        assert_eq!(grid(6.0), [1.0, 3.0, 5.0]);
        assert_eq!(grid(2.0), [0.5, 1.5]);
    }
}
