//! Has a worker make the golden trace. No verdict needs it, so the other jobs do not wait for it.

use anyhow::Result;

use super::{baseline::Reference, control::check_inputs};
use crate::{
    engine::{Plan, Traced, Worker, trouble::until_untouched},
    store::record::Section,
    text::counted,
};

const TOPIC: &str = "golden trace: ";

/// Says whether there is one, unless the section could not use any.
pub fn make(worker: &mut dyn Worker, reference: &Reference, plan: &Plan) -> Result<Option<Traced>> {
    let version = check_inputs(reference)?;
    until_untouched(|| worker.trace(plan, &|| check_inputs(reference).is_ok_and(|now| now == version)))
}

pub fn note(stored: &mut Section, traced: &Traced) {
    let state = match traced {
        Traced::On { states } => format!("on, with {}", counted(*states, "state")),
        Traced::Off { why } => format!("off ({why})"),
    };
    stored.notes.retain(|note| !note.starts_with(TOPIC));
    stored.notes.push(format!("{TOPIC}{state}"));
}
