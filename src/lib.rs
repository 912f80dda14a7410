//! The insides of the `carolfi` command, exposed for its own tests, benchmarks and fuzz targets.
//! Nothing here is a stable interface. `docs/architecture.md` describes the layers.
#![doc(hidden)]

#[cfg(not(target_os = "linux"))]
compile_error!("carolfi runs only on Linux; on Windows, use it inside WSL 2");

pub mod campaign;
pub mod child;
pub mod cli;
pub mod compare;
pub mod config;
pub mod dwarf;
pub mod engine;
pub mod fault;
pub mod fscheck;
pub mod judge;
pub mod mi;
pub mod outcome;
#[cfg(target_arch = "x86_64")]
pub mod powercut;
pub mod report;
pub mod seed;
pub mod site;
pub mod stats;
pub mod store;
#[allow(unsafe_code)]
pub mod sys;
pub mod terminal;
#[cfg(target_arch = "x86_64")]
pub mod tracer;
#[cfg(target_arch = "x86_64")]
pub mod workspace;
