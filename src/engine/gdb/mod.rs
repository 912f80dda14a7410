//! The gdb engine: it reaches whatever GDB can, such as other machines and other architectures.
//!
//! `process` takes one run from stop to stop, and `inspect` shows a stop to the selector. A `runner` makes one run after
//! another, for `golden`, `calibration`, `listing` and `trial`.

mod calibration;
mod code_fault;
mod delivery;
mod encoding;
mod engine;
mod entries;
mod files;
mod golden;
mod init;
mod inspect;
mod listing;
mod observed;
mod places;
mod process;
mod runner;
mod setup;
mod timing;
mod trace;
mod trial;
mod version;
mod worker;

pub use self::{engine::open, setup::find_gdb};
