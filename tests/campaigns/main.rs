//! `run`, `check` and `submit`, end to end.

mod baseline;
mod format;
mod results;
mod resume;
mod shards;
mod study;
#[path = "../support/mod.rs"]
mod support;
