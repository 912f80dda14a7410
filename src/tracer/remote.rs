//! Has a stopped thread make system calls of our choice.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use procfs::process::Process;

use super::{memory::Memory, tid::Tid};
use crate::{
    arch::{self, Registers, SyscallRegisters},
    sys::ptrace,
};

/// The address of the process's vDSO, and its bytes.
pub fn vdso(tid: Tid) -> Result<(u64, Vec<u8>)> {
    let base = *Process::new(tid.0)?.auxv()?.get(&libc::AT_SYSINFO_EHDR).context("the program has no vDSO")?;
    Ok((base, Memory::open(tid)?.read_some(base, 16 << 10)))
}

/// The address of a system-call instruction in the process's vDSO.
pub fn syscall_instruction(tid: Tid) -> Result<u64> {
    let (base, image) = vdso(tid)?;
    Ok(base + memchr::memmem::find(&image, arch::SYSCALL).context("the vDSO makes no system call")? as u64)
}

/// A thread on loan. It must be stopped at `Event::Paused` or `Event::Signal`, and is in such a stop, as it
/// was, when the loan is dropped. Its signals wait meanwhile.
pub struct Remote {
    tid: Tid,
    instruction: u64,
    pub memory: Memory,
    /// What the thread gets back.
    pub registers: Registers,
    pub signal_mask: u64,
    /// The stack bytes that [`Self::place`] covered.
    covered: Vec<(u64, Vec<u8>)>,
    lost_stop_signal: Cell<bool>,
}

impl Remote {
    /// `instruction` is from [`syscall_instruction`].
    pub fn borrow(tid: Tid, instruction: u64) -> Result<Self> {
        let memory = Memory::open(tid)?;
        let registers = tid.registers()?;
        let signal_mask = ptrace::signal_mask(tid.0)?;
        // The kernel resets the handler of a blocked SIGTRAP when a step raises it.
        ptrace::set_signal_mask(tid.0, !(1 << (libc::SIGTRAP - 1)))?;
        Ok(Self {
            tid,
            instruction,
            memory,
            registers,
            signal_mask,
            covered: vec![],
            lost_stop_signal: Cell::new(false),
        })
    }

    /// Puts an argument into the thread's memory for as long as the loan lasts.
    pub fn place(&mut self, bytes: &[u8]) -> Result<u64> {
        let in_use: usize = self.covered.iter().map(|(_, old)| old.len().next_multiple_of(16)).sum();
        let address = self.registers.spare_stack(in_use + bytes.len().next_multiple_of(16));
        let mut old = vec![0; bytes.len()];
        self.memory.read(address, &mut old)?;
        self.covered.push((address, old));
        self.memory.write(address, bytes)?;
        Ok(address)
    }

    pub fn place_words(&mut self, words: &[u64]) -> Result<u64> {
        self.place(&words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>())
    }

    pub fn call(&self, call: i64, arguments: &[u64]) -> Result<u64> {
        let mut registers = self.registers;
        let mut all = [0; 6];
        all[..arguments.len()].copy_from_slice(arguments);
        registers.prepare_call(self.instruction, call, all);
        self.tid.set_registers(registers)?;
        let signal = self.tid.step_dropping_stops(|| self.lost_stop_signal.set(true))?;
        ensure!(signal.is_none(), "a signal interrupted system call {call} in the program");
        match self.tid.registers()?.result() {
            error @ -4095..0 => {
                Err(Errno::from_raw(-error as i32)).context(format!("system call {call} in the program"))
            }
            result => Ok(result as u64),
        }
    }

    /// SIGSTOP cannot be made to wait. Whether one came during the loan, and was dropped.
    pub fn lost_stop_signal(&self) -> bool {
        self.lost_stop_signal.get()
    }

    /// Calls `clone`, and gives the new thread or process once it has paused.
    pub fn clone_task(&self, flags: i32, clear_tid: u64) -> Result<Tid> {
        let mut arguments = [flags as u64, 0, 0, 0, 0];
        arguments[arch::CLONE_CHILD_TID] = clear_tid;
        let child = Tid(self.call(libc::SYS_clone, &arguments)? as i32);
        child.next_stop().map(|_| child)
    }
}

impl Drop for Remote {
    /// These fail only if the thread has died.
    fn drop(&mut self) {
        for (address, old) in &self.covered {
            let _ = self.memory.write(*address, old);
        }
        let _ = self.tid.set_registers(self.registers);
        let _ = ptrace::set_signal_mask(self.tid.0, self.signal_mask);
    }
}
