//! Tests of the models on generated workloads: against each other, and against real file systems.

mod explain;
mod images;
mod listing;
mod models;
mod real;
mod workloads;
