//! The failures to expect of a run, and the ratio of two programs' figures.

use super::{estimate::Estimate, measured::Measured, rate::Count};

/// Sums over a sample whose values lie between zero and a known ceiling.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sums {
    sum: f64,
    squares: f64,
}

impl Sums {
    /// For each of these runs, its weight times `value`.
    pub fn of_equal(count: Count, value: f64) -> Self {
        Self { sum: count.weight() * value, squares: count.squared_weights * value * value }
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
        let n = count.runs() as f64;
        let scale = if count.runs() == 0 { factor.value } else { factor.value * (n / count.weight()) };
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
    use crate::{seed::Rng, stats::estimate::Z};

    const EXACT: Measured = Measured { value: 1.0, relative_error: 0.0 };

    fn proportion(successes: u64, trials: u64) -> Estimate {
        Sums { sum: successes as f64, squares: successes as f64 }.scaled_mean(Count::plain(trials), 1.0, EXACT, Z)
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
