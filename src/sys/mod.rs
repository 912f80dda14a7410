//! The only `unsafe` code: thin wrappers for what the kernel offers and no safe crate covers.

#[cfg(target_arch = "x86_64")]
pub mod alarm;
pub mod call;
pub mod interrupt;
pub mod keeper;
pub mod listener;
pub mod mapping;
pub mod orphan;
#[cfg(target_arch = "x86_64")]
pub mod pagemap;
#[cfg(target_arch = "x86_64")]
pub mod ptrace;
#[cfg(target_arch = "x86_64")]
pub mod spawn;
pub mod tree;
