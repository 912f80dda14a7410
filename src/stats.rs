//! Rates and their intervals. Intervals are at 95% confidence.

use serde::Serialize;

/// The normal distribution's 97.5th percentile.
const Z: f64 = 1.959_963_984_540_054;

/// Undisturbed runs are timed back to back, so their spread misses how a machine's speed drifts between campaigns.
const SPEED_DRIFT: f64 = 0.025;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// A proportion with its Wilson interval. Without trials it could be anything.
pub fn wilson(successes: u64, trials: u64) -> Estimate {
    if trials == 0 {
        return Estimate { value: 0.0, low: 0.0, high: 1.0 };
    }
    let k = successes as f64;
    let n = trials as f64;
    let centre = (k + Z * Z / 2.0) / (n + Z * Z);
    let reach = Z * (k * (n - k) / n + Z * Z / 4.0).sqrt() / (n + Z * Z);
    Estimate {
        value: k / n,
        low: if successes == 0 { 0.0 } else { centre - reach },
        high: if successes == trials { 1.0 } else { centre + reach },
    }
}

/// The number of runs that keeps any rate within `percent` percentage points of the truth.
pub fn runs_for_margin(percent: f64) -> u64 {
    (Z * 50.0 / percent).powi(2).ceil() as u64
}

/// How many standard errors each of several intervals must span for all to hold at once (Bonferroni), by a
/// rational approximation of the normal quantile.
pub fn joint_z(intervals: usize) -> f64 {
    let t = (-2.0 * (0.025 / intervals as f64).ln()).sqrt();
    t - (2.515_517 + t * (0.802_853 + t * 0.010_328)) / (1.0 + t * (1.432_788 + t * (0.189_269 + t * 0.001_308)))
}

/// Sums over a sample whose values lie between zero and a known ceiling.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sums {
    sum: f64,
    squares: f64,
}

impl Sums {
    pub fn of_equal(count: u64, value: f64) -> Self {
        Self { sum: count as f64 * value, squares: count as f64 * value * value }
    }

    pub fn add(&mut self, value: f64) {
        self.sum += value;
        self.squares += value * value;
    }

    pub fn plus(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, squares: self.squares + other.squares }
    }

    /// The mean over `count` values (zeros need not be added), times a factor that was measured apart.
    ///
    /// The limits are the quantiles of a randomly reweighted sample with one more value, at zero for the
    /// lower limit and at the ceiling for the upper. That allows for a heavy failure that the sample just missed, and
    /// gives the exact binomial interval where all values are zero or the ceiling. The quantiles are those of a
    /// gamma distribution with the same two moments, whose cube root is nearly normal.
    pub fn scaled_mean(&self, count: u64, ceiling: f64, factor: Measured, z: f64) -> Estimate {
        let n = count as f64;
        let limit = |extra: f64, z: f64| {
            let mean = (self.sum + extra) / (n + 1.0);
            let variance = ((self.squares + extra * extra) / (n + 1.0) - mean * mean).max(0.0) / (n + 2.0);
            let c = (variance / (mean * mean) + factor.relative_error.powi(2)).min(3.0) / 9.0;
            factor.value * mean * (1.0 - c + z * c.sqrt()).max(0.0).powi(3)
        };
        let value = factor.value * self.sum / n.max(1.0);
        Estimate { value, low: limit(0.0, -z).min(value), high: limit(ceiling, z).max(value) }
    }
}

/// A positive quantity with its relative standard error.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Measured {
    pub value: f64,
    pub relative_error: f64,
}

