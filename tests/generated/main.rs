//! carolfi against generated C programs, whose answer to every fault is known. See `docs/generated-programs.md`.

#![cfg(target_arch = "x86_64")]

mod campaign;
mod case;
mod catalog;
mod check;
mod program;
mod reference;
mod runner;
mod sample;
mod shrink;
mod soak;
mod summary;
mod template;
mod wrapper;
