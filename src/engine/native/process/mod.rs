//! A traced tree of processes: its files redirected, its clock kept and its limits enforced. It knows nothing of faults.
//!
//! [`Run`] hands each event to the small types that it is made of. The ways to stop and to copy one are built on it.

mod allocators;
mod ancestry;
mod anchored;
mod bounds;
mod breakpoints;
mod buffer_watch;
mod buffers;
mod call_history;
mod calls;
pub mod checkpoint;
mod code_patches;
mod control;
mod core_pin;
mod counted_hang;
mod counters;
mod damaged_code;
mod deadline;
mod deaths;
mod detection;
mod diversions;
mod epilogue;
mod events;
mod fast_clocks;
mod file_identities;
mod file_locks;
mod file_mappings;
mod fork_answers;
mod fork_faults;
mod guard;
mod hazard;
mod holding;
mod holding_cost;
mod interrupted_call;
mod interval_timers;
mod job;
mod job_events;
mod kernel_mappings;
pub mod kernel_state;
mod marks;
mod observed;
mod open_files;
mod own_pipes;
mod own_traps;
mod places;
mod provenance;
mod reclaim;
mod release_table;
mod robust_list;
mod run;
mod segments;
mod signalling;
mod signals;
mod sigtrap;
mod stack;
mod statuses;
mod stop;
mod stub_stops;
mod stuck_bits;
mod survivors;
mod tasks;
mod thread;
mod timed_stop;
mod timeouts;
mod tracer_cores;
mod transfers;
mod trap_stops;
mod trapped_calls;
mod unmappings;
mod unseen_writers;
mod usage;
mod vdso_clocks;
mod windows;
mod wrapped_process;
mod wrapper;
mod writer_events;

pub use self::{
    bounds::{Bounds, Role},
    buffers::BufferWatch,
    epilogue::Epilogues,
    fast_clocks::{FastClocks, fast_clock_traps},
    fork_faults::{ForkFaults, TouchedPages},
    guard::{hazard_traps, traps},
    hazard::Hazard,
    job::Job,
    observed::Observed,
    places::Places,
    reclaim::reclaim_pages,
    robust_list::holds_robust_mutex,
    run::Run,
    stack::normalise as normalise_stack,
    statuses::Statuses,
    stop::Stop,
    survivors::{rule_out_outside_trouble, take_processes},
    timed_stop::{measure_stop_cost, reach_time},
    unseen_writers::unseen_writer_traps,
};
