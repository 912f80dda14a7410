//! Spreads a timed stop over the instructions that follow it.
//!
//! A processor takes an interrupt after a slow instruction rather than before it, and hardly ever between a comparison
//! and its jump. Unscattered, most multiplications and branches would never be the next to run.

const LONGEST_HALF: u32 = 40;

/// How many instructions each running thread executes before the choice. One uniform number would favour some places in
/// a loop whose length does not divide its range, and the sum of two hardly does.
pub fn scatter() -> u32 {
    rand::random_range(0..LONGEST_HALF) + rand::random_range(0..LONGEST_HALF)
}
