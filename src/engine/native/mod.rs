//! The ptrace engine. `docs/native-engine.md` and `docs/shortcuts.md` explain how it stops, copies and watches a program.

mod batch;
mod calibration;
mod checkpoint_test;
mod clock_test;
pub mod delivery;
pub mod fault;
pub mod golden;
mod golden_trace;
mod host;
pub mod inspect;
mod leader;
mod listing;
mod monitor;
pub mod point;
pub mod policy;
pub mod process;
mod proof;
mod ranks;
pub mod runner;
mod setup;
pub mod spawner;
mod spot_check;
mod stuck;
mod trace_recording;
pub mod trial;
mod watch_test;
mod watchpoints;
mod window_doubts;
mod window_start;
mod window_test;
mod worker;

pub use self::{setup::Setup, worker::open};
