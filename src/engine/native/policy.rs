//! Which shortcuts a section allows, and a run at its stop. Each refusal has its reason.

use std::fmt;

use super::{
    process::{Hazard, Run},
    setup::Survey,
};
use crate::{
    config::{Settings, Shortcuts},
    engine::Plan,
};

/// Shares of a run's time.
const NOTICEABLE_SLEEP: f64 = 0.01;
const TOO_MUCH_SLEEP: f64 = 0.05;
/// In seconds.
const SHORTEST_RUN: f64 = 0.01;
const FEWEST_INJECTIONS: u64 = 8;

pub type Permit = Result<(), Refusal>;

#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    TurnedOff,
    Hazard(Hazard),
    /// The key of a script that must run with each run.
    Script(&'static str),
    NoDebugRegisters,
    FailedControl,
    /// For this share of its time.
    Sleeps(f64),
    ShortProgram,
    FewInjections,
    /// The seconds that one checkpoint takes.
    TooCostly(f64),
    DependsOnWallClock,
    UntestableClock(String),
    CannotFork(String),
    DiffersFromGold,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TurnedOff => write!(f, "shortcuts = off"),
            Self::Hazard(hazard) => write!(f, "the program {hazard}"),
            Self::Script(key) => write!(f, "{key} must run with each run"),
            Self::NoDebugRegisters => write!(f, "this host gives no watchpoints"),
            Self::FailedControl => write!(f, "one has failed its control in this campaign"),
            Self::Sleeps(share) => write!(f, "the program sleeps for {:.0}% of its time", 100.0 * share),
            Self::ShortProgram => write!(f, "the program is too short to gain from them"),
            Self::FewInjections => write!(f, "too few injections to gain from them"),
            Self::TooCostly(seconds) => {
                write!(f, "copying its memory and files costs {:.0} ms, about as much as it saves", 1e3 * seconds)
            }
            Self::DependsOnWallClock => {
                write!(f, "the program goes by the wall clock, which would jump for its copies")
            }
            Self::UntestableClock(why) => write!(f, "its use of the clock cannot be tested: {why}"),
            Self::CannotFork(why) => write!(f, "the program cannot be copied: {why}"),
            Self::DiffersFromGold => write!(f, "an unfaulted copy differed from the gold"),
        }
    }
}

pub struct Policy {
    /// Every proof is checked against its whole run.
    pub audits: bool,
    /// See [`Bounds::needs_fine_ticks`](super::process::Bounds::needs_fine_ticks).
    pub needs_fine_ticks: bool,
    pub checkpoints: Permit,
    /// What copy-on-write adds to a checkpoint's run.
    pub checkpoint_seconds: f64,
    /// Calling a fault masked without judging its run.
    pub early_masking: Permit,
    /// Whether the host accepts a watchpoint.
    pub debug_registers: Permit,
    watches: Permit,
    deadlocks: Permit,
}

impl Policy {
    /// As far as the golden runs tell.
    pub(super) fn new(settings: &Settings, survey: &Survey, plan: &Plan) -> Self {
        let on = refuse_if(settings.shortcuts == Shortcuts::Off, Refusal::TurnedOff);
        let harmless = without_hazard(survey.observed.hazard);
        let proofs = on.clone().and(refuse_if(plan.distrusted.early_verdicts, Refusal::FailedControl));
        let early_masking =
            proofs.clone().and(refuse_if(settings.pos_exec_script.is_some(), Refusal::Script("posExecScript")));
        let checkpoints = (on.clone().and(harmless.clone()))
            .and(refuse_if(plan.distrusted.checkpoints, Refusal::FailedControl))
            .and(refuse_if(settings.pre_exec_script.is_some(), Refusal::Script("preExecScript")))
            .and(refuse_if(survey.asleep > TOO_MUCH_SLEEP, Refusal::Sleeps(survey.asleep)))
            .and(refuse_if(plan.baseline.seconds < SHORTEST_RUN, Refusal::ShortProgram))
            .and(refuse_if(plan.injections < FEWEST_INJECTIONS, Refusal::FewInjections));
        Self {
            audits: settings.shortcuts == Shortcuts::Audit,
            needs_fine_ticks: plan.baseline.threads > 1 || survey.asleep > NOTICEABLE_SLEEP,
            checkpoints,
            checkpoint_seconds: 0.0,
            debug_registers: Ok(()),
            watches: early_masking.clone().and(harmless),
            early_masking,
            deadlocks: proofs,
        }
    }

    /// For a replay, which goes to its end unless it is stuck.
    pub fn for_replay(plan: &Plan) -> Self {
        let baseline = plan.baseline;
        Self {
            audits: false,
            needs_fine_ticks: baseline.threads > 1 || baseline.cpu_seconds < 0.95 * baseline.seconds,
            checkpoints: Err(Refusal::TurnedOff),
            checkpoint_seconds: 0.0,
            early_masking: Err(Refusal::TurnedOff),
            debug_registers: Ok(()),
            watches: Err(Refusal::TurnedOff),
            deadlocks: Ok(()),
        }
    }

    /// Proving from its code that a register is not read.
    pub(super) fn reading_code(&self, run: &Run) -> Permit {
        self.early_masking.clone().and(without_hazard(run.observed.hazard))
    }

    /// Proving from the run's course that a value is not read, or leaves no trace.
    pub(super) fn watching(&self, run: &Run) -> Permit {
        self.watches.clone().and(without_hazard(run.observed.hazard))
    }

    /// Taking it that only the run's own threads can end their waits.
    pub(super) fn proving_deadlock(&self, run: &Run) -> Permit {
        self.deadlocks.clone().and(without_hazard(run.observed.hazard))
    }

    /// A line for `check` and the campaign's header.
    pub(super) fn describe_early_verdicts(&self) -> String {
        let state = match (&self.early_masking, &self.watches, &self.debug_registers) {
            (Err(why @ (Refusal::TurnedOff | Refusal::FailedControl)), ..) => format!("off ({why})"),
            (Err(why), ..) => format!("deadlocks only ({why})"),
            (_, Err(why), _) => format!("unchanged values only ({why})"),
            (.., Err(why)) => format!("none for values in memory ({why})"),
            _ if self.audits => "audited, each against its whole run".into(),
            _ => "on".into(),
        };
        format!("early verdicts: {state}")
    }
}

fn refuse_if(applies: bool, refusal: Refusal) -> Permit {
    if applies { Err(refusal) } else { Ok(()) }
}

fn without_hazard(hazard: Option<Hazard>) -> Permit {
    hazard.map_or(Ok(()), |hazard| Err(Refusal::Hazard(hazard)))
}
