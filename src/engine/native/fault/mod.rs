//! The kinds of fault, one file each. A new kind implements [`Action`] there, and [`action`] picks it.

mod action;
mod corrupt;
mod instruction;

pub use self::action::{Action, Change, Chosen};
use self::{corrupt::Corruption, instruction::InstructionFault};
use crate::{config::Population, fault::Site};

pub fn action(population: &Population, chosen: Chosen) -> Box<dyn Action> {
    let Population { site, model, lifetime, .. } = *population;
    match site {
        Site::Instruction => Box::new(InstructionFault { chosen, model, lifetime }),
        _ => Box::new(Corruption(chosen)),
    }
}
