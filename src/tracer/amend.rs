//! Changes a system call's arguments without the program finding out.

use super::{Memory, Registers, SyscallRegisters, Tid};

/// What to put back when the call returns: compilers count on its argument registers, and we may have borrowed stack.
#[derive(Clone)]
pub struct Amendment {
    arguments: [u64; 6],
    stack: u64,
    covered: Vec<u8>,
    /// For a call that finishes a transfer: the bytes that its first part moved.
    pub moved_before: Option<i64>,
}

impl Amendment {
    /// Puts `bytes` on the thread's stack, and lets `change` rewrite the arguments, given their address.
    pub fn make(
        tid: Tid,
        mut registers: Registers,
        bytes: &[u8],
        change: impl FnOnce(&mut [u64; 6], u64),
    ) -> nix::Result<Self> {
        let memory = Memory::open(tid).map_err(|_| nix::Error::ESRCH)?;
        let (arguments, stack) = (registers.arguments(), registers.spare_stack(bytes.len()));
        let covered = memory.read_some(stack, bytes.len());
        if memory.write(stack, bytes).is_ok() {
            let mut changed = arguments;
            change(&mut changed, stack);
            registers.set_arguments(changed);
        } else {
            // A wild stack pointer must not let the call through as it is.
            registers.answer(-i64::from(libc::EFAULT));
        }
        tid.set_registers(registers).map(|()| Self { arguments, stack, covered, moved_before: None })
    }

    pub fn undo(self, tid: Tid) -> nix::Result<()> {
        let mut registers = tid.registers()?;
        registers.set_arguments(self.arguments);
        if let Some(moved) = self.moved_before {
            registers.set_result(moved + registers.result().max(0));
        }
        let _ = Memory::open(tid).and_then(|memory| memory.write(self.stack, &self.covered));
        tid.set_registers(registers)
    }
}
