//! What a record says of its faults, and whether a repeat has met the same.

use anyhow::{Context, Result};

use crate::{
    engine::Plan,
    fault::{Fault, Selection},
    sampling::{Draw, Moment, PlannedFault, Specification},
    seed::{self, Rng, Stream},
    trial::Injection,
};

pub struct Recorded<'a> {
    pub iteration: u64,
    pub draws: u32,
    pub is_of_sweep: bool,
    /// At least one.
    pub injections: &'a [Injection],
}

/// Where a replay has stopped for one fault.
pub struct Arrival {
    /// It is the very pass through the very instruction, and the value is as recorded.
    pub is_exact: bool,
    /// The evidence for that, or why it is not so.
    pub account: String,
    /// With the values of this run.
    pub fault: Fault,
}

/// A record's own moments and selections.
struct Repeat {
    iteration: u64,
    faults: Vec<PlannedFault>,
}

impl Recorded<'_> {
    pub(super) fn selection(&self, index: usize) -> Option<Selection> {
        self.injections[index].selection.map(if self.is_of_sweep { Selection::Nth } else { Selection::Seeded })
    }

    pub(super) fn generator(&self, plan: &Plan) -> Result<Rng> {
        let draw = self.draws.checked_sub(1).context("the run's record has no draws")?;
        Ok(Stream::new(plan.seed, plan.section, self.iteration).draw(draw).1)
    }

    /// For an engine that draws the faults again.
    pub fn specification<'p>(&self, plan: &Plan<'p>) -> Vec<Box<dyn Specification + 'p>> {
        let planned = self.injections.iter().enumerate().map(|(index, injection)| {
            let moment = injection.hit.map_or(Moment::Time(injection.time), Moment::Hit);
            Some(PlannedFault { moment, selection: self.selection(index)?, pass: None })
        });
        match planned.collect() {
            Some(faults) => vec![Box::new(Repeat { iteration: self.iteration, faults })],
            None => plan.random([self.iteration]),
        }
    }
}

impl Specification for Repeat {
    fn iteration(&self) -> u64 {
        self.iteration
    }

    /// A timed stop may find nothing where the campaign's did.
    fn most_draws(&self) -> u32 {
        if self.faults[0].moment.hit().is_some() { 1 } else { 100 }
    }

    fn draw(&self, _index: u32, _late: u32, _horizon: f64) -> Draw {
        Draw::of_planned(self.faults[0], &self.faults[1..], seed::seeded(self.iteration))
    }
}

/// Weighs a fault that was chosen anew at its recorded hit.
pub fn judge_hit(recorded: &Recorded, index: usize, fault: &Fault, has_threads: bool) -> Arrival {
    let Injection { fault: then, hit, .. } = &recorded.injections[index];
    let doubt = if has_threads && !recorded.is_of_sweep {
        Some("threads may get there in any order")
    } else if !is_same_place(then, fault) || (fault.expression.is_none() && fault.address != then.address) {
        Some("the choice fell elsewhere")
    } else {
        (then.before != fault.before).then_some("the value to corrupt is not the same in every run")
    };
    let hit = hit.unwrap_or_default();
    let place =
        if recorded.is_of_sweep { format!("swept instruction {hit}") } else { format!("hit {hit} of injectAt") };
    let account = place + &doubt.map(|doubt| format!(", but {doubt}")).unwrap_or_default();
    Arrival { is_exact: doubt.is_none(), account, fault: fault.clone() }
}

/// Older records name no rank or program. Any instruction may do for an operand's register.
pub(super) fn is_same_place(recorded: &Fault, other: &Fault) -> bool {
    (recorded.rank.is_none() || recorded.rank == other.rank)
        && (recorded.program.is_none() || recorded.program == other.program)
        && recorded.expression == other.expression
        && (recorded.expression.is_some() || recorded.register == other.register)
        && (recorded.register.is_some() || recorded.instruction_at == other.instruction_at)
}
