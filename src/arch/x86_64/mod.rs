//! The backend for x86-64. `unported/` says what each public name must do.

mod access;
mod assembler;
mod check;
mod clocks;
mod debug_registers;
mod disassembly;
mod diversion;
mod exercises;
mod function;
mod general;
mod instruction;
mod instrumented;
mod operands;
mod register;
mod register_use;
mod release_check;
mod taint;
mod translation;
mod xsave;

use object::Architecture;

pub use self::{
    access::AccessDecoder,
    clocks::clock_stubs,
    debug_registers::{set_watchpoints, take_watchpoint_hits, watch_execution, watch_writes, watchpoint_hits},
    diversion::Diversion,
    exercises::exercises,
    function::{Function, counter_words},
    general::{
        GENERAL_REGISTERS, RED_ZONE, Registers, STACK_POINTER_KEY, page_size, stored_step_flag, syscall_entry,
        without_step_flag,
    },
    instruction::{Instruction, LONGEST_INSTRUCTION, SYSCALL, TRAP},
    instrumented::InstrumentedCopy,
    register::Register,
    taint::Taint,
    translation::Translator,
    xsave::VectorRegisters,
};

pub const NAME: &str = "x86-64";
pub const ELF_ARCHITECTURE: Option<Architecture> = Some(Architecture::X86_64);
pub const AUDIT_ARCH: u32 = 0xc000_003e;
pub const CLONE_CHILD_TID: usize = 3;
pub const TRAP_CODE: i32 = libc::SI_KERNEL;
