//! `carolfi powercut`.

mod model;
mod programs;
mod real_disk;
mod recovery;
mod states;
mod untested;
