//! Has a stopped thread make system calls of our choice.

use std::cell::Cell;

use anyhow::{Context, Result, bail};
use libc::{SIGSTOP, SIGTRAP, sock_filter};
use nix::errno::Errno;
use procfs::process::Process;

use super::{
    filter::Filter,
    memory::Memory,
    signals::{self, SignalSets, signal_bit},
    status::Status,
    tid::Tid,
};
use crate::{
    arch::{self, Registers, SyscallRegisters},
    sys::ptrace::Control,
};

/// The address of the process's vDSO, and its bytes.
pub fn vdso(tid: Tid) -> Result<(u64, Vec<u8>)> {
    let (process, memory) = (Process::new(tid.0)?, Memory::open(tid)?);
    let mut base = *process.auxv()?.get(&libc::AT_SYSINFO_EHDR).context("the program has no vDSO")?;
    // A replay may have moved it, and its old place is then empty or holds a library's data.
    if memory.read_some(base, 4) != b"\x7fELF" {
        let moved = process.maps()?.into_iter().find(|map| map.pathname == procfs::process::MMapPath::Vdso);
        base = moved.context("the program has no vDSO")?.address.0;
    }
    Ok((base, memory.read_some(base, 16 << 10)))
}

/// The address of a system-call instruction in the process's vDSO.
pub fn syscall_instruction(tid: Tid) -> Result<u64> {
    let (base, image) = vdso(tid)?;
    Ok(base + memchr::memmem::find(&image, arch::SYSCALL).context("the vDSO makes no system call")? as u64)
}

/// At a `SIGSTOP`: whether one of the traced processes sent it. A stranger's may have been followed by its `SIGCONT`
/// while we were suspended too, and so must not be raised again.
pub(super) fn is_stopped_by_tracee(tid: Tid) -> nix::Result<bool> {
    Ok(tid.signal_sender()?.is_some_and(signals::is_tracee))
}

/// A thread on loan. It must be stopped at `Event::Paused` or `Event::Signal`, and is in such a stop, as it
/// was, when the loan is dropped. Its signals wait meanwhile, but a timer's `SIGSTOP` is lost.
pub struct Remote {
    tid: Tid,
    instruction: u64,
    pub memory: Memory,
    /// What the thread gets back.
    pub registers: Registers,
    pub signal_mask: u64,
    /// Arguments go below this address, and not below the thread's stack pointer. No thread of the process may run meanwhile.
    pub spare_stack_top: Option<u64>,
    /// The stack bytes that [`Self::place`] covered.
    covered: Vec<(u64, Vec<u8>)>,
    /// A step is three times as fast as the stops at a call's entry and exit and after it, but raises `SIGTRAP`.
    steps: bool,
    owes_stop_signal: Cell<bool>,
}

impl Remote {
    /// `instruction` is from [`syscall_instruction`].
    pub fn borrow(tid: Tid, instruction: u64) -> Result<Self> {
        let memory = Memory::open(tid)?;
        let registers = tid.registers()?;
        let signal_mask = tid.signal_mask()?;
        // A step's trap would reset an ignored SIGTRAP, and merge with a pending one.
        let SignalSets { pending, ignored, .. } = SignalSets::of(tid);
        let steps = (pending | ignored) & signal_bit(SIGTRAP) == 0;
        // It would also reset the handler of a blocked one.
        tid.set_signal_mask(if steps { !signal_bit(SIGTRAP) } else { !0 })?;
        Ok(Self {
            tid,
            instruction,
            memory,
            registers,
            signal_mask,
            spare_stack_top: None,
            covered: vec![],
            steps,
            owes_stop_signal: Cell::new(false),
        })
    }

    /// For calls after which the process ignores `SIGTRAP`.
    pub fn avoid_traps(&mut self) {
        self.steps = false;
    }

    /// Puts an argument into the thread's memory for as long as the loan lasts.
    pub fn place(&mut self, bytes: &[u8]) -> Result<u64> {
        let in_use: usize = self.covered.iter().map(|(_, old)| old.len().next_multiple_of(16)).sum();
        let mut registers = self.registers;
        self.spare_stack_top.into_iter().for_each(|top| registers.set_sp(top));
        let address = registers.spare_stack(in_use + bytes.len().next_multiple_of(16));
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
        let after = loop {
            self.tid.set_registers(registers)?;
            self.run_call(call)?;
            let after = self.tid.registers()?;
            // A timer's SIGSTOP may have broken it off.
            if !after.is_waiting() {
                break after;
            }
        };
        match after.result() {
            error @ -4095..0 => {
                Err(Errno::from_raw(-error as i32)).context(format!("system call {call} in the program"))
            }
            result => Ok(result as u64),
        }
    }

    fn run_call(&self, call: i64) -> Result<()> {
        let mut syscall_stops = 0;
        loop {
            let has_returned = syscall_stops == 2;
            if has_returned {
                // The kernel restarts the thread's own call only from such a stop.
                self.tid.interrupt()?;
            }
            self.tid.resume(if self.steps { Control::Step } else { Control::ToSyscall }, 0)?;
            match self.tid.next_stop()? {
                Status::Syscall => syscall_stops += 1,
                Status::Event(..) if has_returned => return Ok(()),
                Status::Signal(SIGTRAP) if self.steps => return Ok(()),
                Status::Signal(SIGSTOP) if is_stopped_by_tracee(self.tid)? => self.owe_stop_signal(),
                // It cannot be made to wait.
                Status::Signal(SIGSTOP) => {}
                Status::Signal(_) => bail!("a signal interrupted system call {call} in the program"),
                _ => {}
            }
        }
    }

    /// Adds a seccomp filter to every thread of the process. Its children inherit it.
    pub fn add_filter(&mut self, Filter(program): &Filter) -> Result<()> {
        let bytes = |it: &sock_filter| [&it.code.to_ne_bytes()[..], &[it.jt, it.jf], &it.k.to_ne_bytes()].concat();
        let code = self.place(&Vec::from_iter(program.iter().flat_map(bytes)))?;
        let header = self.place(&[&(program.len() as u16).to_ne_bytes()[..], &[0; 6], &code.to_ne_bytes()].concat())?;
        let flags = libc::SECCOMP_FILTER_FLAG_TSYNC | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        match self.call(libc::SYS_seccomp, &[libc::SECCOMP_SET_MODE_FILTER.into(), flags, header])? {
            0 => Ok(()),
            thread => bail!("thread {thread} of the program has a seccomp filter of its own"),
        }
    }

    /// The program's own `SIGSTOP` was dropped. The thread raises it again as the loan ends.
    pub(super) fn owe_stop_signal(&self) {
        self.owes_stop_signal.set(true);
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
        if self.owes_stop_signal.get() {
            // To the process: in the thread's own queue it would merge with a timer's.
            let _ = self.call(libc::SYS_kill, &[self.tid.0 as u64, SIGSTOP as u64]);
        }
        for (address, old) in &self.covered {
            let _ = self.memory.write(*address, old);
        }
        let _ = self.tid.set_registers(self.registers);
        let _ = self.tid.set_signal_mask(self.signal_mask);
    }
}
