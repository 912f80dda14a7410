//! The only `unsafe` code: thin wrappers for what the kernel offers and no safe crate covers.

pub mod alarm;
pub mod interrupt;
pub mod keeper;
pub mod mapping;
pub mod namespaces;
pub mod orphan;
pub mod ptrace;
pub mod spawn;
