//! A campaign: set-up, baselines, and then each section's injections.

mod announce;
mod balancing;
mod baseline;
mod batches;
mod check;
pub mod contents;
mod control;
mod distrust;
mod early_stop;
mod environment;
mod errors;
mod host;
mod inherited;
mod inject;
mod library_cache;
mod moved;
mod needs;
mod on_record;
mod ownership;
mod pins;
mod piped;
mod pool;
mod reopen;
pub mod replay;
mod request;
mod resume;
mod run;
mod scratch;
mod setup;
pub mod slurm;
mod start;
mod surroundings;
mod sweep;
mod system_programs;
mod tally;
mod target;
mod timings;
mod tracing;
mod variables;

pub use self::{
    announce::judged,
    balancing::{check as check_balance, check_margin, planned_runs},
    baseline::from_store as measurement_of,
    check::{Forecast, check},
    host::MAX_JOBS,
    moved::Places,
    pins::Pins,
    request::{Length, Request},
    run::run,
    tally::{Finished, Tally},
    variables::secret_values,
};
