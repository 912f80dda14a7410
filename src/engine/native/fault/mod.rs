//! The kinds of fault, one file each. A new kind implements [`Action`] there, and [`choose`] picks it.

mod action;
mod corrupt;

use anyhow::Result;

pub use self::{
    action::{Action, Change},
    corrupt::Corruption,
};
use super::inspect::Inspector;
use crate::{seed::Rng, site::Selector};

/// The faults for one stop. None if nothing qualifies. Nothing is written yet.
pub(super) fn choose(selector: &Selector, inspector: &mut Inspector, rng: &mut Rng) -> Result<Vec<Box<dyn Action>>> {
    let corruption = Corruption::choose(selector, inspector, rng)?;
    Ok(corruption.into_iter().map(|corruption| Box::new(corruption) as Box<dyn Action>).collect())
}
