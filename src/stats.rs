//! Rates and their intervals. Intervals are at 95% confidence.

use std::{
    iter::Sum,
    ops::{Add, AddAssign},
};

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// The normal distribution's 97.5th percentile.
const Z: f64 = 1.959_963_984_540_054;

/// Load only ever slows a run, so a low quantile of its timings is far steadier than their mean.
const UNLOADED_QUANTILE: f64 = 0.1;
/// As a standard error: how far even that differs between campaigns, on a calm machine and for each share by which
/// the mean lies above it.
const SPEED_DRIFT: (f64, f64) = (0.04, 0.5);

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// Some runs, each with its weight: how many runs of a plain random sample it stands for.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Count {
    runs: u64,
    weight: f64,
    squared_weights: f64,
    /// The least and the greatest.
    extremes: Option<(f64, f64)>,
}

impl Count {
    /// One run.
    pub fn weighing(weight: f64) -> Self {
        Self { runs: 1, weight, squared_weights: weight * weight, extremes: Some((weight, weight)) }
    }

    /// Runs of a plain random sample.
    pub fn plain(runs: u64) -> Self {
        Self { runs, weight: runs as f64, squared_weights: runs as f64, extremes: (runs > 0).then_some((1.0, 1.0)) }
    }

    /// As if each of its runs had been made so many times.
    pub fn repeated(self, times: u64) -> Self {
        let weight = self.weight * times as f64;
        Self { runs: self.runs * times, weight, squared_weights: self.squared_weights * times as f64, ..self }
    }

    pub fn runs(self) -> u64 {
        self.runs
    }

    pub fn weight(self) -> f64 {
        self.weight
    }

    /// Whether its weights differ.
    pub fn is_weighted(self) -> bool {
        self.extremes.is_some_and(|(least, greatest)| least < greatest)
    }

    /// Kish's effective sample size: how many runs of equal weight would say as much.
    pub fn effective_runs(self) -> f64 {
        if self.is_weighted() { self.weight * self.weight / self.squared_weights } else { self.runs as f64 }
    }
}

impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let both = self.extremes.zip(other.extremes).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        Self {
            runs: self.runs + other.runs,
            weight: self.weight + other.weight,
            squared_weights: self.squared_weights + other.squared_weights,
            extremes: both.or(self.extremes).or(other.extremes),
        }
    }
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Add::add)
    }
}

/// The share that some runs have of a whole that holds them. Every rate and its interval come from here.
///
/// The interval is Wilson's. With unequal weights its sample size is the smaller of two: that which gives the weighted
/// share's own variance, and Kish's, which allows for heavy runs of a kind that the sample just missed. A share of
/// nothing could be anything.
pub fn rate(part: Count, whole: Count) -> Estimate {
    if whole.runs == 0 {
        return Estimate { value: 0.0, low: 0.0, high: 1.0 };
    }
    let is_all = part.runs == whole.runs;
    let (value, successes, size) = if whole.is_weighted() {
        let value = if is_all { 1.0 } else { (part.weight / whole.weight).min(1.0) };
        let others = (whole.squared_weights - part.squared_weights).max(0.0);
        let variance = ((1.0 - value).powi(2) * part.squared_weights + value * value * others) / whole.weight.powi(2);
        let kish = whole.effective_runs();
        let size = if variance > 0.0 { kish.min(value * (1.0 - value) / variance).max(1.0) } else { kish };
        (value, value * size, size)
    } else {
        (part.runs as f64 / whole.runs as f64, part.runs as f64, whole.runs as f64)
    };
    let centre = (successes + Z * Z / 2.0) / (size + Z * Z);
    let reach = Z * (successes * (size - successes) / size + Z * Z / 4.0).sqrt() / (size + Z * Z);
    Estimate {
        value,
        low: if part.runs == 0 { 0.0 } else { (centre - reach).max(0.0) },
        high: if is_all { 1.0 } else { (centre + reach).min(1.0) },
    }
}

/// The number of runs that keeps any rate within `percent` percentage points of the truth.
pub fn runs_for_margin(percent: f64) -> u64 {
    (Z * 50.0 / percent).powi(2).ceil() as u64
}

/// How many standard errors each of several intervals must span for all to hold at once (Bonferroni).
pub fn joint_z(intervals: usize) -> f64 {
    -Normal::standard().inverse_cdf(0.025 / intervals.max(1) as f64)
}

/// Sums over a sample whose values lie between zero and a known ceiling.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sums {
    sum: f64,
    squares: f64,
}

impl Sums {
    /// For each of these runs, its weight times `value`.
    pub fn of_equal(count: Count, value: f64) -> Self {
        Self { sum: count.weight * value, squares: count.squared_weights * value * value }
    }

    pub fn add(&mut self, value: f64) {
        self.sum += value;
        self.squares += value * value;
    }

