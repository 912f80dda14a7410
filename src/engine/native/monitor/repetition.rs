//! A run that is overdue, and comes back to the very same state within a few steps. It takes no input on the way, so it always will.

use std::{collections::BTreeMap, ops::Range};

use anyhow::Result;
use procfs::process::MMapPath;

use super::interface::{Claim, Monitor, Proof, Report, Subject, Watched};
use crate::{
    engine::{
        clock::Activity,
        native::{
            process::{Stop, kernel_state},
            proof::Code,
        },
    },
    outcome::Shortcut,
    tracer::Tid,
};

/// In baseline lengths. Each further look comes after twice the time.
const FIRST_LOOK: f64 = 1.25;
/// Seconds that a step costs, and the share of the time to the deadline that a look may take.
const STEP_COST: f64 = 20e-6;
const AFFORDABLE_SHARE: f64 = 0.015;
const STEPS: (u32, u32) = (64, 4096);

struct Repetition {
    next_look: f64,
}

pub fn attach<'a>(subject: &Subject<'_, 'a>) -> Option<Box<dyn Monitor + 'a>> {
    Some(Box::new(Repetition { next_look: FIRST_LOOK * subject.baseline.seconds }))
}

impl Monitor for Repetition {
    fn on_stop(&mut self, run: &mut Watched, stop: &Stop) -> Result<Report> {
        let (now, left) = (run.clock.seconds, run.deadline.seconds - run.clock.seconds);
        // While a watch holds the deadline back, the run is as an undisturbed one.
        if !matches!(stop, Stop::Tick(Activity::Running(_))) || now < self.next_look || !left.is_finite() {
            return Ok(Report::Undecided);
        }
        self.next_look = 2.0 * now;
        if !run.policy.allows_repetition_proof(run) || !run.halt()? || !run.policy.allows_repetition_proof(run) {
            return Ok(Report::Undecided);
        }
        let steps = ((AFFORDABLE_SHARE * left / STEP_COST) as u32).clamp(STEPS.0, STEPS.1);
        let Some(tid) = run.lone_parked_thread() else { return Ok(Report::Undecided) };
        Ok(match repeats(run, tid, steps) {
            Some(()) => {
                let claim = Claim::Hang("it keeps coming back to the same state");
                Report::Proved(Proof { shortcut: Shortcut::Repeating, claim })
            }
            None => Report::Undecided,
        })
    }
}

fn repeats(run: &mut Watched, tid: Tid, steps: u32) -> Option<()> {
    let mut code = Code::of(tid)?;
    let changing = changing_memory(run, tid)?;
    let (first, first_vectors) = (tid.registers().ok()?, tid.vector_registers().ok()?);
    // What each byte that was stored to held at the start.
    let mut stored = BTreeMap::new();
    let mut registers = first;
    for step in 0..steps {
        let instruction = code.at(registers.pc()).filter(|instruction| !instruction.takes_input())?;
        let is_changing = |&(address, size): &(u64, usize)| {
            changing.iter().any(|span| address < span.end && span.start < address.saturating_add(size as u64))
        };
        (!instruction.accesses(&registers)?.iter().any(is_changing)).then_some(())?;
        for (address, size) in instruction.stores(&registers)? {
            for (address, byte) in (address..).zip(code.memory.read_some(address, size)) {
                stored.entry(address).or_insert(byte);
            }
        }
        run.step(tid).then_some(())?;
        registers = tid.registers().ok()?;
        // Another monitor's breakpoint may have kept the first step from running its instruction.
        if step > 0
            && registers.differing_parts(&first) == Some(0)
            && stored.iter().all(|(&address, &byte)| code.memory.read_some(address, 1) == [byte])
            && tid.vector_registers().ok()?.differing_parts(&first_vectors) == Some(0)
        {
            return Some(());
        }
    }
    None
}

/// What the kernel writes with no call: the clocks, and the number of the thread's core.
fn changing_memory(run: &Watched, tid: Tid) -> Option<Vec<Range<u64>>> {
    let is_clock = |name: &MMapPath| matches!(name, MMapPath::Vvar | MMapPath::Other(_));
    let clocks = kernel_state::mappings(run, tid.pid()).ok()?.into_iter().filter(|map| is_clock(&map.pathname));
    Some(clocks.map(|map| map.address.0..map.address.1).chain(tid.rseq_area()).collect())
}
