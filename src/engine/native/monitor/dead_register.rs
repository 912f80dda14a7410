//! A register whose corrupted bits no path from the next instruction reads.

use super::interface::{Proof, Subject};
use crate::engine::native::proof;

pub fn prove(subject: &Subject) -> Option<Proof> {
    subject.policy.allows_register_proof(subject.run).then_some(())?;
    let (tid, change) = subject.change?;
    proof::dead_register(tid, &change.target, &change.before, &change.after).map(Proof::masked)
}
