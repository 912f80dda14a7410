//! Which side of which kind of system call a thread is stopped at.

use nix::{Result, errno::Errno, sys::ptrace};

use super::{memory::Memory, tid::Tid};
use crate::arch::{self, SyscallRegisters};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallStop {
    Entry,
    Exit,
    /// Of a call by another convention, such as a 32-bit program's.
    Foreign,
}

impl CallStop {
    /// At `Event::Syscall`.
    pub fn of(tid: Tid) -> Result<Self> {
        match ptrace::syscall_info(tid.pid()) {
            Ok(call) if call.arch != arch::AUDIT_ARCH => Ok(Self::Foreign),
            Ok(call) => Ok(if call.op == libc::PTRACE_SYSCALL_INFO_ENTRY { Self::Entry } else { Self::Exit }),
            Err(Errno::ESRCH) => Err(Errno::ESRCH),
            Err(_) => Self::from_registers(tid),
        }
    }

    /// Before Linux 5.3. The exit of a call that fails with `ENOSYS`, and so has done nothing, passes for an entry.
    fn from_registers(tid: Tid) -> Result<Self> {
        let registers = tid.registers()?;
        if !registers.is_64_bit() {
            return Ok(Self::Foreign);
        }
        if !registers.is_at_entry() || registers.syscall() < 0 {
            return Ok(Self::Exit);
        }
        let length = arch::SYSCALL.len();
        let memory = Memory::open(tid).map_err(|_| tid.registers().err().unwrap_or(Errno::EACCES))?;
        match memory.read_some(registers.pc().wrapping_sub(length as u64), length) {
            instruction if instruction == arch::SYSCALL => Ok(Self::Entry),
            _ => tid.registers().map(|_| Self::Foreign),
        }
    }
}
