//! Writes a campaign's results.
//!
//! A run's folder comes first, then its record, then its summary entry. The record decides: whatever a kill leaves
//! of the other two, a resumed campaign brings back in step with it.

mod claim;
mod files;
mod folder;
mod misses;
mod repair;
mod summary;
mod writer;

pub use claim::Claim;
pub use files::{lock_within, open_to_append};
pub use misses::Misses;
pub use writer::Writer;

pub use super::record::record_of;
