//! Single steps, and undoing what the kernel does to a thread's mask for a trap of ours.
//!
//! A trap is a signal that the kernel forces on a thread. If that blocks or ignores `SIGTRAP`, the kernel first unblocks
//! it and resets its process's handler. Restoring the handler is left to the caller, who must know what it was.

use anyhow::Result;
use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP};

use super::{
    memory::Memory,
    remote::{Remote, is_stopped_by_tracee, syscall_instruction},
    signals::signal_bit,
    status::Status,
    tid::Tid,
};
use crate::{
    arch::{self, SyscallRegisters},
    sys::ptrace::Control,
};

/// An instruction can raise these, and blocking one would reset its handler.
const FORCED: u64 = signal_bit(SIGSEGV)
    | signal_bit(SIGBUS)
    | signal_bit(SIGILL)
    | signal_bit(SIGFPE)
    | signal_bit(SIGSYS)
    | signal_bit(SIGTRAP);

impl Tid {
    /// Runs one instruction, which must not wait for another thread. Gives the signal that it raised, if any. Other
    /// signals wait until it has run.
    pub fn step(self) -> Result<Option<i32>> {
        let before = self.registers()?;
        let mask = self.signal_mask()?;
        // A system call may read or change the mask.
        let keeps_mask = before.is_waiting() || self.has_code_at(before.pc(), arch::SYSCALL);
        if !keeps_mask {
            self.set_signal_mask(mask | !FORCED)?;
        }
        let mut owes_stop = false;
        let signal = loop {
            self.resume(Control::Step, 0)?;
            match self.next_stop()? {
                Status::Signal(SIGSTOP) => owes_stop |= is_stopped_by_tracee(self)?,
                Status::Signal(signal) => break signal,
                _ => {}
            }
        };
        let code = self.signal_code()?;
        let was_blocked = mask & signal_bit(SIGTRAP) != 0;
        let is_step = signal == SIGTRAP && (code > 0 || was_blocked) && !self.has_run_trap(&before, code)?;
        // A signal that the instruction raised stays unblocked, since it must now kill.
        let forced = if signal != SIGTRAP || !is_step { signal_bit(signal) } else { 0 };
        if !keeps_mask {
            self.set_signal_mask(mask & !forced)?;
        }
        let begins_with = |code: &[u8]| self.has_code_at(before.pc(), code);
        if let Some(cleared) = arch::without_step_flag(&before, &self.registers()?, begins_with) {
            self.set_registers(cleared)?;
        }
        if !is_step {
            return Ok(Some(signal));
        }
        if let Some((address, bit)) = arch::stored_step_flag(&before, begins_with) {
            let memory = Memory::open(self)?;
            let mut byte = [0];
            memory.read(address, &mut byte)?;
            memory.write(address, &[byte[0] & !bit])?;
        }
        if was_blocked {
            self.block_trap_again()?;
        }
        if owes_stop {
            Remote::borrow(self, syscall_instruction(self)?)?.owe_stop_signal();
        }
        Ok(None)
    }

    /// Whether the instruction was a trap of the program's own.
    fn has_run_trap(self, before: &arch::Registers, code: i32) -> Result<bool> {
        Ok(code == arch::TRAP_CODE && self.registers()?.trap_address() == before.pc())
    }

    /// At the `SIGTRAP` of a trap of ours, in a thread that had it blocked. The thread must go on without a signal.
    pub fn block_trap_again(self) -> Result<()> {
        self.set_signal_mask(self.signal_mask()? | signal_bit(SIGTRAP))?;
        // One that was pending has come in the place of ours. Passed on while blocked, it is queued again.
        if self.signal_code()? <= 0 {
            self.interrupt()?;
            self.resume(Control::Continue, SIGTRAP)?;
            self.next_stop()?;
        }
        Ok(())
    }
}
