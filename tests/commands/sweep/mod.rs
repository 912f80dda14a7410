//! `carolfi sweep`.

mod gdb;
mod native;
mod results;
