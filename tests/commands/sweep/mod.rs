//! `carolfi sweep`.

mod checkpoints;
mod gdb;
mod native;
mod results;
