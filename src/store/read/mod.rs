//! Reads runs from logs folders and summary logs, ours and CAROL-FI's, each run once.

mod design;
mod experiments;
mod folders;
mod labels;
mod lookup;
mod progress;
mod records;
mod results;
mod run;
mod sample;
mod selection;
mod source;
mod summary;
mod sweeps;
mod text;
mod unread;

pub use design::{Design, Tool};
pub use experiments::{Experiment, Survey};
pub use lookup::{Found, find};
pub use results::Results;
pub use run::{Run, Standing};
pub use selection::split_id;
pub use source::Source;
pub use text::read_text;
pub use unread::Unread;
