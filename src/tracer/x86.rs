//! What the tracer knows of x86-64: the system-call convention and the debug registers.

use std::mem::offset_of;

use nix::{Result, sys::ptrace};

use super::Tid;

pub type Registers = libc::user_regs_struct;

pub(super) const SYSCALL_INSTRUCTION: [u8; 2] = [0x0f, 0x05];
/// The bytes below the stack pointer that a function may use without claiming them.
const RED_ZONE: u64 = 128;

/// The kernel's own results for a call that it will make again.
const RESTART_ALWAYS_OR_ON_REQUEST: [i64; 2] = [-513, -512];
const RESTART_UNLESS_HANDLED: i64 = -514;
const RESTART_BY_RESTART_SYSCALL: i64 = -516;

/// In the order of their numbers in instructions.
pub fn general(r: &Registers) -> [u64; 16] {
    [r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15]
}

pub trait SyscallRegisters {
    /// The call that the thread is in, or -1.
    fn syscall(&self) -> i64;
    fn arguments(&self) -> [u64; 6];
    fn set_arguments(&mut self, arguments: [u64; 6]);
    /// At a call's exit: its result, or minus its `errno`.
    fn result(&self) -> i64;
    fn set_result(&mut self, result: i64);
    /// At a trap: skips the call, which gives this result.
    fn answer(&mut self, result: i64);
    /// Whether the stop took the thread out of a wait, to which it will go back.
    fn is_waiting(&self) -> bool;
    /// Makes the thread go back to `call` from its beginning.
    fn repeat(&mut self, call: i64);
    /// Prepares a call from the `syscall` instruction at `instruction`.
    fn prepare_call(&mut self, instruction: u64, call: i64, arguments: [u64; 6]);
    /// An aligned address with `bytes` of unused stack above it.
    fn spare_stack(&self, bytes: usize) -> u64;
}

impl SyscallRegisters for Registers {
    fn syscall(&self) -> i64 {
        self.orig_rax as i64
    }

    fn arguments(&self) -> [u64; 6] {
        [self.rdi, self.rsi, self.rdx, self.r10, self.r8, self.r9]
    }

    fn set_arguments(&mut self, arguments: [u64; 6]) {
        [self.rdi, self.rsi, self.rdx, self.r10, self.r8, self.r9] = arguments;
    }

    fn result(&self) -> i64 {
        self.rax as i64
    }

    fn set_result(&mut self, result: i64) {
        self.rax = result as u64;
    }

    fn answer(&mut self, result: i64) {
        self.orig_rax = u64::MAX;
        self.rax = result as u64;
    }

    fn is_waiting(&self) -> bool {
        let result = self.result();
        self.syscall() >= 0
            && (RESTART_ALWAYS_OR_ON_REQUEST.contains(&result)
                || [RESTART_UNLESS_HANDLED, RESTART_BY_RESTART_SYSCALL].contains(&result))
    }

    fn repeat(&mut self, call: i64) {
        self.orig_rax = call as u64;
        if !RESTART_ALWAYS_OR_ON_REQUEST.contains(&self.result()) {
            self.rax = RESTART_UNLESS_HANDLED as u64;
        }
    }

    fn prepare_call(&mut self, instruction: u64, call: i64, arguments: [u64; 6]) {
        // With no call in progress, the kernel does not rewind the instruction pointer to restart one.
        self.answer(call);
        self.rip = instruction;
        self.set_arguments(arguments);
    }

    fn spare_stack(&self, bytes: usize) -> u64 {
        self.rsp.wrapping_sub(RED_ZONE + bytes as u64) & !15
    }
}

/// An aligned span of 1, 2, 4 or 8 bytes. A thread gets `SIGTRAP` after each instruction that reads or writes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Watchpoint {
    pub address: u64,
    pub length: u64,
}

impl Watchpoint {
    pub const SLOTS: usize = 4;

    /// The smallest one that covers the bytes from `start` up to `end`.
    pub fn covering(start: u64, end: u64) -> Option<Self> {
        let around = |length: u64| Self { address: start & !(length - 1), length };
        [1, 2, 4, 8].map(around).into_iter().find(|span| end <= span.address.saturating_add(span.length))
    }
}

const DEBUG_STATUS: usize = 6;
const DEBUG_CONTROL: usize = 7;

fn debug_register(index: usize) -> ptrace::AddressType {
    (offset_of!(libc::user, u_debugreg) + 8 * index) as ptrace::AddressType
}

impl Tid {
    /// Replaces the thread's watchpoints. New threads and processes do not inherit them.
    pub fn watch(self, slots: &[Option<Watchpoint>]) -> Result<()> {
        let mut control = 0;
        ptrace::write_user(self.pid(), debug_register(DEBUG_CONTROL), 0)?;
        for (index, watchpoint) in slots.iter().enumerate().take(Watchpoint::SLOTS) {
            let Some(Watchpoint { address, length }) = *watchpoint else { continue };
            let enabled = 1;
            let reads_and_writes = 0b11;
            let size = [0b00, 0b01, 0b11, 0b10][length.trailing_zeros() as usize];
            ptrace::write_user(self.pid(), debug_register(index), address as i64)?;
            control |= enabled << (2 * index) | (reads_and_writes | size << 2) << (16 + 4 * index);
        }
        ptrace::write_user(self.pid(), debug_register(DEBUG_CONTROL), control)
    }

    /// One bit for each slot that fired since the last call.
    pub fn take_watch_hits(self) -> Result<u8> {
        let status = ptrace::read_user(self.pid(), debug_register(DEBUG_STATUS))?;
        ptrace::write_user(self.pid(), debug_register(DEBUG_STATUS), 0)?;
        Ok(status as u8 & 0b1111)
    }
}
