//! What a campaign asks of an engine.

use super::moment::Moment;
use crate::seed::Rng;

/// What one trial is to do. Its fault is that of its first draw at which something qualifies.
pub trait Specification {
    fn iteration(&self) -> u64;

    /// How many runs of a plain random sample it stands for.
    fn weight(&self) -> f64;

    /// The trial has failed if nothing qualifies at so many.
    fn most_draws(&self) -> u32;

    /// From 0. Draws do not depend on each other. Times lie before `horizon`.
    fn draw(&self, index: u32, horizon: f64) -> Draw;
}

pub struct Draw {
    pub moment: Moment,
    /// For the choices that are made there.
    pub rng: Rng,
}
