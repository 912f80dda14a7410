//! Watches corrupted memory until its first access.
//!
//! A run whose fault has not been read is an undisturbed run. So it also scouts: its spare watchpoints sit on other
//! variables, and what it learns answers later faults on the same leader with no run of their own.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use anyhow::Result;
use procfs::process::{MMPermissions, Process};

use super::{access::Accesses, kernel};
use crate::{
    engine::native::execution::{Execution, Stop},
    outcome::Shortcut,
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

/// Values that no instruction or system call reads from now until the leader's end.
#[derive(Default)]
pub struct DeadValues {
    values: HashMap<Watchpoint, (Vec<u8>, Shortcut)>,
    read: HashSet<Watchpoint>,
}

impl DeadValues {
    pub fn verdict(&self, tid: Tid, point: Watchpoint) -> Option<Shortcut> {
        let (value, shortcut) = self.values.get(&point)?;
        (content(&Memory::open(tid).ok()?, point) == *value).then_some(*shortcut)
    }

    pub fn was_read(&self, point: Watchpoint) -> bool {
        self.read.contains(&point)
    }

    pub fn worth_watching(&self, tid: Tid, mut points: Vec<Watchpoint>) -> Vec<Watchpoint> {
        points.retain(|point| !self.was_read(*point) && self.verdict(tid, *point).is_none());
        points
    }

    /// `is_complete`: the scout got to its end undisturbed, with the right output.
    pub fn learn(&mut self, watch: &Watch, is_complete: bool) {
        for track in &watch.tracks {
            if track.was_read {
                self.read.insert(track.point);
            } else if is_complete && watch.scouting && track.is_armed {
                let shortcut = if track.was_overwritten() { Shortcut::Overwritten } else { Shortcut::NeverRead };
                self.values.insert(track.point, (track.original.clone(), shortcut));
            }
        }
    }
}

struct Track {
    point: Watchpoint,
    /// The undisturbed value when the watch began.
    original: Vec<u8>,
    current: Vec<u8>,
    /// One bit for each byte that no store has covered yet.
    unwritten: u8,
    hits: u32,
    is_armed: bool,
    /// Some read may have seen the original value, so a later fault on it could matter.
    was_read: bool,
}

impl Track {
    fn was_overwritten(&self) -> bool {
        self.unwritten == 0
    }

    fn bytes_in(&self, span: &Range<u64>) -> u8 {
        (0..self.point.length).filter(|byte| span.contains(&(self.point.address + byte))).map(|byte| 1 << byte).sum()
    }

    /// What an undisturbed run would hold where this one holds `value`.
    fn is_original(&self, value: &[u8]) -> bool {
        value.iter().zip(&self.original).enumerate().all(|(byte, (a, b))| a == b || self.unwritten >> byte & 1 == 1)
    }

    /// A read of bytes that were stored since does not see this fault, nor one on the original value unless that is back.
    fn note_read(&mut self, bytes: u8, now: &[u8]) {
        self.was_read |= bytes & self.unwritten != 0 || self.is_original(&self.current) || self.is_original(now);
        self.is_armed &= bytes & self.unwritten == 0 && !(self.was_read && self.was_overwritten());
    }
}

pub struct Watch {
    /// The fault's own comes first.
    tracks: Vec<Track>,
    memory: Memory,
    accesses: Accesses,
    scouting: bool,
    stops: u32,
    began: f64,
    baseline_seconds: f64,
    deadline: f64,
}

impl Watch {
    /// Call it before the fault is written, and [`Self::arm`] after.
    pub fn new(
        run: &Execution,
        tid: Tid,
        own: Watchpoint,
        spare: &[Watchpoint],
        baseline_seconds: f64,
        scouting: bool,
    ) -> Option<Self> {
        let memory = Memory::open(tid).ok()?;
        // Watchpoints see neither the kernel's reads of a thread's rseq area nor instructions being fetched.
        let areas = run.threads().filter_map(|(tid, _)| ptrace::rseq(tid.0));
        let mut unseen: Vec<_> = areas.map(|area| area.address..area.address + u64::from(area.size)).collect();
        let maps = Process::new(tid.0).ok()?.maps().ok()?;
        let code = maps.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE));
        unseen.extend(code.map(|map| map.address.0..map.address.1));
        let is_visible = |point: &Watchpoint| !unseen.iter().any(|span| span.contains(&point.address));
        let apart = |point: &&Watchpoint| {
            point.address + point.length <= own.address || own.address + own.length <= point.address
        };
        let points =
            [Some(own).filter(is_visible)?].into_iter().chain(spare.iter().filter(apart).copied().filter(is_visible));
        let track = |point| Track {
            point,
            original: content(&memory, point),
            current: vec![],
            hits: 0,
            is_armed: true,
            unwritten: u8::MAX >> (8 - point.length),
            was_read: false,
        };
        let tracks = points.take(Watchpoint::SLOTS).map(track).collect();
        let (began, deadline) = (run.clock.seconds, run.bounds.deadline);
        Some(Self {
            tracks,
            memory,
            accesses: Accesses::default(),
            scouting,
            stops: 0,
            began,
            baseline_seconds,
            deadline,
        })
    }

    /// `None` where the host has no debug registers to give.
    pub fn arm(mut self, run: &mut Execution) -> Option<Self> {
        self.tracks.iter_mut().for_each(|track| track.current = content(&self.memory, track.point));
        if run.watch(&self.slots()).is_err() {
            return run.watch(&[]).ok().and(None);
        }
        run.bounds.deadline = f64::INFINITY;
        Some(self)
    }

    fn slots(&self) -> Vec<Option<Watchpoint>> {
        self.tracks.iter().map(|track| track.is_armed.then_some(track.point)).collect()
    }

    fn is_armed(&self) -> bool {
        self.tracks.iter().any(|track| track.is_armed)
    }

    /// Whether the run is undisturbed so far.
    pub fn saw_no_read(&self) -> bool {
        self.tracks[0].is_armed || self.tracks[0].was_overwritten()
    }

    /// For a fault that is already proven masked: whether what the rest of the run would show pays for it.
    pub fn is_worth_finishing(&self, run: &Execution) -> bool {
        self.scouting && self.is_armed() && run.clock.seconds - self.began > 0.25 * (self.baseline_seconds - self.began)
    }

    /// Takes in one stop of the run. True if it proves that the fault was overwritten unread.
    pub fn observe(&mut self, run: &mut Execution, stop: &Stop) -> Result<bool> {
        if !self.is_armed() {
            return Ok(false);
        }
        let (slots, was_overwritten) = (self.slots(), self.tracks[0].was_overwritten());
        match stop {
            Stop::Watchpoint(tid) => self.on_hits(*tid, tid.take_watch_hits()?),
            Stop::Syscall(registers) => self.on_syscall(registers.syscall(), registers.arguments()),
            // An instruction that faults on the value has read it, and fires no watchpoint.
            Stop::Doomed(_) => self.tracks.iter_mut().for_each(|track| track.is_armed = false),
            Stop::Ended(_) => return Ok(false),
            _ => {}
        }
        let is_overwritten = self.tracks[0].was_overwritten() && !was_overwritten;
        if is_overwritten && run.threads().count() > 1 {
            return self.confirm_among_threads(run);
        }
        let affordable = FREE_STOPS + AFFORDABLE_SHARE * (run.clock.seconds - self.began);
        let is_too_slow = run.clock.seconds > TOO_SLOW * self.baseline_seconds + FREE_STOPS;
        if !self.saw_no_read() || is_too_slow || f64::from(self.stops) * STOP_COST > affordable {
            self.disarm(run)?;
        } else if self.slots() != slots {
            self.apply(run)?;
        }
        Ok(is_overwritten)
    }

    /// Another thread may have read the value just before, with its trap still on the way.
    fn confirm_among_threads(&mut self, run: &mut Execution) -> Result<bool> {
        let has_ended = run.halt()?.is_some();
        if has_ended || run.threads().any(|(tid, _)| tid.take_watch_hits() != Ok(0)) {
            self.tracks[0].unwritten = u8::MAX;
        }
        self.disarm(run)?;
        Ok(self.tracks[0].was_overwritten())
    }

    fn disarm(&mut self, run: &mut Execution) -> Result<()> {
        self.tracks.iter_mut().for_each(|track| track.is_armed = false);
        self.apply(run)
    }

    fn apply(&self, run: &mut Execution) -> Result<()> {
        if !self.is_armed() {
            // The run was undisturbed until now, so any time past the baseline's length was ours.
            run.bounds.deadline = self.deadline + (run.clock.seconds - self.baseline_seconds).max(0.0);
        }
        run.watch(&self.slots())
    }

    fn on_hits(&mut self, tid: Tid, slots: u8) {
        self.stops += 1;
        let fired = self.tracks.iter_mut().enumerate().filter(|(slot, track)| slots >> slot & 1 == 1 && track.is_armed);
        for (slot, track) in fired {
            let now = content(&self.memory, track.point);
            // Most faults are simply read, which needs no decoding.
            let is_plain_read = slot == 0 && track.hits == 0 && now == track.current;
            let access = if is_plain_read { None } else { self.accesses.last(tid, &self.memory, now != track.current) };
            match access.map(|access| (access.is_store, track.bytes_in(&access.bytes))) {
                // After a jump, the instruction before is not the one that ran. A changed value rules that out.
                Some((true, bytes @ 1..)) if now != track.current => track.unwritten &= !bytes,
                Some((false, bytes @ 1..)) => track.note_read(bytes, &now),
                _ => track.note_read(u8::MAX, &now),
            }
            track.current = now;
            track.hits += 1;
            track.is_armed &= track.hits < MOST_HITS;
        }
    }

    fn on_syscall(&mut self, call: i64, arguments: [u64; 6]) {
        self.stops += 1;
        for track in self.tracks.iter_mut().filter(|track| track.is_armed) {
            // The kernel's stores fire no watchpoint either.
            track.current = content(&self.memory, track.point);
            match kernel::may_read(&self.memory, call, arguments, track.point) {
                Some(true) => track.note_read(u8::MAX, &content(&self.memory, track.point)),
                Some(false) => {}
                None => track.is_armed = false,
            }
        }
    }
}

fn content(memory: &Memory, point: Watchpoint) -> Vec<u8> {
    memory.read_some(point.address, point.length as usize)
}
