//! Power cuts: record a workload's file operations once, rebuild what a cut could leave, and check each state.
//!
//! `disk`, with `namespace` and `damage`, is the model; `plan` and `choices` pick states;
//! `search` checks them; `causes` and `report` explain the broken ones.
//! `docs/crash-model.md` states the model for users.

mod causes;
mod checker;
mod choices;
mod command;
mod damage;
mod disk;
mod example;
mod explore;
#[cfg(test)]
mod generated;
mod links;
mod model;
mod namespace;
mod plan;
pub mod plugin;
mod recovery;
mod report;
mod search;
mod sizes;

pub use self::{
    command::{Commands, run},
    model::Model,
    plan::Limits,
};
