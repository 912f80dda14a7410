//! `run`, `check` and `submit`, end to end.

mod baseline;
mod format;
mod judging;
mod piped;
mod privacy;
mod results;
mod resume;
mod shards;
mod spoiled;
mod study;
#[path = "../support/mod.rs"]
mod support;
