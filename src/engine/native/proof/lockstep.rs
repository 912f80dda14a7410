//! Steps a copy with a corrupted register beside its undisturbed leader, to see whether the two become equal again.
//!
//! Many such faults are read and still do nothing: a comparison comes out the same, or a mask drops the bit. Or the copy
//! takes a short detour. Two equal states have the same future, however many steps led to each.

use std::collections::BTreeSet;

use super::{register::Code, rewinding::Rewinding};
use crate::{
    arch::{Taint, Watchpoint},
    tracer::Tid,
};

/// Seconds that a step of both costs, and the share of the rest of the run that they may take.
const STEP_COST: f64 = 25e-6;
const AFFORDABLE_SHARE: f64 = 0.04;
const MOST_STEPS: u32 = 512;
/// In steps of either, until their paths meet again.
const LONGEST_DETOUR: usize = 48;

pub enum Likeness {
    Same,
    /// The same but for this much memory.
    DiffersIn(Watchpoint),
}

/// Call it before the fault is written. The copy may have run one instruction more than its leader.
pub fn align(copy: Tid, leader: Tid) -> Option<Rewinding> {
    let state = |tid: Tid| tid.registers().ok().map(|registers| (registers.pc(), registers.general()));
    let mut rewinding = Rewinding::new(leader)?;
    if state(copy) != state(leader) {
        rewinding.step(&Code::of(leader)?.at(state(leader)?.0)?)?;
    }
    (state(copy) == state(leader)).then_some(rewinding)
}

/// Both threads are parked afterwards. An instruction that faults has not run, and faults again when the copy goes on.
/// With `may_part` the copy may be stepped through code that its leader does not run.
pub fn converge(copy: Tid, leader: Rewinding, seconds_left: f64, may_part: bool) -> Option<Likeness> {
    let steps = ((seconds_left * AFFORDABLE_SHARE / STEP_COST) as u32).min(MOST_STEPS);
    let mut pair = Pair { copy, leader, code: Code::of(copy)?, written: BTreeSet::new() };
    let mut step = 0u32;
    let mut spent = 0;
    while spent < steps {
        pair.step()?;
        step += 1;
        spent += 1;
        if place(copy)?.0 != place(pair.leader.tid)?.0 {
            may_part.then(|| pair.rejoin())??;
            step = 1;
            spent += LONGEST_DETOUR as u32;
        }
        if step.is_power_of_two() || step.is_multiple_of(if step < 64 { 8 } else { 32 }) {
            match pair.compare() {
                Some(Likeness::DiffersIn(_)) if step < 4 => {}
                Some(likeness) => return Some(likeness),
                None => {}
            }
        }
    }
    None
}

/// The next instruction, and the stack pointer.
fn place(tid: Tid) -> Option<(u64, u64)> {
    tid.registers().ok().map(|registers| (registers.pc(), registers.sp()))
}

struct Pair {
    copy: Tid,
    leader: Rewinding,
    code: Code,
    /// Where, and how many bytes, either has stored.
    written: BTreeSet<(u64, usize)>,
}

impl Pair {
    /// For two that are at the same instruction.
    fn step(&mut self) -> Option<()> {
        self.step_copy()?;
        self.step_leader()
    }

    fn step_copy(&mut self) -> Option<()> {
        let registers = self.copy.registers().ok()?;
        self.written.extend(self.code.at(registers.pc())?.stores(&registers)?);
        self.copy.step().is_ok_and(|signal| signal.is_none()).then_some(())
    }

    fn step_leader(&mut self) -> Option<()> {
        let instruction = self.code.at(place(self.leader.tid)?.0)?;
        self.written.extend(self.leader.step(&instruction)?);
        Some(())
    }

    /// Takes both to the first place on the copy's path that is also on the leader's.
    fn rejoin(&mut self) -> Option<()> {
        let mut scout = Rewinding::new(self.leader.tid)?;
        let mut ahead = vec![place(scout.tid)?];
        while ahead.len() <= LONGEST_DETOUR
            && self.code.at(ahead.last()?.0).and_then(|instruction| scout.step(&instruction)).is_some()
        {
            ahead.push(place(scout.tid)?);
        }
        drop(scout);
        for _ in 0..LONGEST_DETOUR {
            let here = place(self.copy)?;
            if let Some(steps) = ahead.iter().position(|place| *place == here) {
                (0..steps).try_for_each(|_| self.step_leader())?;
                return (place(self.leader.tid)? == here).then_some(());
            }
            self.step_copy()?;
        }
        None
    }

    fn compare(&mut self) -> Option<Likeness> {
        let ours = self.copy.registers().ok()?;
        let theirs = self.leader.tid.registers().ok()?;
        self.code.proves_dead(self.copy, &Taint::between(&ours, &theirs)?)?;
        let mut apart = vec![];
        for &(address, size) in &self.written {
            let ours = self.code.memory.read_some(address, size);
            let theirs = self.leader.memory.read_some(address, size);
            apart.extend(
                (address..).zip(ours.iter().zip(&theirs)).filter(|(_, (a, b))| a != b).map(|(address, _)| address),
            );
        }
        let likeness = match apart.iter().min().zip(apart.iter().max()) {
            Some((first, last)) => Likeness::DiffersIn(Watchpoint::covering(*first, last + 1)?),
            None => Likeness::Same,
        };
        let ours = self.copy.vector_registers().ok()?;
        let theirs = self.leader.tid.vector_registers().ok()?;
        self.code.proves_dead(self.copy, &Taint::between_vectors(&ours, &theirs)?)?;
        Some(likeness)
    }
}
