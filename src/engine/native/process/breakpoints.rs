//! The breakpoints of `injectAt`, and those of a debugger.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use nix::unistd::Pid;

use super::tasks::Tasks;
use crate::{
    arch::{SYSCALL, TRAP},
    dwarf::Loaded,
    tracer::{Memory, Tid},
};

/// The bytes that a trap instruction took the place of.
pub type Replaced = [u8; TRAP.len()];

pub struct Breakpoints {
    /// `injectAt`, while its breakpoints are set.
    place: Option<String>,
    /// For each process, the bytes that they replaced.
    patches: BTreeMap<Pid, BTreeMap<u64, Replaced>>,
    hits: u64,
    /// The thread that is stopped at the last hit.
    last_thread: Option<Tid>,
}

impl Breakpoints {
    pub(super) fn new(place: Option<String>) -> Self {
        Self { place, patches: BTreeMap::new(), hits: 0, last_thread: None }
    }

    pub(super) fn for_fork(&self, parent: Pid, child: Pid) -> Self {
        let patches = BTreeMap::from_iter(self.patches.get(&parent).map(|patches| (child, patches.clone())));
        Self { place: self.place.clone(), patches, hits: self.hits, last_thread: None }
    }

    /// How often the run has reached `injectAt`.
    pub fn hits(&self) -> u64 {
        self.hits
    }

    pub(super) fn count_hit(&mut self, tid: Tid) {
        self.hits += 1;
        self.last_thread = Some(tid);
    }

    /// The thread that is stopped at the last hit.
    pub fn last_thread(&self) -> Option<Tid> {
        self.last_thread
    }

    pub(super) fn take_last_thread(&mut self) -> Option<Tid> {
        self.last_thread.take()
    }

    pub(super) fn are_wanted(&self) -> bool {
        self.place.is_some()
    }

    pub(super) fn inherit(&mut self, parent: Pid, child: Pid) {
        self.patches.extend(self.patches.get(&parent).cloned().map(|patches| (child, patches)));
    }

    pub(super) fn forget(&mut self, process: Pid) {
        self.patches.remove(&process);
    }

    pub(super) fn set_in(&mut self, process: Pid, tid: Tid, loaded: &Loaded) -> Result<()> {
        let Some(place) = &self.place else { return Ok(()) };
        let patches = self.patches.entry(process).or_default();
        // Searching a system library's symbols is slow, and a program's own names come first.
        if loaded.is_system_library && !patches.is_empty() {
            return Ok(());
        }
        let memory = Memory::open(tid)?;
        for address in loaded.breakpoints(place) {
            // A step over it would take the call past the private files, and might never come back.
            ensure!(
                !tid.has_code_at(address, SYSCALL),
                "injectAt = {place} begins with the instruction of a system call; choose the line before or after it"
            );
            if let Ok(original) = Replaced::try_from(memory.read_some(address, TRAP.len()))
                && original != TRAP
            {
                patches.insert(address, original);
                memory.write(address, TRAP)?;
            }
        }
        Ok(())
    }

    /// The run must be halted. The addresses stay known, since another thread's trap may still be on its way.
    pub(super) fn remove(&mut self, tasks: &Tasks) -> Result<()> {
        if self.place.take().is_some() {
            for (tid, thread) in tasks.living() {
                let memory = Memory::open(tid)?;
                for (address, original) in self.patches.get(&thread.process).into_iter().flatten() {
                    // Its library may have been closed.
                    let _ = memory.write(*address, original);
                }
            }
        }
        Ok(())
    }

    /// Makes a debugger's trap at this address a breakpoint. It stays so after the debugger has put the original bytes
    /// back, since another thread's trap may still be on its way.
    pub fn expect(&mut self, process: Pid, address: u64, original: Replaced) {
        self.patches.entry(process).or_default().insert(address, original);
    }

    /// Removes the one that a thread is stopped at from its process.
    pub fn lift(&self, process: Pid, tid: Tid) -> Result<()> {
        let address = tid.registers()?.pc();
        Ok(Memory::open(tid)?.write(address, self.patch_at(process, address).as_slice().as_flattened())?)
    }

    fn patch_at(&self, process: Pid, address: u64) -> Option<Replaced> {
        self.patches.get(&process)?.get(&address).copied()
    }

    /// After a trap instruction: whether it was ours.
    pub(super) fn rewind(&self, process: Pid, tid: Tid) -> Result<bool> {
        let mut registers = tid.registers()?;
        registers.set_pc(registers.trap_address());
        let is_ours = self.patch_at(process, registers.pc()).is_some();
        if is_ours {
            tid.set_registers(registers)?;
        }
        Ok(is_ours)
    }

    /// Gives the signal that came in the instruction's place, if any.
    pub(super) fn step_over(&self, process: Pid, tid: Tid) -> Result<Option<i32>> {
        let address = tid.registers()?.pc();
        let Some(original) = self.patch_at(process, address).filter(|_| self.are_wanted()) else { return tid.step() };
        let memory = Memory::open(tid)?;
        memory.write(address, &original)?;
        let signal = tid.step()?;
        memory.write(address, TRAP)?;
        Ok(signal)
    }
}
