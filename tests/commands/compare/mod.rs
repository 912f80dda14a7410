//! `carolfi compare`.

mod details;
mod guard;
mod real;
mod times;
mod verdicts;
