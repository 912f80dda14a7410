//! The general registers, and the conventions for system calls, stacks and threads.

use std::ops::Range;

use iced_x86::{Register as Iced, UsedMemory};
use nix::{Result, sys::ptrace, unistd::Pid};

use super::register::Register;
use crate::arch::{Entry, Key, SyscallRegisters};

pub const GENERAL_REGISTERS: usize = 16;
pub const RED_ZONE: u64 = 128;
pub const STACK_POINTER_KEY: Key = Key::Register(4);
const USER_CODE_64: u64 = 0x33;
/// The C library's record of a thread takes about this much.
const THREAD_RECORD: u64 = 2 << 10;

/// The kernel's own results for a call that it will make again.
const RESTART_ALWAYS_OR_ON_REQUEST: [i64; 2] = [-513, -512];
const RESTART_UNLESS_HANDLED: i64 = -514;
const RESTART_BY_RESTART_SYSCALL: i64 = -516;

pub fn page_size() -> u64 {
    4 << 10
}

pub(super) fn key_of(register: Iced) -> Key {
    Key::Register(register.number())
}

pub fn syscall_entry(call: i64) -> Option<Entry> {
    let changed = [Iced::RAX, Iced::RCX, Iced::R11].map(key_of).into();
    Some(Entry { changed, required: (key_of(Iced::RAX), call as u32) })
}

const TRAP_FLAG: u64 = 1 << 8;

/// From a step over `popf` on, Linux takes the flag that it sets for each step to be the program's own.
pub fn without_step_flag(
    before: &Registers,
    after: &Registers,
    begins_with: impl Fn(&[u8]) -> bool,
) -> Option<Registers> {
    let is_left = after.0.eflags & !before.0.eflags & TRAP_FLAG != 0;
    let cleared = Registers(libc::user_regs_struct { eflags: after.0.eflags & !TRAP_FLAG, ..after.0 });
    (is_left && !begins_with(&[0x9d]) && !begins_with(&[0x66, 0x9d])).then_some(cleared)
}

/// `pushf` stores the trap flag, and a `popf` of that word would raise `SIGTRAP`.
pub fn stored_step_flag(before: &Registers, begins_with: impl Fn(&[u8]) -> bool) -> Option<(u64, u8)> {
    const PUSHES: [(&[u8], u64); 2] = [(&[0x9c], 8), (&[0x66, 0x9c], 2)];
    let (_, bytes) = PUSHES.into_iter().find(|(code, _)| begins_with(code))?;
    (before.0.eflags & TRAP_FLAG == 0).then(|| (before.0.rsp.wrapping_sub(bytes - 1), (TRAP_FLAG >> 8) as u8))
}

#[derive(Clone, Copy)]
pub struct Registers(pub(super) libc::user_regs_struct);

impl Registers {
    /// `PTRACE_GETREGSET` would give another layout for a thread that runs 32-bit code.
    pub fn read(thread: Pid) -> Result<Self> {
        ptrace::getregs(thread).map(Self)
    }

    pub fn write(&self, thread: Pid) -> Result<()> {
        ptrace::setregs(thread, self.0)
    }

    pub fn pc(&self) -> u64 {
        self.0.rip
    }

    pub fn set_pc(&mut self, pc: u64) {
        self.0.rip = pc;
    }

    pub fn sp(&self) -> u64 {
        self.0.rsp
    }

    pub fn set_sp(&mut self, sp: u64) {
        self.0.rsp = sp;
    }

    pub fn general(&self) -> [u64; GENERAL_REGISTERS] {
        let r = &self.0;
        [r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15]
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        Self(self.0).get_mut(register).copied()
    }

