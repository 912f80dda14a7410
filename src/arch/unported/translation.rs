//! Runs a process on a translated copy of its code, which records what it does. Without it a port has no golden traces.

use std::ops::Range;

use anyhow::{Result, bail};

use super::state::Registers;
use crate::arch::{Block, CodeRegion, Copies, ProcessMemory, Recording, TranslationStop};

pub struct Translator;

impl Translator {
    /// To be mapped as code, before [`Self::enter`].
    pub const CODE: Range<u64> = 0..0;
    /// To be mapped as data.
    pub const DATA: [Range<u64>; 2] = [0..0, 0..0];
    /// The starts of the shadow's two planes.
    pub const PLANES: [u64; 2] = [0; 2];

    pub fn new(_recording: Recording, _landmarks: &[u64]) -> Self {
        Self
    }

    /// Gives the registers with which a thread goes on in the translation.
    pub fn enter(&self, _memory: &dyn ProcessMemory, _registers: Registers) -> Result<Registers> {
        bail!("is of an architecture whose code cannot be translated")
    }

    /// For a thread that has stopped at a trap in [`Self::CODE`]. It is to go on with the registers as this leaves them.
    /// At a landmark they are the program's own, but for the next instruction.
    pub fn on_trap(
        &mut self,
        _memory: &dyn ProcessMemory,
        _regions: &[CodeRegion],
        _registers: &mut Registers,
    ) -> Result<TranslationStop> {
        bail!("has stopped at an unknown trap")
    }

    /// Fails if the translation no longer stands for the program. Call it after each system call.
    pub fn ensure_valid(&self, _registers: &Registers) -> Result<()> {
        Ok(())
    }

    /// Whether any of these addresses has been translated.
    pub fn covers(&self, _addresses: &Range<u64>) -> bool {
        false
    }

    pub fn blocks(&self) -> &[Block] {
        &[]
    }

    /// Those of [`Self::blocks`], in their order.
    pub fn cells(&self, _memory: &dyn ProcessMemory) -> Vec<u64> {
        vec![]
    }

    pub fn clear_cells(&self, _memory: &dyn ProcessMemory) -> Result<()> {
        Ok(())
    }

    /// The registers whose copies can be followed: each one's label, and its parts.
    pub fn labelled_registers() -> impl Iterator<Item = (u8, u128)> {
        std::iter::empty()
    }

    /// Since the cells were cleared.
    pub fn copies(&self, _memory: &dyn ProcessMemory) -> Copies {
        Copies { in_place: 0, used: 0 }
    }
}
