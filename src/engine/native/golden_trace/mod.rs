//! The golden trace: an undisturbed run's state at some landmarks, and which parts of that state it went on to read.
//!
//! A faulty run that is at a landmark, and equal in all those parts, can only do what the traced run did from there.
//! That holds where the traced run took no more input than its files. `docs/golden-trace.md` has the method.

mod comparison;
mod identity;
mod kernel_view;
mod state;

pub use self::{
    comparison::Comparison,
    identity::{Homes, Identity},
    kernel_view::KernelView,
    state::{Bytes, LivePage, PAGE, Page, State, copied_pages},
};

/// Of a run.
const NEAR: f64 = 0.05;

pub struct GoldenTrace {
    /// The addresses of the instructions.
    pub landmarks: Vec<u64>,
    /// The most passes through them from one state to the next.
    pub passes_between: u32,
    pub states: Vec<State>,
    pub identity: Identity,
}

impl GoldenTrace {
    /// Whether a run that has come about so far is near a state.
    pub fn covers(&self, progress: f64) -> bool {
        self.states.iter().any(|state| (state.progress - progress).abs() < NEAR)
    }
}
