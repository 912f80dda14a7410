//! A family of processes under ptrace. It knows nothing of faults.
//!
//! A tracer belongs to the thread that made it. A tracee can die at any moment, so every request can fail with
//! `ESRCH`; [`unless_gone`] turns that into `None`, and the death arrives as an event.

mod call_stop;
mod event;
mod filter;
pub mod host;
mod memory;
mod program;
mod remote;
mod rewrite;
mod signals;
mod start;
mod status;
mod step;
mod tid;
mod tree;

pub use self::{
    call_stop::CallStop,
    event::{Event, Spawn},
    filter::{EXEMPT, Filter, MemoryTrap, Test, Trap},
    memory::Memory,
    program::Program,
    remote::{Remote, syscall_instruction, vdso},
    rewrite::{Rewrite, repeat_rewritten},
    signals::{SignalSets, signal_bit},
    tid::{Tid, signal_name, unless_gone},
    tree::Tracer,
};
pub use crate::{
    arch::{Registers, SyscallRegisters, Watchpoint},
    sys::ptrace::Control,
};
