//! The backend of a machine that has no port, and the statement of what a port must write.
//!
//! No thread's state can be read here and no code decoded, so no value of these types ever exists. Commands refuse
//! long before they get this far, through `ensure_ported`.

mod code;
mod diversion;
mod search;
mod state;
mod translation;

use object::Architecture;

use super::Exercises;

pub use self::{
    code::{AccessDecoder, Instruction, LONGEST_INSTRUCTION, Taint},
    diversion::Diversion,
    search::{Function, InstrumentedCopy, STACK_POINTER_KEY, counter_words, syscall_entry},
    state::{
        GENERAL_REGISTERS, Register, Registers, VectorRegisters, set_watchpoints, stored_step_flag,
        take_watchpoint_hits, watch_execution, watch_writes, watchpoint_hits, without_step_flag,
    },
    translation::Translator,
};

/// As messages name the architecture.
pub const NAME: &str = std::env::consts::ARCH;
/// That of the programs that can be traced.
pub const ELF_ARCHITECTURE: Option<Architecture> = None;

/// The kernel's number for our own calling convention. The gdb engine's private files need it even here.
#[cfg(target_arch = "aarch64")]
pub const AUDIT_ARCH: u32 = 0xc000_00b7;
#[cfg(target_arch = "riscv64")]
pub const AUDIT_ARCH: u32 = 0xc000_00f3;
#[cfg(all(target_arch = "powerpc64", target_endian = "little"))]
pub const AUDIT_ARCH: u32 = 0xc000_0015;

/// Which argument of `clone` points at the child's copy of its id.
pub const CLONE_CHILD_TID: usize = 4;
/// The bytes below the stack pointer that a function may use without claiming them.
pub const RED_ZONE: u64 = 0;
/// The instruction that makes a system call.
pub const SYSCALL: &[u8] = &[];
/// The instruction that raises `SIGTRAP`. It is no longer than any other.
pub const TRAP: &[u8] = &[];
/// The `si_code` of that signal.
pub const TRAP_CODE: i32 = libc::TRAP_BRKPT;

pub fn page_size() -> u64 {
    procfs::page_size()
}

pub fn exercises() -> Exercises {
    Exercises { load: &[], store: &[], store_vector: &[], vector: 0, nothing: &[], spin: &[] }
}

/// For each clock function of the vDSO, by its symbol: code that makes the system call instead.
pub fn clock_stubs() -> Vec<(&'static str, Vec<u8>)> {
    vec![]
}
