//! The only `unsafe` code: thin wrappers for what the kernel offers and no safe crate covers.

pub mod alarm;
pub mod call;
pub mod descriptors;
pub mod fdinfo;
pub mod interrupt;
pub mod lease;
pub mod listener;
pub mod mapping;
pub mod namespace;
pub mod orphan;
pub mod pagemap;
pub mod private_mount;
pub mod ptrace;
pub mod segment;
pub mod siginfo;
pub mod spawn;
pub mod subreaper;
pub mod tree;
