//! An undisturbed run with no tracer and none of the private files' redirection, to check the gold against.
//!
//! Namespaces keep it from changing real files. `footprint` says where golden runs wrote, `folders` makes copies of
//! those places, and `mounts` puts them in place. An `attempt` runs each `command` among them. Where the result is not
//! the gold, `run` has a `watch` find out whether the namespaces are the cause.

mod attempt;
mod command;
mod folders;
mod footprint;
mod mounts;
mod run;
mod watch;

pub use self::{
    attempt::{Section, Start},
    footprint::Footprint,
    run::run,
};
