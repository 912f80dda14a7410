//! A value with its interval, and how wide intervals must be.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

/// The normal distribution's 97.5th percentile.
pub const Z: f64 = 1.959_963_984_540_054;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    /// Whether it has no interval.
    pub fn is_exact(self) -> bool {
        self.low == self.high
    }
}

/// How many standard errors each of several intervals must span for all to hold at once (Bonferroni).
pub fn joint_z(intervals: usize) -> f64 {
    -Normal::standard().inverse_cdf(0.025 / intervals.max(1) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `scipy.stats.norm.isf(0.025 / intervals)`.
    #[test]
    fn joint_intervals_widen_as_the_normal_distribution_demands() {
        for (intervals, z) in [(1, 1.959_964), (5, 2.575_829), (30, 3.143_980)] {
            assert!((joint_z(intervals) - z).abs() < 1e-6, "{intervals}: {}", joint_z(intervals));
        }
    }
}
