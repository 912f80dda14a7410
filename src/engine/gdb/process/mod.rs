//! One run of the program under GDB.

mod breakpoints;
mod calls;
pub mod code;
pub mod debugger;
pub mod emulator;
pub mod endings;
pub mod frames;
mod goals;
mod inferiors;
pub mod local;
mod meter;
pub mod modules;
pub mod outside;
pub mod run;
pub mod running;
mod signals;
pub mod steps;
mod stops;
mod sweep_hits;
pub mod thread;
mod transfers;
mod walk;
