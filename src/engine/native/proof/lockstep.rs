//! Steps a copy with a corrupted register beside its undisturbed leader, to see whether the two become equal again.
//!
//! Many such faults are read and still do nothing: a comparison comes out the same, or a mask drops the bit.

use std::collections::BTreeSet;

use super::{register::Code, rewinding::Rewinding};
use crate::{
    arch::{Taint, Watchpoint},
    tracer::Tid,
};

/// Seconds that a step of both costs, and the share of the rest of the run that they may take.
const STEP_COST: f64 = 25e-6;
const AFFORDABLE_SHARE: f64 = 0.012;
const MOST_STEPS: u32 = 64;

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
pub fn converge(copy: Tid, leader: Rewinding, seconds_left: f64) -> Option<Likeness> {
    let steps = ((seconds_left * AFFORDABLE_SHARE / STEP_COST) as u32).min(MOST_STEPS);
    let mut pair = Pair { copy, leader, code: Code::of(copy)?, written: BTreeSet::new() };
    for step in 1..=steps {
        pair.step()?;
        if step.is_power_of_two() || step % 8 == 0 {
            match pair.compare() {
                Some(Likeness::DiffersIn(_)) if step < 4 => {}
                Some(likeness) => return Some(likeness),
                None => {}
            }
        }
    }
    None
}

struct Pair {
    copy: Tid,
    leader: Rewinding,
    code: Code,
    /// Where, and how many bytes, either has stored.
    written: BTreeSet<(u64, usize)>,
}

impl Pair {
    fn step(&mut self) -> Option<()> {
        let both = [self.copy.registers().ok()?, self.leader.tid.registers().ok()?];
        let instruction = self.code.at(both[0].pc()).filter(|_| both[0].pc() == both[1].pc())?;
        self.written.extend(instruction.stores(&both[0])?);
        self.written.extend(self.leader.step(&instruction)?);
        self.copy.step().is_ok_and(|signal| signal.is_none()).then_some(())
    }

    fn compare(&mut self) -> Option<Likeness> {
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
        let ours = self.copy.registers().ok()?;
        let theirs = self.leader.tid.registers().ok()?;
        self.code.proves_dead(self.copy, &Taint::between(&ours, &theirs)?)?;
        let ours = self.copy.vector_registers().ok()?;
        let theirs = self.leader.tid.vector_registers().ok()?;
        self.code.proves_dead(self.copy, &Taint::between_vectors(&ours, &theirs)?)?;
        Some(likeness)
    }
}
