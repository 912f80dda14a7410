//! A cause with its broken state, which needs its record no longer.

use std::collections::BTreeSet;

use super::{
    causes::Cause,
    checker::Checker,
    disk::State,
    report::{Cut, Failure},
};
use crate::storage::{record::Record, tree::Tree};

pub struct Example {
    pub failure: Failure,
    pub tree: Tree,
    pub printed: Vec<u8>,
    /// What it has in common with the same cause in another record: the kinds of operations that it turns on.
    pub kinds: BTreeSet<String>,
}

impl Example {
    pub fn new(checker: Checker, cause: Cause) -> Self {
        let record = checker.record;
        let state = &cause.example.state;
        let disk = checker.disk(state.cut);
        let last = record.before(state.cut).filter(|_| state.losses.is_empty());
        let kinds = state.losses.iter().map(|&(op, _)| &record.ops[op]).chain(last).map(|op| record.kind(op)).collect();
        let tree = disk.tree(&state.losses);
        let printed = checker.promises(disk.printed).into();
        Self { failure: Failure::new(record, cause, disk.printed), tree, printed, kinds }
    }

    /// For one that was found in the recovery from this state of the workload's record.
    pub fn after(mut self, record: &Record, state: &State, printed: usize) -> Self {
        self.failure.promise = record.last_promise(printed);
        self.failure.first_cut = Some(Cut::new(record, state));
        self
    }
}
