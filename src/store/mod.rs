//! Durable records, and the files in CAROL-FI's format that derive from them.

pub mod format;
mod iterations;
pub mod layout;
pub mod read;
pub mod readers;
pub mod record;
pub mod write;
