//! The bounds that statistical tests go by, against binomial tails in exact fractions.

use std::panic::catch_unwind;

use crate::support::chance::*;

#[test]
fn a_count_passes_up_to_its_bound_and_no_further() {
    for (trials, rates, last, beyond) in [(100, 0.0..=0.1, 28, 29), (1000, 0.9..=1.0, 847, 846)] {
        assert_rate("the last", last, trials, rates.clone());
        assert!(catch_unwind(|| assert_rate("beyond", beyond, trials, rates)).is_err());
    }
    assert!(catch_unwind(|| assert_rate("any count would pass", 5, 10, 0.5..=0.5)).is_err());
    assert_eq!([runs_to_meet(1, 0.5), runs_to_meet(3, 1.0 / 3.0), kinds_met(9, 16)], [24, 43, 3]);
}

#[test]
fn moments_that_spare_a_fifth_of_the_run_or_crowd_are_not_uniform() {
    let even = || (0..200).map(|index| f64::from(index) / 200.0);
    assert_uniform(even(), 0.1);
    assert!(catch_unwind(|| assert_uniform(even().map(|fraction| 0.8 * fraction), 0.1)).is_err());
    assert!(catch_unwind(|| assert_uniform(even().map(|fraction| fraction * fraction), 0.1)).is_err());
}
