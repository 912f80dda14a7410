//! A run as a tree of programs: which of them there are, and how an MPI job among them has failed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use libc::{SIGKILL, SIGTERM};
use nix::unistd::Pid;

use super::segments::Segments;
use crate::{
    engine::cores::Lease,
    outcome::{Death, JobFailure, Processes},
    site::{Census, ProcessFilter},
    tracer::signal_name,
};

#[derive(Default)]
pub struct Job {
    /// Only the processes that it keeps get the breakpoints of `injectAt`.
    pub(super) filter: ProcessFilter,
    /// Undisturbed runs are known to have no rank that fails, so the first that does is the fault's doing.
    pub(super) ranks_end_well: bool,
    pub(super) lease: Option<Arc<Lease>>,
    /// In a golden run.
    pub census: Census,
    /// The cores to which the launcher has bound ranks.
    pub bound_cores: BTreeSet<usize>,
    /// The most ranks that a launcher has said it would start.
    pub size: u32,
    pub segments: Segments,
    /// The CPU time of each process that the census has been charged.
    pub(super) charged: BTreeMap<Pid, f64>,
    /// Those that have run with a rank.
    pub(super) ranked_programs: BTreeSet<String>,
    pub(super) failure: Option<(Pid, JobFailure)>,
    /// These do not follow from it. One may be its cause, as that of a solver that a rank has called.
    pub(super) deaths_before_failure: usize,
    /// The launcher has begun to kill the ranks.
    pub(super) is_being_ended: bool,
    /// For each rank, the last signal of a fault that a handler caught, and where it came.
    pub(super) caught: BTreeMap<Pid, (i32, Vec<String>)>,
}

impl Job {
    pub fn new(filter: ProcessFilter, ranks_end_well: bool, lease: Option<Arc<Lease>>) -> Self {
        Self { filter, ranks_end_well, lease, ..Self::default() }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some() || self.is_being_ended
    }

    /// Leaves the first failure as the cause. The launcher's kills and the other ranks' ends only follow from it.
    pub(super) fn explain(&mut self, processes: &mut Processes) {
        let failure = self.failure.clone().filter(|_| self.ranks_end_well);
        let has_exited = matches!(failure, Some((_, JobFailure::Exit(Some(_), _))));
        let follows = |number: usize, death: &Death| {
            let is_kill = self.is_being_ended && [SIGTERM, SIGKILL].map(signal_name).contains(&death.signal);
            let is_after_exit = has_exited && number >= self.deaths_before_failure;
            let is_cause = matches!(&failure, Some((_, JobFailure::Death(_, cause))) if cause == death);
            self.ranked_programs.contains(&death.program) && (is_kill || is_after_exit) && !is_cause
        };
        let count = processes.deaths.len();
        let deaths = processes.deaths.drain(..).enumerate();
        processes.deaths = deaths.filter(|(number, (death, _))| !follows(*number, death)).map(|(_, it)| it).collect();
        let has_killed = self.ranks_end_well && processes.deaths.len() < count;
        // MPI's handler prints a trace and raises the signal again, so the rank dies in the handler's frames.
        if let Some((process, JobFailure::Death(_, cause))) = &failure
            && let Some((_, backtrace)) = self.caught.remove(process).filter(|it| signal_name(it.0) == cause.signal)
            && let Some((_, Some(crash))) = processes.deaths.iter_mut().find(|(death, _)| death == cause)
        {
            crash.backtrace = backtrace;
        }
        processes.job_failure = failure.map(|(_, failure)| failure).or(has_killed.then_some(JobFailure::Killed));
    }
}
