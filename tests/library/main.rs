//! The parts that are tested through the library, apart from any command.

mod chance;
mod config;
mod config_lists;
mod dwarf;
mod layers;
mod mi;
mod outputs;
mod selector;
#[path = "../support/mod.rs"]
mod support;
