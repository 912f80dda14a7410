//! Watches corrupted memory until its first access.

use std::ops::Range;

use anyhow::Result;
use procfs::process::{MMPermissions, Process};

use super::{access::Accesses, kernel};
use crate::{
    engine::native::process::{Execution, Stop},
    sys::ptrace,
    tracer::{Memory, SyscallRegisters, Tid, Watchpoint},
};

/// Seconds that a stop costs, and what all may cost: a fixed allowance and a share of the time watched.
const STOP_COST: f64 = 15e-6;
const FREE_STOPS: f64 = 4e-3;
const AFFORDABLE_SHARE: f64 = 0.25;
const MOST_HITS: u32 = 200;
/// A watchpoint can slow string instructions down many times. It is given up at this many baseline lengths.
const TOO_SLOW: f64 = 1.5;

pub struct Watch {
    point: Watchpoint,
    /// The watched bytes at the last stop.
    current: Vec<u8>,
    /// One bit for each byte that no store has covered yet.
    unwritten: u8,
    is_armed: bool,
    memory: Memory,
    accesses: Accesses,
    hits: u32,
    stops: u32,
    began: f64,
    baseline_seconds: f64,
    deadline: f64,
}

impl Watch {
    /// Call it once the fault is written. `None` where a watchpoint would miss reads, or the host has none to give.
    pub fn arm(run: &mut Execution, tid: Tid, point: Watchpoint, baseline_seconds: f64) -> Option<Self> {
        let memory = Memory::open(tid).ok()?;
        // Watchpoints see neither the kernel's reads of a thread's rseq area nor instructions being fetched.
        let areas = run.threads().filter_map(|(tid, _)| ptrace::rseq(tid.0));
        let mut unseen: Vec<_> = areas.map(|area| area.address..area.address + u64::from(area.size)).collect();
        let maps = Process::new(tid.0).ok()?.maps().ok()?;
        let code = maps.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE));
        unseen.extend(code.map(|map| map.address.0..map.address.1));
        if unseen.iter().any(|span| span.contains(&point.address)) {
            return None;
        }
        if run.watch(Some(point)).is_err() {
            return run.watch(None).ok().and(None);
        }
        Some(Self {
            point,
            current: memory.read_some(point.address, point.length as usize),
            unwritten: u8::MAX >> (8 - point.length),
            is_armed: true,
            memory,
            accesses: Accesses::default(),
            hits: 0,
            stops: 0,
            began: run.clock.seconds,
            baseline_seconds,
            deadline: std::mem::replace(&mut run.bounds.deadline, f64::INFINITY),
        })
    }

    /// Whether the run is undisturbed so far.
    pub fn saw_no_read(&self) -> bool {
        self.is_armed || self.was_overwritten()
    }

    fn was_overwritten(&self) -> bool {
        self.unwritten == 0
    }

    /// Takes in one stop of the run. True if it proves that the fault was overwritten unread.
    pub fn observe(&mut self, run: &mut Execution, stop: &Stop) -> Result<bool> {
        if !self.is_armed {
            return Ok(false);
        }
        let may_be_read = match stop {
            Stop::Watchpoint(tid) => tid.take_watch_hits()? != 0 && self.on_hit(run, *tid),
            Stop::Syscall(registers) => self.on_syscall(registers.syscall(), registers.arguments()),
            // An instruction that faults on the value has read it, and fires no watchpoint.
            Stop::Doomed(_) => true,
            Stop::Ended(_) => return Ok(false),
            _ => false,
        };
        if self.was_overwritten() && run.threads().count() > 1 {
            // Another thread may have read the value just before, with its trap still on the way.
            let has_ended = run.halt()?.is_some();
            if has_ended || run.threads().any(|(tid, _)| tid.take_watch_hits() != Ok(0)) {
                self.unwritten = u8::MAX;
                return self.disarm(run).map(|()| false);
            }
        }
        let affordable = FREE_STOPS + AFFORDABLE_SHARE * (run.clock.seconds - self.began);
        let is_too_slow = run.clock.seconds > TOO_SLOW * self.baseline_seconds + FREE_STOPS;
        let is_too_dear = is_too_slow || self.hits >= MOST_HITS || f64::from(self.stops) * STOP_COST > affordable;
        if may_be_read || is_too_dear || self.was_overwritten() {
            self.disarm(run)?;
        }
        Ok(self.was_overwritten())
    }

    fn disarm(&mut self, run: &mut Execution) -> Result<()> {
        self.is_armed = false;
        // The run was undisturbed until now, so any time past the baseline's length was ours.
        run.bounds.deadline = self.deadline + (run.clock.seconds - self.baseline_seconds).max(0.0);
        run.watch(None)
    }

    /// Whether the access may have seen the fault. A read of bytes that were stored since does not.
    fn on_hit(&mut self, run: &Execution, tid: Tid) -> bool {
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

    fn on_syscall(&mut self, call: i64, arguments: [u64; 6]) -> bool {
        // The kernel's stores fire no watchpoint either.
        self.look_again();
        kernel::may_read(&self.memory, call, arguments, self.point) != Some(false)
    }

    /// Counts a stop. True if the watched bytes have changed since the last.
    fn look_again(&mut self) -> bool {
        self.stops += 1;
        let now = self.memory.read_some(self.point.address, self.point.length as usize);
        std::mem::replace(&mut self.current, now) != self.current
    }

    fn bytes_in(&self, span: &Range<u64>) -> u8 {
        (0..self.point.length).filter(|byte| span.contains(&(self.point.address + byte))).map(|byte| 1 << byte).sum()
    }
}
