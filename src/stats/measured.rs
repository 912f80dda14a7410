//! Run times and other quantities that are known up to a relative error.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{
    estimate::{Estimate, Z},
    rate::Count,
};

/// Load only ever slows a run, so a low quantile of its timings is far steadier than their mean.
const UNLOADED_QUANTILE: f64 = 0.1;
/// As a standard error: how far even that differs between campaigns, on a calm machine and for each share by which
/// the mean lies above it.
const SPEED_DRIFT: (f64, f64) = (0.04, 0.5);

/// A positive quantity with its relative standard error.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Measured {
    pub value: f64,
    pub relative_error: f64,
}

impl Measured {
    /// On an unloaded machine, with the error widened as Student's t demands. One timing says nothing of its spread,
    /// and is trusted to a quarter.
    pub fn duration(timings: &[f64]) -> Self {
        let n = timings.len() as f64;
        let value = unloaded(timings).unwrap_or(0.0);
        let mean = timings.iter().sum::<f64>() / n;
        let variance = timings.iter().map(|timing| (timing - mean).powi(2)).sum::<f64>() / (n - 1.0);
        let spread = match StudentsT::new(0.0, 1.0, n - 1.0) {
            Ok(student) if value > 0.0 => {
                let sampling = student.inverse_cdf(0.975) / Z * (variance / n).sqrt() / mean;
                sampling.hypot(SPEED_DRIFT.1 * (mean / value).ln())
            }
            _ => 0.25,
        };
        Self { value, relative_error: spread.hypot(SPEED_DRIFT.0) }
    }

    /// The chance of a hit, where each trial drew until it hit. A miss has the weight of its trial.
    pub fn share(hits: Count, misses: f64) -> Self {
        let hits = if hits.runs() == 0 { Count::plain(1) } else { hits };
        let value = hits.weight() / (hits.weight() + misses);
        Self { value, relative_error: ((1.0 - value) / hits.effective_runs()).sqrt() }
    }

    pub fn interval(self) -> Estimate {
        let reach = (Z * self.relative_error).exp();
        Estimate { value: self.value, low: self.value / reach, high: self.value * reach }
    }

    pub fn times(self, other: Self) -> Self {
        Self { value: self.value * other.value, relative_error: self.relative_error.hypot(other.relative_error) }
    }
}

/// The time that some work takes when nothing slows it.
pub fn unloaded(timings: &[f64]) -> Option<f64> {
    let mut sorted = timings.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = UNLOADED_QUANTILE * sorted.len().checked_sub(1)? as f64;
    let below = sorted[place as usize];
    Some(below + place.fract() * (sorted[place.ceil() as usize] - below))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `scipy.stats.t.ppf(0.975, 2)`.
    #[test]
    fn few_timings_are_widened_as_students_t_demands() {
        let sampling = 4.302_653 / Z / 3_f64.sqrt() / 2.0;
        let error = sampling.hypot(0.5 * (2.0_f64 / 1.2).ln()).hypot(0.04);
        assert!((Measured::duration(&[1.0, 2.0, 3.0]).relative_error - error).abs() < 1e-6);
        assert_eq!(Measured::duration(&[1.0]).relative_error, 0.25_f64.hypot(0.04));
    }

    #[test]
    fn load_for_most_of_a_campaign_widens_its_run_time_but_does_not_shift_it() {
        let calm = Measured::duration(&[1.0; 30]);
        let loaded = Measured::duration(&[[1.0; 5], [1.6; 5], [2.0; 5], [1.5; 5], [1.7; 5], [1.6; 5]].concat());
        assert_eq!((calm.value, loaded.value), (1.0, 1.0));
        assert!(loaded.relative_error > 4.0 * calm.relative_error);
    }
}
