//! `carolfi fscheck`.

mod folders;
mod mounts;
