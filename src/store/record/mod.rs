//! A campaign's header and records in memory. [`format`](super::format) has them as they are stored.

mod checked;
mod header;
mod run;
mod shard;

pub use checked::Checked;
pub use header::{
    Baseline, CachedLibrary, Checks, EarlyStop, FORMAT, GoldFile, Header, Host, Inherited, Needs, Section, Start,
    Sweep, Timing, Variable,
};
pub use run::{Record, WEIGHTS, record_of};
pub use shard::Shard;
