//! A campaign's header and records in memory. [`format`](super::format) has them as they are stored.

mod header;
mod run;
mod shard;

pub use header::{Baseline, FORMAT, GoldFile, Header, Host, Section, Start};
pub use run::{Record, record_of};
pub use shard::Shard;
