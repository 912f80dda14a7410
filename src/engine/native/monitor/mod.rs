//! The proofs that end a trial early, one file each. A new one joins one of the two lists here.
//!
//! They observe a run and never change its course. Whatever they cannot follow ends the proof, and the run goes on.

mod convergence;
mod dead_register;
mod dead_value;
mod deadlock;
mod interface;
mod rejoining;
mod repetition;
mod set;
mod unchanged;

use self::interface::Monitor;
pub use self::{
    interface::{Claim, Proof, Subject},
    set::Monitors,
};

/// The proofs that need no run. They are tried before a checkpoint is made.
const STATIC_PROOFS: &[fn(&Subject) -> Option<Proof>] = &[unchanged::prove, dead_register::prove];

/// Each is asked just before the faults are applied, and gives `None` where it has nothing to prove.
type Attach = for<'a> fn(&Subject<'_, 'a>) -> Option<Box<dyn Monitor + 'a>>;
const MONITORS: &[Attach] =
    &[convergence::attach, dead_value::attach, rejoining::attach, deadlock::attach, repetition::attach];

pub fn prove_without_run(subject: &Subject) -> Option<Proof> {
    STATIC_PROOFS.iter().find_map(|prove| prove(subject))
}

pub fn attach<'a>(subject: &Subject<'_, 'a>) -> Monitors<'a> {
    MONITORS.iter().filter_map(|attach| attach(subject)).collect()
}
