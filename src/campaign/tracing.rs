//! Has a worker make the golden trace. No verdict needs it, so the other jobs do not wait for it.

use anyhow::Result;

use super::{baseline::Reference, control::check_inputs};
use crate::{
    engine::{Plan, Worker, trouble::until_untouched},
    store::record::Section,
};

const TOPIC: &str = "golden trace: ";

/// Says whether there is one, unless the section could not use any.
pub fn make(worker: &mut dyn Worker, reference: &Reference, plan: &Plan) -> Result<Option<String>> {
    let version = check_inputs(reference)?;
    until_untouched(|| worker.trace(plan, &|| check_inputs(reference).is_ok_and(|now| now == version)))
}

/// A resume that has too few runs left for a trace does not hide that the earlier runs had one.
pub fn note(stored: &mut Section, state: &str) {
    let is_of_trace = |note: &String| note.starts_with(TOPIC);
    if state.starts_with("on") || !stored.notes.iter().any(is_of_trace) {
        stored.notes.retain(|note| !is_of_trace(note));
        stored.notes.push(format!("{TOPIC}{state}"));
    }
}
