//! A register whose corrupted bits no path from the next instruction reads.

use super::interface::{Proof, Subject};
use crate::engine::native::proof;

pub fn prove(subject: &Subject) -> Option<Proof> {
    let (tid, change) = subject.change?;
    subject.policy.allows_register_proof(subject.run, tid).then_some(())?;
    proof::dead_register(tid, &change.target, &change.before, &change.after).map(Proof::masked)
}
