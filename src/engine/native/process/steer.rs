//! Lets a replay or a debugger, which set traps of their own, steer a run.

use anyhow::Result;
use nix::unistd::Pid;

use super::{Execution, State};
use crate::tracer::{Control, Memory, Tid};

impl Execution {
    /// The signal that a stopped thread will receive when it goes on.
    pub fn pending_signal(&self, tid: Tid) -> Option<i32> {
        match self.threads.get(&tid)?.state {
            State::Held(signal) if signal != 0 => Some(signal),
            _ => None,
        }
    }

    /// Replaces the signal of a thread that is stopped for one.
    pub fn set_pending_signal(&mut self, tid: Tid, signal: Option<i32>) {
        self.threads.entry(tid).and_modify(|thread| {
            thread.state = signal.map_or(State::Parked, State::Held);
            thread.fatal_signal = signal;
        });
    }

    /// Makes a trap at this address a [`Stop::Breakpoint`](super::Stop::Breakpoint). It stays so after the caller has
    /// put the original byte back, since another thread's trap may still be on its way.
    pub fn expect_breakpoint(&mut self, process: Pid, address: u64, original: u8) {
        self.images.entry(process).or_default().patches.insert(address, original);
    }

    /// Removes the breakpoint that a thread is stopped at from its process.
    pub fn lift_breakpoint(&self, tid: Tid) -> Result<()> {
        let address = tid.registers()?.rip;
        Ok(Memory::open(tid)?.write(address, self.patch_at(tid, address).as_slice())?)
    }

    /// Whether [`Self::advance`] returns at every system call.
    pub fn stop_at_syscalls(&mut self, stop: bool) {
        self.watching = stop;
    }

    /// The call that a parked thread sleeps in.
    pub fn sleeps_in(&self, tid: Tid) -> Option<i64> {
        self.threads.get(&tid).filter(|thread| thread.waiting).map(|thread| thread.sleeps_in)
    }

    /// Takes a thread that is parked before a `syscall` instruction into the call, and parks it there.
    pub fn enter_syscall(&mut self, tid: Tid) -> Result<()> {
        tid.resume(Control::ToSyscall, 0)?;
        self.threads.entry(tid).and_modify(|thread| thread.state = State::Running);
        while self.threads.get(&tid).is_some_and(|thread| thread.state == State::Running) {
            self.wait()?;
        }
        self.halt().map(drop)
    }

    /// Has a parked thread make a system call.
    pub fn call(&mut self, tid: Tid, call: i64, arguments: &[u64]) -> Result<u64> {
        self.borrow(tid)?.call(call, arguments)
    }
}
