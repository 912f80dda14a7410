//! The DWARF of a file: its units, functions, variables and types. None of it needs a process.

pub mod breakpoints;
pub mod containers;
pub mod cursor;
pub mod debug_info;
pub mod die;
pub mod entries;
pub mod fields;
pub mod function;
pub mod function_code;
pub mod levels;
pub mod lines;
pub mod location;
pub mod members;
pub mod names;
pub mod outline;
pub mod regions;
pub mod sources;
pub mod types;
pub mod unit;
pub mod variables;
