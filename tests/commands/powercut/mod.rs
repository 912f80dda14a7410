//! `carolfi powercut`.

mod model;
mod programs;
mod real_disk;
mod recovery;
mod runtimes;
mod states;
mod stores;
mod untested;
