//! `carolfi stats`.

mod experiments;
mod grouping;
mod old_logs;
mod real;
mod samples;
mod weights;
