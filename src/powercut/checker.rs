//! A check, bound to the crash states of one record.

use anyhow::Result;

use super::{disk::Disk, model::Model};
use crate::storage::{
    check::{Check, Verdict},
    jobs::Job,
    record::Record,
    tree::Tree,
};

#[derive(Clone, Copy)]
pub struct Checker<'a> {
    pub check: &'a dyn Check,
    pub record: &'a Record,
    pub model: Model,
    /// For the record of a recovery, what the workload had printed before the first cut.
    pub printed_before: Option<&'a [u8]>,
}

impl<'a> Checker<'a> {
    pub fn disk(&self, cut: usize) -> Disk<'a> {
        Disk::at(self.record, self.model, cut)
    }

    /// What the check gets, once the record has printed so many bytes.
    pub fn promises(&self, printed: usize) -> &'a [u8] {
        self.printed_before.unwrap_or(&self.record.printed[..printed])
    }

    pub fn judge(&self, job: &mut Job, tree: &Tree, printed: usize) -> Result<Verdict> {
        self.check.judge(job, tree, self.promises(printed))
    }
}
