//! `carolfi submit`.

mod script;
mod slurm;