    pub fn get_mut(&mut self, register: Register) -> Option<&mut u64> {
        let r = &mut self.0;
        let low = [&mut r.rax, &mut r.rcx, &mut r.rdx, &mut r.rbx, &mut r.rsp, &mut r.rbp, &mut r.rsi, &mut r.rdi];
        let high = [&mut r.r8, &mut r.r9, &mut r.r10, &mut r.r11, &mut r.r12, &mut r.r13, &mut r.r14, &mut r.r15];
        match register {
            Register::General(number) => low.into_iter().chain(high).nth(number.into()),
            Register::Rip => Some(&mut r.rip),
            Register::Flags => Some(&mut r.eflags),
            _ => None,
        }
    }

    pub fn by_dwarf_number(&self, number: u16) -> Option<Vec<u8>> {
        Some(self.get(Register::from_dwarf(number)?)?.to_le_bytes().to_vec())
    }

    /// `int3` has run by the time that it traps.
    pub fn trap_address(&self) -> u64 {
        self.0.rip.wrapping_sub(1)
    }

    pub fn is_64_bit(&self) -> bool {
        self.0.cs == USER_CODE_64
    }

    pub fn thread_pointer(&self) -> u64 {
        self.0.fs_base
    }

    /// They end at the thread pointer, and the C library's record starts there.
    pub fn thread_locals(&self, bytes: u64) -> Range<u64> {
        self.0.fs_base.saturating_sub(bytes)..self.0.fs_base
    }

    pub fn thread_block(&self, bytes: u64) -> Range<u64> {
        self.thread_locals(bytes).start..self.0.fs_base.saturating_add(THREAD_RECORD)
    }

    pub fn block_end(&self, element_size: u32) -> u32 {
        self.0.rdi.wrapping_add(self.0.rcx.wrapping_mul(element_size.into())) as u32
    }

    /// These must be the registers before the instruction.
    pub(super) fn address_of(&self, access: &UsedMemory) -> Option<u64> {
        access.try_virtual_address(0, |register, _, _| match register {
            Iced::FS => Some(self.0.fs_base),
            Iced::GS => Some(self.0.gs_base),
            _ if register.is_segment_register() => Some(0),
            _ if register.is_gpr64() => self.general().get(register.number()).copied(),
            _ => None,
        })
    }
}

impl SyscallRegisters for Registers {
    fn syscall(&self) -> i64 {
        self.0.orig_rax as i64
    }

    fn arguments(&self) -> [u64; 6] {
        [self.0.rdi, self.0.rsi, self.0.rdx, self.0.r10, self.0.r8, self.0.r9]
    }

    fn set_arguments(&mut self, arguments: [u64; 6]) {
        [self.0.rdi, self.0.rsi, self.0.rdx, self.0.r10, self.0.r8, self.0.r9] = arguments;
    }

    fn is_at_entry(&self) -> bool {
        self.result() == -i64::from(libc::ENOSYS)
    }

    fn result(&self) -> i64 {
        self.0.rax as i64
    }

    fn set_result(&mut self, result: i64) {
        self.0.rax = result as u64;
    }

    fn answer(&mut self, result: i64) {
        self.0.orig_rax = u64::MAX;
        self.0.rax = result as u64;
    }

    fn is_waiting(&self) -> bool {
        let result = self.result();
        self.syscall() >= 0
            && (RESTART_ALWAYS_OR_ON_REQUEST.contains(&result)
                || [RESTART_UNLESS_HANDLED, RESTART_BY_RESTART_SYSCALL].contains(&result))
    }

    fn repeat(&mut self, call: i64) {
        self.0.orig_rax = call as u64;
        if !RESTART_ALWAYS_OR_ON_REQUEST.contains(&self.result()) {
            self.0.rax = RESTART_UNLESS_HANDLED as u64;
        }
    }

    fn prepare_call(&mut self, instruction: u64, call: i64, arguments: [u64; 6]) {
        // With no call in progress, the kernel does not rewind the instruction pointer to restart one.
        self.answer(call);
        self.0.rip = instruction;
        self.set_arguments(arguments);
    }

    fn spare_stack(&self, bytes: usize) -> u64 {
        self.0.rsp.wrapping_sub(RED_ZONE + bytes as u64) & !15
    }
}
