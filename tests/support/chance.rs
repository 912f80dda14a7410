//! Bounds for assertions on random counts. A test states the rate that it relies on, taken pessimistically.

use std::ops::RangeInclusive;

/// The chance that one assertion fails on a sound carolfi. A test may have ten, and fail once in a million runs.
const RISK: f64 = 1e-7;

/// The count that is exceeded with no more than this chance, from the exact binomial tail.
fn quantile(trials: usize, rate: f64, risk: f64) -> usize {
    if rate >= 1.0 {
        return trials;
    }
    let mut log_chance = trials as f64 * rate.ln();
    let mut tail = 0.0;
    for count in (1..=trials).rev() {
        tail += log_chance.exp();
        if tail > risk {
            return count;
        }
        log_chance += (count as f64 / (trials - count + 1) as f64 * (1.0 - rate) / rate).ln();
    }
    0
}

fn likely_counts(trials: usize, rates: RangeInclusive<f64>, risk: f64) -> RangeInclusive<usize> {
    trials - quantile(trials, 1.0 - rates.start(), risk)..=quantile(trials, *rates.end(), risk)
}

/// For what happens in each trial at one of these rates. Too few trials for the assertion ever to fail are an error.
#[track_caller]
pub fn assert_rate(what: &str, count: usize, trials: usize, rates: RangeInclusive<f64>) {
    let sides = if *rates.start() > 0.0 && *rates.end() < 1.0 { 2.0 } else { 1.0 };
    let likely = likely_counts(trials, rates.clone(), RISK / sides);
    assert!(likely != (0..=trials), "{what}: {trials} trials say nothing about a rate in {rates:?}");
    assert!(likely.contains(&count), "{what}: {count} of {trials}, where a rate in {rates:?} gives {likely:?}");
}

/// So many runs meet each of `kinds` things, of which none is rarer than `rate`.
pub fn runs_to_meet(kinds: usize, rate: f64) -> usize {
    ((RISK / kinds as f64).ln() / (1.0 - rate).ln()).ceil() as usize
}

/// How many of `kinds` equally likely things so many runs meet at least.
pub fn kinds_met(kinds: usize, runs: usize) -> usize {
    let choices = |few: usize| (0..few).map(|taken| (kinds - taken) as f64 / (taken + 1) as f64).product::<f64>();
    (1..=kinds).find(|&few| choices(few) * (few as f64 / kinds as f64).powi(runs as i32) > RISK).unwrap_or(kinds)
}

/// Asserts that every stretch of tenths holds its share of the fractions. The true share may be off by `bias` of itself.
#[track_caller]
pub fn assert_uniform(fractions: impl IntoIterator<Item = f64>, bias: f64) {
    let mut tenths = [0; 10];
    fractions.into_iter().for_each(|fraction| tenths[((fraction * 10.0) as usize).min(9)] += 1);
    let trials: usize = tenths.iter().sum();
    assert!(trials >= 50, "{trials} fractions say too little");
    // One that reaches the end is the rest of one from the start.
    let stretches = Vec::from_iter((0..10).flat_map(|end| (0..end).map(move |start| start..end)));
    for stretch in &stretches {
        let share = stretch.len() as f64 / 10.0;
        let error = bias * share.min(1.0 - share);
        let likely = likely_counts(trials, share - error..=share + error, RISK / (2 * stretches.len()) as f64);
        let count: usize = tenths[stretch.clone()].iter().sum();
        assert!(likely.contains(&count), "the tenths {stretch:?} of {tenths:?} should hold {likely:?}");
    }
}
