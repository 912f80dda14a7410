//! The insides of the `carolfi` command, exposed for its own tests, benchmarks and fuzz targets.
//! Nothing here is a stable interface. `docs/architecture.md` describes the layers.
//!
//! A module is public only if one of those uses it, so that the compiler can report dead code in the others.
#![doc(hidden)]
#![deny(
    clippy::print_stdout,
    clippy::print_stderr,
    clippy::dbg_macro,
    clippy::disallowed_methods,
    clippy::disallowed_types
)]

#[cfg(not(target_os = "linux"))]
compile_error!("carolfi runs only on Linux; on Windows, use it inside WSL 2");

pub mod arch;
mod campaign;
pub mod child;
#[allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "it alone prints")]
pub mod cli;
pub mod compare;
pub mod config;
mod disk;
pub mod doubt;
pub mod dwarf;
mod engine;
pub mod fault;
pub mod fscheck;
mod gdbserver;
mod iofault;
mod judge;
mod measurement;
pub mod mi;
mod notice;
pub mod outcome;
mod pack;
mod powercut;
mod replay;
pub mod report;
mod sampling;
pub mod seed;
pub mod site;
pub mod stats;
mod storage;
pub mod store;
#[allow(unsafe_code)]
pub mod sys;
mod syscalls;
mod text;
pub mod tracer;
pub mod trial;
mod workspace;
