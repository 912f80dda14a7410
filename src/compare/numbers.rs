//! Tolerances, and binary arrays of numbers.

use std::fmt::Debug;

use anyhow::{Result, ensure};

use super::source::Source;
use crate::{config::Comparison, outcome::Severity};

/// A residual or a rounding error is smaller than this, and a result seldom is.
const NEAR_ZERO: f64 = 1e-7;

/// Counts the numbers that are out of tolerance.
pub struct Tally<'a> {
    allowed: &'a Comparison,
    differences: u64,
    /// Those of them that are small errors in a number near zero.
    near_zero: u64,
    /// Infinite once no relative tolerance would do.
    worst: f64,
}

impl<'a> Tally<'a> {
    pub fn new(allowed: &'a Comparison) -> Self {
        Self { allowed, differences: 0, near_zero: 0, worst: 0.0 }
    }

    /// Notes a number that is `error` away from the expected one, and says whether that is a difference.
    pub fn number(&mut self, expected: f64, error: f64) -> bool {
        if !error.is_finite() {
            return self.unforgivable(1);
        }
        let relative = error / expected.abs();
        let differs = error > self.allowed.abs_tolerance && relative > self.allowed.tolerance;
        if differs {
            self.differences += 1;
            self.near_zero += u64::from(expected.abs() < NEAR_ZERO && error < 1.0);
            self.worst = self.worst.max(relative);
        }
        differs
    }

    pub fn unforgivable(&mut self, count: u64) -> bool {
        self.differences += count;
        self.worst = f64::INFINITY;
        true
    }

    pub fn is_all_near_zero(&self) -> bool {
        self.near_zero == self.differences
    }

    pub fn severity(&self, first: String) -> Severity {
        let max_relative_error = Some(self.worst).filter(|worst| worst.is_finite());
        Severity { unit: "numbers".into(), differences: self.differences, first, max_relative_error }
    }
}

pub fn arrays<const WIDTH: usize, T: Copy + Debug + Into<f64>>(
    [mut gold, mut output]: [Source; 2],
    decode: impl Fn([u8; WIDTH]) -> T,
    allowed: &Comparison,
) -> Result<Option<Severity>> {
    let gold_length = gold.length()?;
    let output_length = output.length()?;
    let width = WIDTH as u64;
    ensure!(
        gold_length % width == 0,
        "the gold has {gold_length} bytes, so it is no array of {WIDTH}-byte numbers; choose another value for compare"
    );
    let mut tally = Tally::new(allowed);
    let mut first = None;
    loop {
        let start = gold.offset() / width;
        let expected = gold.window()?.as_chunks::<WIDTH>().0;
        let found = output.window()?.as_chunks::<WIDTH>().0;
        let count = expected.len().min(found.len());
        if count == 0 {
            break;
        }
        if expected[..count] != found[..count] {
            for ((expected, found), index) in expected.iter().zip(found).zip(start..).filter(|((a, b), _)| a != b) {
                let expected = decode(*expected);
                let found = decode(*found);
                if tally.number(expected.into(), (found.into() - expected.into()).abs()) {
                    first.get_or_insert_with(|| format!("element {index}: expected {expected:?}, found {found:?}"));
                }
            }
        }
        gold.consume(count * WIDTH);
        output.consume(count * WIDTH);
    }
    if gold_length != output_length {
        tally.unforgivable(gold_length.abs_diff(output_length).div_ceil(width));
        first.get_or_insert_with(|| format!("the length: expected {gold_length} bytes, found {output_length}"));
    }
    Ok(first.map(|first| tally.severity(first)))
}
