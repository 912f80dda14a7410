//! The moments that faults may fall on, and when a run has lasted too long.

use std::{collections::VecDeque, sync::Mutex};

use anyhow::{Result, ensure};

use super::moment::Moment;
use crate::{config::Settings, measurement::Measurement, outcome::Outcome};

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
    /// How often the baseline passed `injectAt`.
    hits: Option<u64>,
    /// `injectHit`.
    only_hit: Option<u64>,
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
            hits: baseline.hits,
            only_hit: settings.inject_hit,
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
        ensure!(
            hits > 0,
            "an undisturbed run never reaches injectAt; check the name of the function, or that FILE:LINE has code, and \
             build with -g"
        );
        let wanted = self.only_hit.unwrap_or(hits);
        ensure!(
            wanted <= hits,
            "injectHit is {wanted}, but an undisturbed run reaches injectAt only {hits} times; lower it"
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

    /// `count` evenly spaced moments of the baseline. Times go on in step with them, for a run that is slower.
    pub fn grid(&self, count: u32, offset: f64) -> impl Iterator<Item = Moment> {
        let lengths = if self.counts_hits() { 1 } else { SLOWEST_PROBE };
        let fractions = (0..count * lengths).map(move |index| (f64::from(index) + offset) / f64::from(count));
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_goes_on_past_the_baseline_but_not_past_the_window() {
        let grid = |latest: f64| {
            let settings = Settings { window_end: Some(latest), ..Settings::default() };
            let schedule = Schedule::new(&settings, &Measurement { seconds: 4.0, ..Measurement::default() }).unwrap();
            Vec::from_iter(schedule.grid(2, 0.5).map(Moment::position))
        };
        assert_eq!(grid(f64::INFINITY), [1.0, 3.0, 5.0, 7.0, 9.0, 11.0]);
        assert_eq!(grid(6.0), [1.0, 3.0, 5.0]);
        assert_eq!(grid(2.0), [0.5, 1.5]);
    }
}
