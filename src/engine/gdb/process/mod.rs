//! One run of the program under GDB.

mod breakpoints;
mod calls;
pub mod debugger;
pub mod endings;
pub mod frames;
mod inferiors;
pub mod local;
mod meter;
pub mod modules;
pub mod outside;
pub mod run;
mod signals;
mod thread;
mod transfers;
