//! Changes a system call's arguments without the program finding out.

use nix::{
    errno::Errno,
    sys::ptrace::{self, Options},
};

use super::{event::Event, memory::Memory, status::Status, tid::Tid};
use crate::{
    arch::{self, Registers, SyscallRegisters},
    sys::ptrace::Control,
};

/// The result that makes the kernel start a call again, after whatever stop or signal is pending.
const RESTART: i64 = -513;

/// What to put back when the call returns: compilers count on its argument registers, and we may have borrowed stack.
#[derive(Clone)]
pub struct Rewrite {
    arguments: [u64; 6],
    stack: u64,
    covered: Vec<u8>,
}

impl Rewrite {
    /// Puts `bytes` on the thread's stack, and lets `change` rewrite the arguments, given their address.
    pub fn make(
        tid: Tid,
        mut registers: Registers,
        bytes: &[u8],
        change: impl FnOnce(&mut [u64; 6], u64),
    ) -> nix::Result<Self> {
        let memory = Memory::open(tid).map_err(|_| nix::Error::ESRCH)?;
        let arguments = registers.arguments();
        let stack = registers.spare_stack(bytes.len());
        let covered = memory.read_some(stack, bytes.len());
        if memory.write(stack, bytes).is_ok() {
            let mut changed = arguments;
            change(&mut changed, stack);
            registers.set_arguments(changed);
        } else {
            // A wild stack pointer must not let the call through as it is.
            registers.answer(-i64::from(libc::EFAULT));
        }
        tid.set_registers(registers).map(|()| Self { arguments, stack, covered })
    }

    pub fn undo(self, tid: Tid) -> nix::Result<()> {
        let mut registers = tid.registers()?;
        registers.set_arguments(self.arguments);
        let _ = Memory::open(tid).and_then(|memory| memory.write(self.stack, &self.covered));
        tid.set_registers(registers)
    }
}

/// Traces a thread that waits for a seccomp listener, for as long as it takes to make that call again, rewritten.
/// `reply` gives the listener's answer. The calling thread must have no other children, and should then end.
pub fn repeat_rewritten(
    tid: Tid,
    reply: impl FnOnce(i64),
    rewrite: impl FnOnce(Registers) -> nix::Result<Rewrite>,
) -> nix::Result<()> {
    if !arch::IS_PORTED {
        return Err(Errno::ENOSYS);
    }
    ptrace::seize(tid.pid(), Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_TRACEEXEC)?;
    tid.interrupt()?;
    reply(RESTART);
    // Stopped by job control, it will ask the listener again.
    if next_event()? != (tid, Event::Paused) {
        return tid.resume(Control::Detach, 0);
    }
    let rewrite = rewrite(tid.registers()?)?;
    let mut has_entered = false;
    loop {
        tid.resume(Control::ToSyscall, 0)?;
        let signal = match next_event()? {
            (_, Event::Syscall) if !std::mem::replace(&mut has_entered, true) => continue,
            (main_thread, Event::Exec { .. }) => return main_thread.resume(Control::Detach, 0),
            (_, Event::Signal(signal)) => signal,
            _ => 0,
        };
        return rewrite.undo(tid).and_then(|()| tid.resume(Control::Detach, signal));
    }
}

fn next_event() -> nix::Result<(Tid, Event)> {
    let (tid, status) = Status::next(-1)?;
    Ok((Tid(tid), Event::decode(Tid(tid), status)?))
}
