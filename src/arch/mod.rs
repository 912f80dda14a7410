//! All that is particular to a processor architecture.

pub mod target;
