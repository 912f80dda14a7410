//! All that is particular to a processor architecture.
//!
//! `target/` describes the files that are debugged, whatever machine reads them. Everything else describes the
//! processes that this machine can trace, and comes from one backend folder, called `host` here.
//!
//! A port is one new folder that defines the names in the list below. `unported/` states what each of them must do,
//! so start from a copy of it. The files beside this one hold the plain types that all backends speak in.

mod calls;
mod decoded;
mod exercises;
mod keys;
mod memory;
mod releases;
pub mod target;
mod translated;
#[cfg(not(target_arch = "x86_64"))]
mod unported;
mod watchpoint;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::env::consts::ARCH;

use anyhow::{Result, ensure};

#[cfg(not(target_arch = "x86_64"))]
use self::unported as host;
#[cfg(target_arch = "x86_64")]
use self::x86_64 as host;
pub use self::{
    calls::SyscallRegisters,
    decoded::{Access, Effect, Flow, Operand, RegisterClass},
    exercises::Exercises,
    keys::{Entry, FramePosition, Key, Keys},
    memory::ProcessMemory,
    releases::{ReleaseCheck, Released},
    translated::{Block, CodeRegion, CodeSource, Copies, Recording, RegisterUse, SHADOW_BYTES, TranslationStop},
    watchpoint::Watchpoint,
};
#[rustfmt::skip]
pub use self::host::{
    // The machine and its conventions.
    AUDIT_ARCH, CLONE_CHILD_TID, ELF_ARCHITECTURE, NAME, RED_ZONE, SYSCALL, TRAP, TRAP_CODE, clock_stubs, page_size,
    // Trying the host.
    exercises,
    // A thread's state.
    GENERAL_REGISTERS, Register, Registers, VectorRegisters, set_watchpoints, stored_step_flag, without_step_flag, take_watchpoint_hits,
    watch_execution, watch_writes, watchpoint_hits,
    // What instructions do.
    AccessDecoder, Instruction, LONGEST_INSTRUCTION, Taint,
    // Finding one pass through an instruction again.
    Function, InstrumentedCopy, STACK_POINTER_KEY, counter_words, syscall_entry,
    // Noticing that a buffer is freed.
    Diversion,
    // Tracing what a run reads.
    Translator,
};

/// The architectures that have a backend, as messages name them.
pub const PORTS: &str = "x86-64";

/// Whether processes can be traced on this machine. If not, only the gdb engine runs.
pub const IS_PORTED: bool = ELF_ARCHITECTURE.is_some();

/// `what` is the subject of the error's sentence, such as "the ptrace engine".
pub fn ensure_ported(what: &str) -> Result<()> {
    ensure!(IS_PORTED, "{what} needs {PORTS} Linux, and this machine is {ARCH}");
    Ok(())
}
