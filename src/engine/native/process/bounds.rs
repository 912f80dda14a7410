//! What a run is, and how far it may go.

use crate::engine::limits::Limits;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Program,
    Script,
}

#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    /// On the run's clock.
    pub deadline: f64,
    /// `None` in a golden run, which measures what the limits derive from.
    pub limits: Option<Limits>,
    /// The program may sleep or have threads, so its clock needs frequent samples.
    pub needs_fine_ticks: bool,
}
