//! The moments that faults may fall on, and when a run has lasted too long.

use std::{collections::VecDeque, mem, sync::Mutex};

use anyhow::{Result, ensure};

use super::moment::Moment;
use crate::{config::Settings, measurement::Measurement, outcome::Outcome, trial::LeaderLength};

/// In seconds.
const GRACE: f64 = 2.0;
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
    /// The same in a sweep, from a run's first fault on. What comes before the swept code has no bearing on it.
    pub deadline_after_fault: Option<f64>,
    /// The seconds more that such a run gets, unless it is seen to loop. A check that has passed goes on to do more
    /// than one that has refused.
    pub grace_for_success: Option<f64>,
    /// How often the baseline passed `injectAt`.
    hits: Option<u64>,
    /// `injectHit`.
    only_hit: Option<u64>,
    is_sweep: bool,
    is_of_marked_windows: bool,
    length: f64,
    latest: f64,
    recent_lengths: Mutex<VecDeque<f64>>,
    /// Those that are not stored yet.
    leader_lengths: Mutex<Vec<LeaderLength>>,
}

impl Schedule {
    pub fn new(settings: &Settings, baseline: &Measurement) -> Result<Self> {
        let start = settings.window_start;
        let length = baseline.time();
        ensure!(
            start < length || settings.counts_hits(),
            "initSignal is {start} s, but {}; lower initSignal or give the program more work",
            baseline.describe_time()
        );
        let latest = settings.window_end.unwrap_or(f64::INFINITY);
        // The clock of a threaded run is an estimate.
        let slack = |length: f64| if baseline.threads > 1 { 4.0 * length + 0.25 } else { 3.0 * length + 0.05 };
        Ok(Self {
            start,
            end: latest.min(length),
            clipped_from: settings.window_end.filter(|&end| end > length),
            deadline: settings.max_wait_time.map_or(slack(baseline.seconds), |wait| 2.0 * wait),
            deadline_after_fault: baseline
                .seconds_from_first_hit
                .filter(|_| settings.max_wait_time.is_none())
                .map(slack),
            grace_for_success: (settings.is_sweep && settings.success.is_set() && settings.max_wait_time.is_none())
                .then_some(GRACE),
            hits: baseline.hits,
            only_hit: settings.inject_hit,
            is_sweep: settings.is_sweep,
            is_of_marked_windows: baseline.seconds_in_window.is_some(),
            length,
            latest,
            recent_lengths: Mutex::new(VecDeque::from([length])),
            leader_lengths: Mutex::default(),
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

    pub(super) fn within_window(&self, seconds: f64) -> f64 {
        seconds.min(self.latest).max(self.start)
    }

    pub fn usual_length(&self) -> f64 {
        self.recent_length(0.5)
    }

    /// Whether the window may end with the run, and not before.
    pub fn reaches_the_end(&self) -> bool {
        !self.counts_hits() && self.latest > self.usual_length()
    }

    /// The share of the window that has passed at this time, for a run whose own length is unknown: that of all the
    /// recent runs' time which lies before it. One usual length would leave the last tenth too full or too empty.
    pub fn progress_at(&self, seconds: f64) -> Option<f64> {
        let lengths = self.recent_lengths();
        let until = |end: f64| lengths.iter().map(|length| (length.min(end) - self.start).max(0.0)).sum::<f64>();
        Some(until(seconds.min(self.latest)) / until(self.latest)).filter(|share| share.is_finite())
    }

    fn recent_lengths(&self) -> Vec<f64> {
        self.recent_lengths.lock().map_or(vec![], |recent| recent.iter().copied().collect())
    }

    fn recent_length(&self, quantile: f64) -> f64 {
        let mut lengths = self.recent_lengths();
        lengths.sort_by(f64::total_cmp);
        *lengths.get((lengths.len() as f64 * quantile) as usize).unwrap_or(&self.length)
    }

    pub fn counts_hits(&self) -> bool {
        self.hits.is_some()
    }

    /// How many hits of `injectAt` a fault may fall on.
    pub fn hits_to_draw(&self) -> Option<u64> {
        self.hits.map(|hits| self.only_hit.map_or(hits, |_| 1))
    }

    /// Fails if the baseline never got to the hits that faults should fall on.
    pub fn check_hits(&self) -> Result<()> {
        let Some(hits) = self.hits else { return Ok(()) };
        let within = if self.is_of_marked_windows { " within the windows that it marks" } else { "" };
        ensure!(
            hits > 0 || !self.is_sweep,
            "an undisturbed run executes no instruction of the functions to sweep{within}; name some that it calls in \
             onlyFunctions, or build with -g to sweep all of the program's own"
        );
        ensure!(
            hits > 0,
            "an undisturbed run never reaches injectAt{within}; check the name of the function, or that FILE:LINE has code, and \
             build with -g"
        );
        let wanted = self.only_hit.unwrap_or(hits);
        ensure!(
            wanted <= hits,
            "injectHit is {wanted}, but an undisturbed run reaches injectAt only {hits} times{within}; lower it"
        );
        Ok(())
    }

    /// The moment that a fraction below 1 stands for.
    pub fn moment(&self, fraction: f64, horizon: f64) -> Moment {
        match self.hits {
            Some(hits) => Moment::Hit(self.only_hit.unwrap_or(1 + (fraction * hits as f64) as u64)),
            None => Moment::Time(self.start + fraction * (horizon - self.start)),
        }
    }

    /// One moment in each of `count` even parts of the baseline, at an offset below 1. Times go on in step with them, for a
    /// run that is slower.
    pub fn grid(&self, count: u32, mut offset: impl FnMut() -> f64) -> impl Iterator<Item = Moment> {
        let lengths = if self.counts_hits() { 1 } else { SLOWEST_PROBE };
        let fractions = (0..count * lengths).map(move |index| (f64::from(index) + offset()) / f64::from(count));
        let moments = fractions.map(|fraction| self.moment(fraction, self.end));
        moments.take_while(|moment| self.counts_hits() || moment.position() <= self.latest)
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

    pub fn observe_leader(&self, length: LeaderLength) {
        self.observe(Outcome::Masked, length.seconds);
        self.leader_lengths.lock().into_iter().for_each(|mut lengths| lengths.push(length));
    }

    pub fn take_leader_lengths(&self) -> Vec<LeaderLength> {
        self.leader_lengths.lock().map_or(vec![], |mut lengths| mem::take(&mut lengths))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_goes_on_past_the_baseline_but_not_past_the_window() {
        let grid = |latest: f64| {
            let settings = Settings { window_end: Some(latest), ..Settings::default() };
            let schedule = Schedule::new(&settings, &Measurement { seconds: 4.0, ..Measurement::default() }).unwrap();
            Vec::from_iter(schedule.grid(2, || 0.5).map(Moment::position))
        };
        assert_eq!(grid(f64::INFINITY), [1.0, 3.0, 5.0, 7.0, 9.0, 11.0]);
        assert_eq!(grid(6.0), [1.0, 3.0, 5.0]);
        assert_eq!(grid(2.0), [0.5, 1.5]);
    }

    #[test]
    fn the_progress_of_runs_of_unknown_length_is_their_share_of_all_recent_time() {
        let progress = |window_start, window_end, seconds| {
            let settings = Settings { window_start, window_end, ..Settings::default() };
            let schedule = Schedule::new(&settings, &Measurement { seconds: 4.0, ..Measurement::default() }).unwrap();
            schedule.observe(Outcome::Masked, 6.0);
            schedule.progress_at(seconds).unwrap()
        };
        assert_eq!([1.0, 4.0, 5.0, 7.0].map(|seconds| progress(0.0, None, seconds)), [0.2, 0.8, 0.9, 1.0]);
        assert_eq!([0.5, 1.5, 3.5].map(|seconds| progress(1.0, Some(3.0), seconds)), [0.0, 0.25, 1.0]);
    }
}
