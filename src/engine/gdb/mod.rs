//! The gdb engine: it reaches whatever GDB can, such as other machines and other architectures.
//!
//! `process` takes one run from stop to stop, and `inspect` shows a stop to the selector. A `runner` makes one run after
//! another, for `golden`, `calibration` and `trial`.

mod calibration;
mod engine;
mod files;
mod golden;
mod init;
mod inspect;
mod observed;
mod process;
mod runner;
mod setup;
mod trial;
mod version;
mod worker;

pub use self::{engine::open, setup::find_gdb};
