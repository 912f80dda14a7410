//! Debug information of real programs.

mod against_gdb;
mod at_length;
mod builds;
mod sources;
mod stacks;
mod values;
