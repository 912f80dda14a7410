//! `carolfi stats`.

mod critical;
mod experiments;
mod grouping;
mod guard;
mod old_logs;
mod real;
mod samples;
mod study;
mod types;
mod weights;
