//! `carolfi run`, and `check`, which forecasts it.

mod baseline;
mod checkpoints;
mod containment;
mod controls;
mod endings;
mod endurance;
mod format;
mod gdb;
mod gdb_targets;
mod judging;
mod languages;
mod oracle;
mod piped;
mod privacy;
mod private_files;
mod progress;
mod reach;
mod results;
mod resume;
mod samples;
mod shards;
mod sharing;
mod shortcuts;
mod sites;
mod system_calls;
