//! Power cuts: record a workload's file operations once, rebuild what a cut could leave, and check each state.
//!
//! `recorder` makes the `record`; `disk`, with `namespace` and `damage`, is the model; `plan` and `choices` pick states;
//! `search` checks them; `causes` and `report` explain the broken ones.
//! `docs/crash-model.md` states the model for users.

mod advice;
mod causes;
mod channel;
mod check;
mod checker;
mod choices;
mod command;
mod content;
mod damage;
mod disk;
mod example;
mod explore;
#[cfg(test)]
mod generated;
pub mod iofault;
mod jobs;
mod kept;
mod layout;
mod links;
mod model;
mod namespace;
mod options;
mod plan;
pub mod plugin;
mod promises;
mod record;
mod recorder;
mod recovery;
mod report;
mod scratch;
mod search;
mod shell;
mod sizes;
mod state_folder;
mod stopwatch;
mod tree;

pub use self::{
    channel::Channel,
    command::{Commands, run},
    model::Model,
    options::Options,
    plan::Limits,
};