impl Measured {
    /// The mean of a few timings, with the error widened as Student's t demands. One timing says nothing of its
    /// spread, and is trusted to a quarter.
    pub fn duration(timings: &[f64]) -> Self {
        const STUDENT: [f64; 10] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];
        let n = timings.len() as f64;
        let value = timings.iter().sum::<f64>() / n.max(1.0);
        let variance = timings.iter().map(|timing| (timing - value).powi(2)).sum::<f64>() / (n - 1.0);
        let spread = match timings.len().checked_sub(2) {
            Some(index) if value > 0.0 => STUDENT[index.min(STUDENT.len() - 1)] / Z * (variance / n).sqrt() / value,
            _ => 0.25,
        };
        Self { value, relative_error: spread.hypot(SPEED_DRIFT) }
    }

    /// The chance of a hit, where each trial drew until it hit.
    pub fn share(hits: u64, misses: u64) -> Self {
        let hits = hits.max(1) as f64;
        let value = hits / (hits + misses as f64);
        Self { value, relative_error: ((1.0 - value) / hits).sqrt() }
    }

    pub fn times(self, other: Self) -> Self {
        Self { value: self.value * other.value, relative_error: self.relative_error.hypot(other.relative_error) }
    }
}

/// The ratio of two independent estimates, with each one's variance recovered from the distance to its limit.
/// A zero below gives an infinite value and upper limit, and two zeros give NaN between 0 and infinity.
pub fn ratio(above: Estimate, below: Estimate) -> Estimate {
    let lower_limit = |above: Estimate, below: Estimate| {
        let product = above.value * below.value;
        let a = above.low * (2.0 * above.value - above.low);
        let b = below.high * (2.0 * below.value - below.high);
        if a > 0.0 { a / (product + (product * product - a * b).max(0.0).sqrt()) } else { 0.0 }
    };
    Estimate { value: above.value / below.value, low: lower_limit(above, below), high: 1.0 / lower_limit(below, above) }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::seed::Rng;

    const EXACT: Measured = Measured { value: 1.0, relative_error: 0.0 };

    fn proportion(successes: u64, trials: u64) -> Estimate {
        Sums { sum: successes as f64, squares: successes as f64 }.scaled_mean(trials, 1.0, EXACT, Z)
    }

    /// From `scipy.stats.binomtest(k, n).proportion_ci(method="wilson")`.
    #[test]
    fn wilson_intervals_match_scipy() {
        for (k, n, low, high) in [
            (0, 10, 0.0, 0.27753279986289),
            (10, 10, 0.72246720013711, 1.0),
            (1, 1, 0.20654931437724, 1.0),
            (6, 29, 0.09846070197841, 0.38390090403868),
            (50, 100, 0.403831530366, 0.596168469634),
            (1, 10000, 1.76526736e-05, 0.0005662688974),
            (333333, 1000000, 0.33240970614284, 0.33425757434108),
        ] {
            let found = wilson(k, n);
            assert!((found.low - low).abs() < 1e-12 && (found.high - high).abs() < 1e-12, "{k}/{n}: {found:?}");
        }
    }

    /// From the same with `method="exact"`.
    #[test]
    fn equal_weights_give_nearly_the_exact_binomial_interval() {
        for (k, n, low, high) in [
            (0, 400, 0.0, 0.00918),
            (1, 400, 6.3e-05, 0.01385),
            (5, 400, 0.004071, 0.028928),
            (40, 400, 0.072406, 0.133678),
            (200, 400, 0.449908, 0.550092),
            (3000, 10000, 0.291028, 0.309089),
        ] {
            let found = proportion(k, n);
            let slack = 0.05 * (high - low);
            assert!((found.low - low).abs() < slack && (found.high - high).abs() < slack, "{k}/{n}: {found:?}");
        }
    }

    /// From `scipy.stats.norm.isf(0.025 / intervals)`.
    #[test]
    fn joint_intervals_widen_as_the_normal_distribution_demands() {
        for (intervals, z) in [(1, 1.959_964), (5, 2.575_829), (30, 3.143_980)] {
            assert!((joint_z(intervals) - z).abs() < 5e-4, "{intervals}: {}", joint_z(intervals));
        }
    }

    #[test]
    fn margins_give_the_textbook_sample_sizes() {
        assert_eq!([5.0, 1.0].map(runs_for_margin), [385, 9604]);
    }

    #[test]
    fn a_ratio_with_no_failures_on_a_side_has_one_useful_limit() {
        let none = proportion(0, 400);
        let some = proportion(40, 400);
        let fewer = ratio(none, some);
        let more = ratio(some, none);
        let neither = ratio(none, none);
        assert!(fewer.value == 0.0 && fewer.low == 0.0 && (0.08..0.12).contains(&fewer.high), "{fewer:?}");
        assert!((more.low * fewer.high - 1.0).abs() < 1e-12 && more.high.is_infinite(), "{more:?}");
        assert!(neither.low == 0.0 && neither.high.is_infinite(), "{neither:?}");
    }

    /// Seconds, bits exposed (none where nothing qualifies), and bits whose flip is a failure.
    type Phase = (f64, f64, f64);

    fn campaign(rng: &mut Rng, phases: &[Phase], runs: u64, timing_noise: f64) -> Estimate {
        let length: f64 = phases.iter().map(|phase| phase.0).sum();
        let mut failures = Sums::default();
        let mut ceiling = 0.0_f64;
        let mut hits = 0;
        let mut misses = 0;
        while hits < runs {
            let mut moment = rng.random::<f64>() * length;
            let reached = |phase: &&Phase| {
                moment -= phase.0;
                moment <= 0.0
            };
            let &(_, bits, critical) = phases.iter().find(reached).unwrap();
            if bits == 0.0 {
                misses += 1;
                continue;
            }
            hits += 1;
            ceiling = ceiling.max(bits);
            if rng.random::<f64>() * bits < critical {
                failures.add(bits);
            }
        }
        let timings = [(); 3].map(|()| length * (1.0 + timing_noise * (rng.random::<f64>() - rng.random::<f64>())));
        failures.scaled_mean(runs, ceiling, Measured::duration(&timings).times(Measured::share(hits, misses)), Z)
    }

    /// How often the second program is called better, and how often worse.
    fn verdicts(first: &[Phase], second: &[Phase], runs: u64, timing_noise: f64) -> (f64, f64) {
        const TRIES: u32 = 500;
        let mut rng = Rng::seed_from_u64(1);
        let mut better = 0;
        let mut worse = 0;
        for _ in 0..TRIES {
            let [a, b] = [first, second].map(|phases| campaign(&mut rng, phases, runs, timing_noise));
            better += u32::from(ratio(b, a).high < 1.0);
            worse += u32::from(ratio(b, a).low > 1.0);
        }
        (f64::from(better) / f64::from(TRIES), f64::from(worse) / f64::from(TRIES))
    }

    const WORK: Phase = (1.0, 1000.0, 300.0);

    #[test]
    fn equal_programs_are_called_different_at_most_about_one_time_in_twenty() {
        let cases: [(&[Phase], u64, f64); 6] = [
            (&[WORK], 10, 0.0),
            (&[WORK], 400, 0.0),
            (&[WORK], 400, 0.5),
            (&[(1.0, 1000.0, 5.0)], 400, 0.0),
            (&[(1.0, 1000.0, 990.0), (4.0, 0.0, 0.0)], 100, 0.0),
            (&[WORK, (0.1, 1e5, 3000.0)], 400, 0.1),
        ];
        for (phases, runs, noise) in cases {
            let (better, worse) = verdicts(phases, phases, runs, noise);
            assert!(better + worse <= 0.06, "{phases:?}, {runs} runs: {better} and {worse}");
        }
    }

    #[test]
    fn idle_time_and_unused_memory_are_not_called_better() {
        let padded: [&[Phase]; 4] = [
            &[WORK, (4.0, 0.0, 0.0)],
            &[WORK, (4.0, 1000.0, 0.0)],
            &[(1.0, 1e6, 300.0)],
            &[(0.3, 1000.0, 300.0), (0.7, 1e6, 300.0)],
        ];
        for phases in padded {
            let (better, _) = verdicts(&[WORK], phases, 200, 0.05);
            assert!(better <= 0.035, "{phases:?}: {better}");
        }
    }

    #[test]
    fn half_the_failures_are_noticed_in_four_hundred_runs() {
        assert!(verdicts(&[WORK], &[(1.0, 1000.0, 150.0)], 400, 0.05).0 > 0.95);
    }
}