    pub fn plus(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, squares: self.squares + other.squares }
    }

    pub fn repeated(self, times: u64) -> Self {
        Self { sum: self.sum * times as f64, squares: self.squares * times as f64 }
    }

    /// The weighted mean over these runs, times a factor that was measured apart. The values and the ceiling include
    /// their runs' weights, and zeros need not be added.
    ///
    /// The limits are the quantiles of a randomly reweighted sample with one more value, at zero for the
    /// lower limit and at the ceiling for the upper. That allows for a heavy failure that the sample just missed, and
    /// gives the exact binomial interval where all values are zero or the ceiling. The quantiles are those of a
    /// gamma distribution with the same two moments, whose cube root is nearly normal.
    pub fn scaled_mean(&self, count: Count, ceiling: f64, factor: Measured, z: f64) -> Estimate {
        let n = count.runs as f64;
        let scale = if count.runs == 0 { factor.value } else { factor.value * (n / count.weight) };
        let limit = |extra: f64, z: f64| {
            let mean = (self.sum + extra) / (n + 1.0);
            let variance = ((self.squares + extra * extra) / (n + 1.0) - mean * mean).max(0.0) / (n + 2.0);
            let c = (variance / (mean * mean) + factor.relative_error.powi(2)).min(3.0) / 9.0;
            scale * mean * (1.0 - c + z * c.sqrt()).max(0.0).powi(3)
        };
        let value = scale * self.sum / n.max(1.0);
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
        let hits = if hits.runs == 0 { Count::plain(1) } else { hits };
        let value = hits.weight / (hits.weight + misses);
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

/// The lower limit of that ratio if all the runs above fail and none of those below, at equal exposures.
pub fn largest_provable_ratio(above: u64, below: u64, z: f64) -> f64 {
    let exact = Measured { value: 1.0, relative_error: 0.0 };
    let share =
        |failures, runs| Sums::of_equal(Count::plain(failures), 1.0).scaled_mean(Count::plain(runs), 1.0, exact, z);
    ratio(share(above, above), share(0, below)).low
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::seed::Rng;

    const EXACT: Measured = Measured { value: 1.0, relative_error: 0.0 };

    fn proportion(successes: u64, trials: u64) -> Estimate {
        Sums { sum: successes as f64, squares: successes as f64 }.scaled_mean(Count::plain(trials), 1.0, EXACT, Z)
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
            let found = rate(Count::plain(k), Count::plain(n));
            assert!((found.low - low).abs() < 1e-12 && (found.high - high).abs() < 1e-12, "{k}/{n}: {found:?}");
        }
    }

    #[test]
    fn equal_weights_of_any_size_give_the_figures_of_plain_counts() {
        let weighing = |runs, weight| (0..runs).map(|_| Count::weighing(weight)).sum::<Count>();
        for (k, n) in [(0, 7), (3, 7), (7, 7), (123, 1000)] {
            for weight in [1.0, 0.1, 37.3] {
                assert_eq!(rate(weighing(k, weight), weighing(n, weight)), rate(Count::plain(k), Count::plain(n)));
            }
        }
    }

    /// Each group has its share of the population and its rate, and gets as many runs as any other.
    #[test]
    fn weighted_intervals_cover_the_true_rate() {
        const CAMPAIGNS: u32 = 2000;
        let populations: [&[(f64, f64)]; 6] = [
            &[(0.9, 0.5), (0.1, 0.5)],
            &[(0.9, 0.01), (0.1, 0.01)],
            &[(0.97, 0.005), (0.02, 0.9), (0.01, 0.5)],
            &[(0.5, 0.5), (0.125, 0.0), (0.125, 0.0), (0.125, 0.0), (0.125, 0.0)],
            &[(0.3, 0.1), (0.1, 0.0), (0.1, 0.0), (0.1, 0.0), (0.1, 0.0), (0.1, 0.0), (0.1, 0.0), (0.1, 0.0)],
            &[(0.7, 0.3), (0.2, 0.05), (0.1, 0.9)],
        ];
        let mut rng = Rng::seed_from_u64(1);
        for groups in populations {
            let truth: f64 = groups.iter().map(|(share, rate)| share * rate).sum();
            let mut covered = 0;
            let mut width = 0.0;
            for _ in 0..CAMPAIGNS {
                let mut failures = Count::default();
                let mut all = Count::default();
                for _ in 0..400 {
                    let (share, rate) = groups[rng.random_range(0..groups.len())];
                    let run = Count::weighing(share * groups.len() as f64);
                    all += run;
                    if rng.random_bool(rate) {
                        failures += run;
                    }
                }
                let found = rate(failures, all);
                covered += u32::from((found.low..=found.high).contains(&truth));
                width += (found.high - found.low) / f64::from(CAMPAIGNS);
            }
            let coverage = f64::from(covered) / f64::from(CAMPAIGNS);
            assert!(coverage >= 0.94 && width < 0.15, "{groups:?}: {coverage} covered, {width} wide");
        }
    }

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

    /// From `scipy.stats.binomtest(k, n).proportion_ci(method="exact")`.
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
            assert!((joint_z(intervals) - z).abs() < 1e-6, "{intervals}: {}", joint_z(intervals));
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
        failures.scaled_mean(
            Count::plain(runs),
            ceiling,
            Measured::duration(&timings).times(Measured::share(Count::plain(hits), f64::from(misses))),
            Z,
        )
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
