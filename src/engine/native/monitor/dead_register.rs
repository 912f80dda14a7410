//! A register whose corrupted bits no path from the next instruction reads.

use super::interface::{Proof, Subject};
use crate::engine::native::proof;

pub fn prove(subject: &Subject) -> Option<Proof> {
    subject.policy.reading_code(subject.run).ok()?;
    let (tid, change) = subject.change?;
    proof::dead_register(tid, &change.target, &change.before, &change.after).map(Proof::masked)
}
