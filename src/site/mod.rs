//! Picks what to corrupt. Every random choice is made here, for both engines.

mod stopped;

use anyhow::{Result, bail};

pub use stopped::*;

use crate::{config::Population, fault::Fault, seed::Rng};

/// A fault that is chosen and not yet written.
pub struct Choice<V> {
    pub value: V,
    /// As [`Stopped::read`] gives them.
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    pub fault: Fault,
}

pub struct Selector;

impl Selector {
    pub fn new(_population: &Population) -> Result<Self> {
        Ok(Self)
    }

    /// `None` if nothing qualifies at this stop. Nothing is written.
    pub fn choose<S: Stopped>(&self, _program: &mut S, _rng: &mut Rng) -> Result<Option<Choice<S::Value>>> {
        bail!("unfinished")
    }
}
