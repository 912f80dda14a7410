//! Two sweeps: their counts are exact, and each success of one is looked for in the other.

mod answer;
mod json;
mod matching;
mod text;

pub use answer::Sweeps;
pub use json::to_json;
pub use text::to_text;
