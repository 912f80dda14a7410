//! What `powercut` and `iofault` are both made of.
//!
//! `recorder` makes the `record` of a run, and a `tree` is one state of its root. `jobs` build states in a `state_folder`
//! and run a `check` there, through a `shell` or the `channel` to pytest. `promises` says whether a pass proves anything.

pub mod advice;
pub mod channel;
pub mod check;
pub mod content;
pub mod jobs;
pub mod kept;
pub mod layout;
pub mod options;
pub mod promises;
pub mod record;
pub mod recorder;
pub mod scratch;
pub mod shell;
mod state_folder;
mod stopwatch;
pub mod tree;
