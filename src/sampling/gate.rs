//! Decides whether the fault that a draw has chosen is kept.

use std::sync::Arc;

use super::balance::Balance;
use crate::fault::Fault;

/// By default it keeps all.
#[derive(Clone, Default)]
pub struct Gate(Option<(Arc<Balance>, f64)>);

impl Gate {
    /// `lot` is uniform below 1, and has no bearing on the draw's moment or choice.
    pub(super) fn new(balance: Arc<Balance>, lot: f64) -> Self {
        Self(Some((balance, lot)))
    }

    /// `None` is a failure to choose.
    pub(super) fn keeps(&self, fault: Option<&Fault>) -> bool {
        self.0.as_ref().is_none_or(|(balance, lot)| *lot < balance.chance(fault))
    }
}
