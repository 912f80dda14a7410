//! The kinds of fault, one file each. A new kind implements [`Action`] there, and [`action`] picks it.

mod action;
mod corrupt;
mod instruction;
mod stuck;

pub use self::action::{Action, Change, Chosen};
use self::{corrupt::Corruption, instruction::InstructionFault, stuck::StuckBit};
use crate::{
    config::Population,
    fault::{Model, Site},
};

pub fn action(population: &Population, chosen: Chosen) -> Box<dyn Action> {
    let Population { site, model, lifetime, .. } = *population;
    match (site, model) {
        (Site::Instruction, _) => Box::new(InstructionFault { chosen, model, lifetime }),
        (_, Model::Stuck(value)) => Box::new(StuckBit { chosen, value, lifetime }),
        _ => Box::new(Corruption(chosen)),
    }
}
