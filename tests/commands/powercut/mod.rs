//! `carolfi powercut`.

mod model;
mod programs;
mod real_disk;
