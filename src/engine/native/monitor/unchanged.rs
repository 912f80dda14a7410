//! A fault that changes no bit, such as a zero written over a zero.

use super::interface::{Proof, Subject};
use crate::outcome::Shortcut;

pub fn prove(subject: &Subject) -> Option<Proof> {
    subject.policy.early_masking.as_ref().ok()?;
    let (_, change) = subject.change?;
    (change.before == change.after).then(|| Proof::masked(Shortcut::Unchanged))
}
