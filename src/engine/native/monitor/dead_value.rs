//! Corrupted memory that is overwritten before anything reads it, or that nothing reads until its process ends.
//!
//! Only that process is watched. Any other needs a system call to get at its private memory.

use std::ops::Range;

use anyhow::Result;
use nix::unistd::Pid;
use procfs::process::MMPermissions;

use super::interface::{Monitor, Proof, Report, Subject, Watched};
use crate::{
    engine::native::{
        process::{Run, Stop, holds_robust_mutex, kernel_state},
        proof::{self, Accesses},
    },
    outcome::Shortcut,
    sys::ptrace,
    syscalls::{Call, may_expose_memory},
    tracer::{Memory, Registers, SyscallRegisters, Tid, Watchpoint},
};

/// Seconds that a stop costs, and what all may cost: a fixed allowance and a share of the time watched.
const STOP_COST: f64 = 15e-6;
const FREE_STOPS: f64 = 4e-3;
const AFFORDABLE_SHARE: f64 = 0.25;
const MOST_HITS: u32 = 200;
/// A watchpoint can slow string instructions down many times. It is given up at this many baseline lengths.
const TOO_SLOW: f64 = 1.5;
/// The argument of `process_vm_readv` and `process_vm_writev` that names the other process's bytes.
const REMOTE_VECTORS: usize = 3;

pub struct DeadValue {
    process: Pid,
    point: Watchpoint,
    /// The watched bytes at the last stop.
    current: Vec<u8>,
    /// One bit for each byte that no store has covered yet.
    unwritten: u8,
    memory: Memory,
    accesses: Accesses,
    hits: u32,
    stops: u32,
    began: f64,
    baseline_seconds: f64,
}

pub fn attach<'a>(subject: &Subject<'_, 'a>) -> Option<Box<dyn Monitor + 'a>> {
    let (tid, change) = subject.change?;
    subject.policy.allows_watch(subject.run, tid).then_some(())?;
    let point = proof::watchpoint(&change.target)?;
    Some(Box::new(DeadValue::new(subject.run, tid, point, subject.baseline.seconds)?))
}

impl Monitor for DeadValue {
    fn start(&mut self, _run: &Run) -> Report {
        self.current = self.read();
        Report::Undecided
    }

    fn watchpoint(&self) -> Option<(Pid, Watchpoint)> {
        Some((self.process, self.point))
    }

    fn run_is_undisturbed(&self) -> bool {
        true
    }

    fn on_stop(&mut self, run: &mut Watched, stop: &Stop) -> Result<Report> {
        let may_be_read = match stop {
            Stop::Watchpoint(tid) => run.take_hit(*tid)? && self.on_hit(run, *tid),
            Stop::Syscall(tid, registers) if run.tasks.process_of(*tid) == self.process => {
                self.on_syscall(run, *tid, registers)
            }
            Stop::Syscall(tid, registers) => self.on_others_syscall(run, *tid, registers),
            // An instruction that faults on the value has read it, and fires no watchpoint.
            Stop::FatalSignal(_) => true,
            Stop::Ended(_) => return Ok(Report::Proved(Proof::masked(Shortcut::NeverRead))),
            _ => false,
        };
        let has_ended = self.process != run.tasks.root().pid() && run.tasks.threads_of(self.process).next().is_none();
        Ok(if has_ended && !may_be_read {
            Report::Proved(Proof::masked(Shortcut::NeverRead))
        } else if self.unwritten == 0 && !may_have_raced(run, self.process)? {
            Report::Proved(Proof::masked(Shortcut::Overwritten))
        } else if self.unwritten == 0 || may_be_read || self.is_too_costly(run.clock.seconds) {
            Report::Abandoned
        } else {
            Report::Undecided
        })
    }
}

/// Another thread may have read the value just before the store, with its trap still on the way.
fn may_have_raced(run: &mut Watched, process: Pid) -> Result<bool> {
    if run.tasks.threads_of(process).count() <= 1 {
        return Ok(false);
    }
    if !run.halt()? {
        return Ok(true);
    }
    let threads: Vec<_> = run.tasks.threads_of(process).map(|(tid, _)| tid).collect();
    Ok(threads.into_iter().any(|tid| run.take_hit(tid).unwrap_or(true)))
}

