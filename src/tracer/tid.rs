//! A thread's id, and the requests to one traced thread.

use std::{fmt, ops::Range, path::PathBuf};

use anyhow::bail;
use nix::{
    Result,
    errno::Errno,
    sys::{ptrace, signal::Signal},
    unistd::Pid,
};

use super::status::Status;
use crate::{
    arch::{self, Registers, VectorRegisters, Watchpoint},
    sys::{self, ptrace::Control},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tid(pub i32);

impl From<Pid> for Tid {
    fn from(pid: Pid) -> Self {
        Self(pid.as_raw())
    }
}

impl fmt::Display for Tid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Tid {
    /// The same number, as `nix` wants it.
    pub fn pid(self) -> Pid {
        Pid::from_raw(self.0)
    }

    /// This thread's own entry below `/proc`, such as `maps` or `fd/3`.
    pub fn proc(self, entry: impl fmt::Display) -> PathBuf {
        format!("/proc/{self}/task/{self}/{entry}").into()
    }

    /// Delivers `signal`, unless it is 0.
    pub fn resume(self, how: Control, signal: i32) -> Result<()> {
        sys::ptrace::control(how, self.0, signal)
    }

    /// Asks for `Event::Paused`. Any other stop that comes first cancels the request.
    pub fn interrupt(self) -> Result<()> {
        sys::ptrace::control(Control::Interrupt, self.0, 0)
    }

    pub(super) fn next_stop(self) -> anyhow::Result<Status> {
        let (_, status) = Status::next(self.0)?;
        if status.is_death() || matches!(status, Status::Event(libc::PTRACE_EVENT_EXIT, _)) {
            bail!("the program was ended from outside");
        }
        Ok(status)
    }

    pub fn registers(self) -> Result<Registers> {
        Registers::read(self.pid())
    }

    pub fn set_registers(self, registers: Registers) -> Result<()> {
        registers.write(self.pid())
    }

    pub fn set_pc(self, pc: u64) -> Result<()> {
        let mut registers = self.registers()?;
        registers.set_pc(pc);
        self.set_registers(registers)
    }

    /// Whether the thread's memory has this code, of at most a word, at that address.
    pub fn has_code_at(self, address: u64, code: &[u8]) -> bool {
        // Aligned words never reach into a page that the code does not.
        let byte = |at: u64| Some(self.word_around(at).ok()?[at as usize & 7]);
        (0..).zip(code).all(|(offset, wanted)| byte(address.wrapping_add(offset)) == Some(*wanted))
    }

    /// The aligned word around the address. Unlike [`Memory`](super::Memory), it needs no descriptor.
    pub fn word_around(self, address: u64) -> Result<[u8; 8]> {
        ptrace::read(self.pid(), (address & !7) as _).map(i64::to_ne_bytes)
    }

    pub fn set_word_around(self, address: u64, word: [u8; 8]) -> Result<()> {
        ptrace::write(self.pid(), (address & !7) as _, i64::from_ne_bytes(word))
    }

    /// Within a call such as `ppoll`, the mask that the thread goes back to.
    pub fn signal_mask(self) -> Result<u64> {
        sys::ptrace::signal_mask(self.0)
    }

    pub fn set_signal_mask(self, mask: u64) -> Result<()> {
        sys::ptrace::set_signal_mask(self.0, mask)
    }

    /// Whether the signal is pending for this very thread.
    pub fn has_queued(self, signal: i32) -> Result<bool> {
        sys::siginfo::is_queued(self.0, signal)
    }

    /// The whole words of its area for restartable sequences, which the kernel writes whenever it moves the thread.
    pub fn rseq_area(self) -> Option<Range<u64>> {
        sys::ptrace::rseq(self.0).map(|rseq| rseq.address..rseq.address + u64::from(rseq.size).next_multiple_of(8))
    }

    pub fn vector_registers(self) -> Result<VectorRegisters> {
        VectorRegisters::read(self.pid())
    }

    pub fn set_vector_registers(self, registers: &VectorRegisters) -> Result<()> {
        registers.write(self.pid())
    }

    /// Replaces the thread's watchpoints. New threads and processes do not inherit them.
    pub fn watch(self, slots: &[Option<Watchpoint>]) -> Result<()> {
        arch::set_watchpoints(self.pid(), slots)
    }

    /// Makes one slot fire after each write to the byte at the address, or never. The other slots stay as they are.
    pub fn watch_writes(self, slot: usize, address: Option<u64>) -> Result<()> {
        arch::watch_writes(self.pid(), slot, address)
    }

    /// For a thread without watchpoints. `None` ends it.
    pub fn watch_execution(self, address: Option<u64>) -> Result<()> {
        arch::watch_execution(self.pid(), address)
    }

    /// What [`Self::take_watch_hits`] would give.
    pub fn watch_hits(self) -> Result<u8> {
        arch::watchpoint_hits(self.pid())
    }

    /// One bit for each slot that fired since the last call.
    pub fn take_watch_hits(self) -> Result<u8> {
        arch::take_watchpoint_hits(self.pid())
    }

    /// At `Event::Signal`: the `si_code` that says where the signal came from.
    pub fn signal_code(self) -> Result<i32> {
        ptrace::getsiginfo(self.pid()).map(|info| info.si_code)
    }

    /// At `Event::Signal`: the process that sent it, if one did.
    pub fn signal_sender(self) -> Result<Option<Self>> {
        let info = ptrace::getsiginfo(self.pid())?;
        Ok(sys::siginfo::sender(&info).map(Self))
    }
}

/// `None` if the request failed because the tracee has died.
pub fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Errno::ESRCH) => Ok(None),
        result => result.map(Some),
    }
}

pub fn signal_name(signal: i32) -> String {
    Signal::try_from(signal).map_or_else(|_| format!("SIG{signal}"), |signal| signal.to_string())
}
