//! `carolfi compare`.

mod real;
mod verdicts;
