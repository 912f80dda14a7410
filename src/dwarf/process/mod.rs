//! The stacks and values of a stopped process.

pub mod code;
pub mod contexts;
pub mod elements;
pub mod evaluate;
pub mod frame;
mod goroutines;
pub mod image;
pub mod mappings;
pub mod place;
pub mod space;
pub mod unwind;
pub mod value;
