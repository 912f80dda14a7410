//! A program that GDB has stopped: its stacks, values and registers.

mod access;
mod children;
mod containers;
mod disassembly;
mod evaluator;
mod layout;
mod names;
mod registers;
mod saved;
mod shapes;
mod stacks;
mod view;

pub use self::{
    disassembly::mnemonics,
    evaluator::Value,
    names::names,
    view::{Cache, View},
};
