//! What a monitor sees, and what it may say.

use std::ops::Deref;

use anyhow::Result;
use nix::unistd::Pid;

use crate::{
    engine::native::{
        fault::Change,
        policy::Policy,
        process::{Run, Stop},
        watchpoints::{Slot, Watchpoints},
    },
    measurement::Measurement,
    outcome::{Outcome, Shortcut},
    tracer::{Tid, Watchpoint},
};

/// A halted run that is about to take its faults.
pub struct Subject<'a, 'policy> {
    pub run: &'a Run,
    /// The undisturbed run that it is a checkpoint of.
    pub leader: Option<&'a Run>,
    /// With its thread, if one write is all that will be done to the run.
    pub change: Option<(Tid, &'a Change)>,
    pub policy: &'policy Policy,
    pub baseline: &'a Measurement,
    /// The run is stopped at a breakpoint of `injectAt`.
    pub is_at_breakpoint: bool,
}

pub trait Monitor {
    /// Once the faults are applied, and before the run goes on.
    fn start(&mut self, _run: &Run) -> Report {
        Report::Undecided
    }

    /// Asked once, after the start. A monitor that cannot have it is dropped.
    fn watchpoint(&self) -> Option<(Pid, Watchpoint)> {
        None
    }

    /// The instructions before which the run is to stop, for now. Asked after each stop; some may be passed over.
    fn breakpoints(&self) -> &[u64] {
        &[]
    }

    /// Whether the run is as an undisturbed one for as long as this is undecided. The deadline waits meanwhile, since
    /// any delay is then the monitor's own.
    fn run_is_undisturbed(&self) -> bool {
        false
    }

    /// The last one is [`Stop::Ended`].
    fn on_stop(&mut self, run: &mut Watched, stop: &Stop) -> Result<Report>;
}

pub enum Report {
    Undecided,
    /// It can prove nothing any more.
    Abandoned,
    Proved(Proof),
}

pub struct Proof {
    pub shortcut: Shortcut,
    pub claim: Claim,
}

pub enum Claim {
    Masked,
    /// It will never end, for this reason.
    Hang(&'static str),
}

impl Proof {
    pub fn masked(shortcut: Shortcut) -> Self {
        Self { shortcut, claim: Claim::Masked }
    }

    pub fn outcome(&self) -> Outcome {
        match self.claim {
            Claim::Masked => Outcome::Masked,
            Claim::Hang(_) => Outcome::Hang,
        }
    }
}

/// The run as a monitor gets it: to read, to halt and to step.
pub struct Watched<'a> {
    pub policy: &'a Policy,
    run: &'a mut Run,
    watchpoints: &'a mut Watchpoints,
    slot: Option<Slot>,
}

impl<'a> Watched<'a> {
    pub(super) fn new(
        run: &'a mut Run,
        policy: &'a Policy,
        watchpoints: &'a mut Watchpoints,
        slot: Option<Slot>,
    ) -> Self {
        Self { policy, run, watchpoints, slot }
    }

    /// False if the run has ended. If it passes over a stop, every monitor with a watchpoint is dropped at its next turn.
    pub fn halt(&mut self) -> Result<bool> {
        Ok(self.run.halt()?.is_none())
    }

    /// For a parked thread. False if more than the instruction happened. Monitors with watchpoints are dropped.
    pub fn step(&mut self, tid: Tid) -> bool {
        self.run.step_unseen(tid).unwrap_or(false)
    }

    /// Whether the monitor's own watchpoint has fired in this stopped thread since it last asked.
    pub fn take_hit(&mut self, tid: Tid) -> Result<bool> {
        self.slot.map_or(Ok(false), |slot| self.watchpoints.take_hit(tid, slot))
    }
}

impl Deref for Watched<'_> {
    type Target = Run;

    fn deref(&self) -> &Run {
        self.run
    }
}
