//! Shows stopped tracees to the selector, through their debug information and ptrace.

mod check;
mod code;
mod element;
mod extents;
mod fault_frames;
mod found;
mod frames;
mod heap;
mod inspector;
mod lifetimes;
mod masks;
mod pages;
mod pointees;
mod process;
mod regions;
pub(super) mod resident;
mod roots;
mod routes;
mod stacks;
mod state;
mod target;
mod thread;
mod value;

pub use self::{
    check::check,
    fault_frames::{FaultFrame, fault_frames},
    frames::{backtrace, return_addresses},
    inspector::Inspector,
    lifetimes::{Holder, Layout, Local, OnStacks},
    target::{Home, Piece, Target},
    thread::Thread,
};
