//! One run of the program under GDB.

mod breakpoints;
pub mod debugger;
pub mod endings;
pub mod frames;
mod inferiors;
pub mod local;
mod meter;
pub mod modules;
pub mod run;
