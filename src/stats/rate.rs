//! Counts of weighted runs, and the share that one has of another.

use std::{
    iter::Sum,
    ops::{Add, AddAssign},
};

use super::estimate::{Estimate, Z};

/// Some runs, each with its weight: how many runs of a plain random sample it stands for.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Count {
    runs: u64,
    weight: f64,
    pub(super) squared_weights: f64,
    /// The least and the greatest.
    extremes: Option<(f64, f64)>,
    /// They are all that there are, as in a sweep, and no sample.
    is_exact: bool,
}

impl Count {
    /// One run.
    pub fn weighing(weight: f64) -> Self {
        Self { runs: 1, weight, squared_weights: weight * weight, extremes: Some((weight, weight)), is_exact: false }
    }

    /// Runs of a plain random sample.
    pub fn plain(runs: u64) -> Self {
        let extremes = (runs > 0).then_some((1.0, 1.0));
        Self { runs, weight: runs as f64, squared_weights: runs as f64, extremes, is_exact: false }
    }

    /// A share of an exact count has no interval.
    pub fn exact_if(self, is_exact: bool) -> Self {
        Self { is_exact, ..self }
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
            is_exact: self.is_exact || other.is_exact,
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
    if whole.is_exact {
        let value = part.runs as f64 / whole.runs as f64;
        return Estimate { value, low: value, high: value };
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

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::seed::Rng;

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

    #[test]
    fn margins_give_the_textbook_sample_sizes() {
        assert_eq!([5.0, 1.0].map(runs_for_margin), [385, 9604]);
    }
}
