//! A stopped thread's registers.

use std::{convert::Infallible, ops::Range};

use nix::{Result, errno::Errno, unistd::Pid};
use serde::{Deserialize, Serialize};

use crate::arch::{RegisterClass, SyscallRegisters, Watchpoint};

pub const GENERAL_REGISTERS: usize = 0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Never {}

/// Names a whole register. Records store it, so its serialised form never changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Register(Never);

impl Register {
    /// The `register` site's candidates on this machine, with their widths. A vector register comes once for each name.
    pub fn all() -> Vec<(Self, u64)> {
        vec![]
    }

    pub fn from_dwarf(_number: u16) -> Option<Self> {
        None
    }

    /// The narrowest name that covers its first `bits`.
    pub fn name(self, _bits: u64) -> String {
        match self.0 {}
    }

    pub fn class(self) -> RegisterClass {
        match self.0 {}
    }

    /// Whether the kernel keeps the state of a system call in it, while the thread is in one.
    pub fn holds_call_state(self) -> bool {
        match self.0 {}
    }
}

/// The general registers, the program counter, the flags and the thread pointer.
#[derive(Clone, Copy)]
pub struct Registers(Infallible);

impl Registers {
    /// As in [`RegisterUse`](crate::arch::RegisterUse). `None` if they differ in what has no part there, such as the next
    /// instruction or the stack pointer.
    pub fn differing_parts(&self, _other: &Self) -> Option<u128> {
        match self.0 {}
    }

    pub fn read(_thread: Pid) -> Result<Self> {
        Err(Errno::ENOSYS)
    }

    pub fn write(&self, _thread: Pid) -> Result<()> {
        match self.0 {}
    }

    pub fn pc(&self) -> u64 {
        match self.0 {}
    }

    pub fn set_pc(&mut self, _pc: u64) {
        match self.0 {}
    }

    pub fn sp(&self) -> u64 {
        match self.0 {}
    }

    pub fn set_sp(&mut self, _sp: u64) {
        match self.0 {}
    }

    /// In the order of their numbers in instructions.
    pub fn general(&self) -> [u64; GENERAL_REGISTERS] {
        match self.0 {}
    }

    /// `None` for one of the [`VectorRegisters`].
    pub fn get(&self, _register: Register) -> Option<u64> {
        match self.0 {}
    }

    /// `None` for one of the [`VectorRegisters`].
    pub fn get_mut(&mut self, _register: Register) -> Option<&mut u64> {
        match self.0 {}
    }

    /// As unwinding asks for it.
    pub fn by_dwarf_number(&self, _number: u16) -> Option<Vec<u8>> {
        match self.0 {}
    }

    /// Where the trap instruction stands that has just stopped the thread.
    pub fn trap_address(&self) -> u64 {
        match self.0 {}
    }

    pub fn is_64_bit(&self) -> bool {
        match self.0 {}
    }

    pub fn thread_pointer(&self) -> u64 {
        match self.0 {}
    }

    /// Where the executable's thread-local variables lie, if they take so many bytes.
    pub fn thread_locals(&self, _bytes: u64) -> Range<u64> {
        match self.0 {}
    }

    /// The same, together with the C library's record of the thread.
    pub fn thread_block(&self, _bytes: u64) -> Range<u64> {
        match self.0 {}
    }

    /// The value of `Key::End`.
    pub fn block_end(&self, _element_size: u32) -> u32 {
        match self.0 {}
    }
}

impl SyscallRegisters for Registers {
    fn syscall(&self) -> i64 {
        match self.0 {}
    }

    fn arguments(&self) -> [u64; 6] {
        match self.0 {}
    }

    fn set_arguments(&mut self, _arguments: [u64; 6]) {
        match self.0 {}
    }

    fn is_at_entry(&self) -> bool {
        match self.0 {}
    }

    fn result(&self) -> i64 {
        match self.0 {}
    }

    fn set_result(&mut self, _result: i64) {
        match self.0 {}
    }

    fn answer(&mut self, _result: i64) {
        match self.0 {}
    }

    fn is_waiting(&self) -> bool {
        match self.0 {}
    }

    fn repeat(&mut self, _call: i64) {
        match self.0 {}
    }

    fn prepare_call(&mut self, _instruction: u64, _call: i64, _arguments: [u64; 6]) {
        match self.0 {}
    }

    fn spare_stack(&self, _bytes: usize) -> u64 {
        match self.0 {}
    }
}

/// The floating-point and vector registers, with their control words.
pub struct VectorRegisters(Infallible);

impl VectorRegisters {
    /// See [`Registers::differing_parts`].
    pub fn differing_parts(&self, _other: &Self) -> Option<u128> {
        match self.0 {}
    }

    pub fn read(_thread: Pid) -> Result<Self> {
        Err(Errno::ENOSYS)
    }

    pub fn write(&self, _thread: Pid) -> Result<()> {
        match self.0 {}
    }

    /// At its full width, lowest byte first. `None` if this processor lacks it.
    pub fn get(&self, _register: Register) -> Option<Vec<u8>> {
        match self.0 {}
    }

    /// `bytes` is as long as [`Self::get`] gives it.
    pub fn set(&mut self, _register: Register, _bytes: &[u8]) {
        match self.0 {}
    }

    /// The value of `Key::Lane`.
    pub fn lane(&self, _index: usize) -> u32 {
        match self.0 {}
    }
}

/// Replaces the thread's watchpoints. New threads and processes do not inherit them.
pub fn set_watchpoints(_thread: Pid, _slots: &[Option<Watchpoint>]) -> Result<()> {
    Err(Errno::ENOSYS)
}

/// Makes one slot fire after each write to the byte at the address, or never. The other slots stay as they are.
pub fn watch_writes(_thread: Pid, _slot: usize, _address: Option<u64>) -> Result<()> {
    Err(Errno::ENOSYS)
}

/// One bit for each slot that has fired.
pub fn watchpoint_hits(_thread: Pid) -> Result<u8> {
    Err(Errno::ENOSYS)
}

/// One bit for each slot that fired since the last call.
pub fn take_watchpoint_hits(_thread: Pid) -> Result<u8> {
    Err(Errno::ENOSYS)
}

/// In a thread that has no watchpoints: makes it stop as for one before each execution of this address. It then goes on
/// with that instruction. `None` ends that, and leaves no trace in its registers.
pub fn watch_execution(_thread: Pid, _address: Option<u64>) -> Result<()> {
    Err(Errno::ENOSYS)
}

/// After a step: the registers without the flag that made it one, if the kernel has left that set.
pub fn without_step_flag(
    _before: &Registers,
    _after: &Registers,
    _begins_with: impl Fn(&[u8]) -> bool,
) -> Option<Registers> {
    None
}

/// After a step: the byte and the bit in which its instruction has stored the flag that made it a step, if it has.
pub fn stored_step_flag(_before: &Registers, _begins_with: impl Fn(&[u8]) -> bool) -> Option<(u64, u8)> {
    None
}
