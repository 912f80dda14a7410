//! A disk that is full or failing: runs a workload once for each of its file calls and each error, then the check.
//!
//! `fault` names what can go wrong, `plan` chooses among that, and `injector` makes it happen. `outcome` is the state
//! that it leaves, `search` makes the runs, and `report` explains the broken ones.

pub mod command;
mod fault;
mod injector;
mod outcome;
mod plan;
pub mod plugin;
mod report;
mod search;

pub use self::{fault::Error, plan::Limits};
