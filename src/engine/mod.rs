//! Engines run a program, undisturbed or with the faults that a campaign specifies.

pub mod clock;
pub mod cores;
mod detection;
mod disk_wait;
mod doubts;
pub mod gdb;
pub mod inherited;
mod interface;
pub mod limits;
pub mod native;
mod sanitizers;
pub mod trouble;
mod untraced;

pub use self::interface::{
    Engine, FailedControl, Isolation, OutsideTrouble, Plan, Sink, Sources, Strategy, Traced, Worker,
};
