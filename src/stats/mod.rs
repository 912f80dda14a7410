//! Rates and their intervals. Intervals are at 95% confidence.

mod estimate;
mod expected;
mod measured;
mod rate;
pub mod stopping;

pub use self::{
    estimate::{Estimate, Z, joint_z},
    expected::{Sums, largest_provable_ratio, ratio},
    measured::{Measured, unloaded},
    rate::{Count, rate, runs_for_margin},
};
