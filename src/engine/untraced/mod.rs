//! An undisturbed run with no tracer and none of the private files' redirection, to check the gold against.
//!
//! Namespaces keep it from changing real files. `footprint` says where golden runs wrote, `folders` makes copies of
//! those places, `mounts` puts them in place, and `command` runs the program or a script among them.

mod command;
mod folders;
mod footprint;
mod mounts;
mod run;

pub use self::{
    footprint::Footprint,
    run::{Section, Start, run},
};
