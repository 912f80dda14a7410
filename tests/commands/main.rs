//! The commands, end to end: one module for each.

mod compare;
mod fscheck;
mod iofault;
mod manual;
mod pack;
mod powercut;
mod replay;
mod replay_frames;
mod report;
mod resume;
mod run;
mod runs;
mod stats;
mod submit;
#[path = "../support/mod.rs"]
mod support;
mod sweep;
