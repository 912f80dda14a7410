//! `carolfi powercut`.

mod programs;
mod real_disk;