impl DeadValue {
    /// `None` where a watchpoint would miss reads.
    pub fn new(run: &Run, tid: Tid, point: Watchpoint, baseline_seconds: f64) -> Option<Self> {
        let memory = Memory::open(tid).ok()?;
        let process = run.tasks.process_of(tid);
        kernel_state::ensure_no_reading_descriptor(run, process).ok()?;
        // Watchpoints see neither the kernel's reads of an rseq area, nor fetches, nor reads through another mapping.
        let areas = run.tasks.threads_of(process).filter_map(|(tid, _)| ptrace::rseq(tid.0));
        let mut unseen: Vec<_> = areas.map(|area| area.address..area.address + u64::from(area.size)).collect();
        let maps = kernel_state::mappings(run, process).ok()?;
        let others = maps.iter().filter(|map| map.perms.intersects(MMPermissions::EXECUTE | MMPermissions::SHARED));
        unseen.extend(others.map(|map| map.address.0..map.address.1));
        if unseen.iter().any(|span| span.contains(&point.address)) {
            return None;
        }
        Some(Self {
            process,
            point,
            current: vec![],
            unwritten: u8::MAX >> (8 - point.length),
            memory,
            accesses: Accesses::default(),
            hits: 0,
            stops: 0,
            began: run.clock.seconds,
            baseline_seconds,
        })
    }

    fn is_too_costly(&self, seconds: f64) -> bool {
        let affordable = FREE_STOPS + AFFORDABLE_SHARE * (seconds - self.began);
        let is_too_slow = seconds > TOO_SLOW * self.baseline_seconds + FREE_STOPS;
        is_too_slow || self.hits >= MOST_HITS || f64::from(self.stops) * STOP_COST > affordable
    }

    fn read(&self) -> Vec<u8> {
        self.memory.read_some(self.point.address, self.point.length as usize)
    }

    /// Whether the access may have seen the fault. A read of bytes that were stored since does not.
    fn on_hit(&mut self, run: &Run, tid: Tid) -> bool {
        let has_changed = self.look_again();
        self.hits += 1;
        // Most faults are simply read, which needs no decoding.
        let is_plain_read = self.hits == 1 && !has_changed;
        let access = if is_plain_read { None } else { self.accesses.last(run, tid, &self.memory, has_changed) };
        match access.map(|access| (access.is_store, self.bytes_in(&access.bytes))) {
            // After a jump, the instruction before is not the one that ran. A changed value rules that out.
            Some((true, bytes @ 1..)) if has_changed => {
                self.unwritten &= !bytes;
                false
            }
            Some((false, bytes @ 1..)) => bytes & self.unwritten != 0,
            _ => true,
        }
    }

    fn on_syscall(&mut self, run: &Run, tid: Tid, registers: &Registers) -> bool {
        let call = Call::new(registers.syscall(), registers.arguments());
        // The kernel's stores fire no watchpoint either.
        self.look_again();
        // The kernel then walks each thread's list of robust mutexes, which other processes may wait for.
        let mut ending = run.tasks.threads_of(self.process).filter(|(thread, _)| match call.number {
            libc::SYS_exit => *thread == tid,
            number => number == libc::SYS_exit_group && run.tasks.processes().len() > 1,
        });
        ending.any(|(thread, _)| holds_robust_mutex(thread, &self.memory))
            || may_expose_memory(&call)
            || (registers.is_at_entry() && run.workspace.reach_beyond_view(tid, &call).is_some())
            || call.may_read(&self.memory, &self.bytes())
    }

    /// Whether another process may get at the value. Its store would pass for one of this process's.
    fn on_others_syscall(&mut self, run: &Run, tid: Tid, registers: &Registers) -> bool {
        let call = Call::new(registers.syscall(), registers.arguments());
        self.stops += 1;
        if [libc::SYS_process_vm_readv, libc::SYS_process_vm_writev].contains(&call.number) {
            let bytes = self.bytes();
            let overlaps = |[start, length]: [u64; 2]| bytes.start < start.saturating_add(length) && start < bytes.end;
            let is_spared =
                |memory| call.vectors(&memory, REMOTE_VECTORS).all(|vector| vector.is_some_and(|it| !overlaps(it)));
            return !Memory::open(tid).is_ok_and(is_spared);
        }
        may_expose_memory(&call) || (registers.is_at_entry() && run.workspace.reach_beyond_view(tid, &call).is_some())
    }

    fn bytes(&self) -> Range<u64> {
        self.point.address..self.point.address + self.point.length
    }

    /// Counts a stop. True if the watched bytes have changed since the last.
    fn look_again(&mut self) -> bool {
        self.stops += 1;
        let now = self.read();
        std::mem::replace(&mut self.current, now) != self.current
    }

    fn bytes_in(&self, span: &Range<u64>) -> u8 {
        (0..self.point.length).filter(|byte| span.contains(&(self.point.address + byte))).map(|byte| 1 << byte).sum()
    }
}
