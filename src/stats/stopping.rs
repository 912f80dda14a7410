//! When a sample is large enough for a margin, by the rates that it shows.
//!
//! A rule that looks after every run stops on a lucky streak, and its intervals then miss the true rate too often. This
//! one looks a few times, at sizes that earlier runs have fixed.

use super::rate::{Count, rate};

const FEWEST_RUNS: u64 = 20;
/// From one look to the next, the sample grows by at least this part of itself, and at most by this factor.
const GROWTH: (u64, u64) = (10, 4);

/// Whether the interval of each count's share lies within `percent` percentage points of that share.
pub fn is_within_margin(counts: &[u64], percent: f64) -> bool {
    holds_at(counts, counts.iter().sum(), percent)
}

/// The first size at which any sample could do.
pub fn first_look(percent: f64, most: u64) -> u64 {
    sizes(FEWEST_RUNS, most).find(|&size| holds_at(&[1], size, percent)).unwrap_or(most)
}

/// The size at which the margin is met if the rates stay. `counts` are of those among the `runs` that got a fault.
pub fn next_look(counts: &[u64], runs: u64, percent: f64, most: u64) -> u64 {
    let counted = counts.iter().sum::<u64>() as f64 / runs as f64;
    let last = most.min(GROWTH.1 * runs);
    let mut sizes = sizes(runs + runs.div_ceil(GROWTH.0), last);
    sizes.find(|&size| holds_at(counts, (size as f64 * counted) as u64, percent)).unwrap_or(last)
}

fn sizes(from: u64, below: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(from), |size| Some(size + size.div_ceil(50))).take_while(move |&size| size < below)
}

/// For a sample of this size, with the same shares.
fn holds_at(counts: &[u64], size: u64, percent: f64) -> bool {
    let all = counts.iter().sum::<u64>().max(1) as f64;
    counts.iter().all(|&count| {
        let scaled = (count as f64 * size as f64 / all).round() as u64;
        let found = rate(Count::plain(scaled), Count::plain(size));
        (found.high - found.value).max(found.value - found.low) <= percent / 100.0
    })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use statrs::distribution::{Binomial, Discrete};

    use super::*;
    use crate::{seed::Rng, stats::runs_for_margin};

    /// Draws how many of some runs have an outcome, from a table for each power of two.
    struct Draws(Vec<Vec<f64>>);

    impl Draws {
        fn new(rate: f64) -> Self {
            let table = |runs: u64| {
                let binomial = Binomial::new(rate, runs).unwrap();
                let add = |sum: &mut f64, count| {
                    *sum += binomial.ln_pmf(count).exp();
                    Some(*sum)
                };
                (0..runs).scan(0.0, add).collect()
            };
            Self((0..14).map(|power| table(1 << power)).collect())
        }

        fn among(&self, runs: u64, rng: &mut Rng) -> u64 {
            let tables = self.0.iter().enumerate().filter(|(power, _)| runs >> power & 1 == 1);
            let draw = |(_, table): (_, &Vec<f64>)| {
                let chance = rng.random::<f64>();
                table.partition_point(|&sum| sum < chance) as u64
            };
            tables.map(draw).sum()
        }
    }

    /// The least coverage of any outcome, and the mean share of the most runs that a campaign took.
    fn simulate(sdcs: f64, crashes: f64, percent: f64) -> (f64, f64) {
        const CAMPAIGNS: u32 = 10_000;
        let draws = [Draws::new(sdcs), Draws::new(crashes / (1.0 - sdcs))];
        let mut rng = Rng::seed_from_u64(1);
        let most = runs_for_margin(percent);
        let first = first_look(percent, most);
        let (mut covered, mut all_runs) = ([0; 3], 0);
        for _ in 0..CAMPAIGNS {
            let (mut counts, mut runs, mut look) = ([0; 3], 0, first);
            loop {
                let mut rest = look - runs;
                for (count, draws) in counts.iter_mut().zip(&draws) {
                    let drawn = draws.among(rest, &mut rng);
                    *count += drawn;
                    rest -= drawn;
                }
                counts[2] += rest;
                runs = look;
                if runs == most || is_within_margin(&counts, percent) {
                    break;
                }
                look = next_look(&counts, runs, percent, most);
            }
            all_runs += runs;
            for ((covered, count), truth) in covered.iter_mut().zip(counts).zip([sdcs, crashes, 1.0 - sdcs - crashes]) {
                let found = rate(Count::plain(count), Count::plain(runs));
                *covered += u32::from((found.low..=found.high).contains(&truth));
            }
        }
        let campaigns = f64::from(CAMPAIGNS);
        (f64::from(covered.into_iter().min().unwrap()) / campaigns, all_runs as f64 / campaigns / most as f64)
    }

    #[test]
    fn intervals_keep_their_coverage_under_stopping() {
        for percent in [1.0, 2.0, 5.0] {
            let alone = [0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5].map(|sdcs| (sdcs, 0.0));
            for (sdcs, crashes) in alone.into_iter().chain([(0.01, 0.05), (0.03, 0.2)]) {
                let (coverage, share) = simulate(sdcs, crashes, percent);
                println!("±{percent}, {sdcs} and {crashes}: {coverage:.4} covered, with {share:.3} of the runs");
                assert!(coverage >= 0.94);
                assert!((percent, sdcs) != (1.0, 0.05) || share < 0.25);
            }
        }
    }

    #[test]
    fn a_sample_in_which_nothing_got_a_fault_is_never_enough() {
        assert!(!is_within_margin(&[0, 0], 50.0));
        assert_eq!(next_look(&[0, 0], 200, 5.0, 385), 385);
    }

    #[test]
    fn the_first_look_is_about_where_a_rate_of_zero_has_its_margin() {
        for (percent, least) in [(1.0, 381), (5.0, 73), (10.0, 35)] {
            assert!(is_within_margin(&[least, 0], percent) && !is_within_margin(&[least - 1, 0], percent));
            assert!((least..=least + least / 50).contains(&first_look(percent, runs_for_margin(percent))));
        }
        assert_eq!(first_look(50.0, 4), 4);
    }
}
