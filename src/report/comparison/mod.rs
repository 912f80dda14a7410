//! Is B more reliable than A? Rates alone cannot say, so this compares the failures to expect of a run.

mod conclusion;
mod figure;
mod golds;
mod json;
mod more_runs;
mod pair;
mod partners;
mod places;
mod plot;
mod question;
mod run_time;
mod side;
pub mod sweeps;
mod swept;
mod tables;

pub use figure::to_svg;
pub use json::to_json;
pub use question::Comparison;
pub use tables::to_text;
