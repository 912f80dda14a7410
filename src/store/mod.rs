//! Durable records, and the files in CAROL-FI's format that derive from them.

pub mod layout;
pub mod read;
pub mod record;
pub mod write;
