//! `carolfi fscheck`.

mod folders;
mod mounts;
mod verdicts;
