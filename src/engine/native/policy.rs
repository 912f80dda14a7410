//! Which shortcuts a section allows, and a run at its stop. Each refusal has its reason.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{OnceLock, atomic::AtomicBool},
};

use super::{
    golden_trace::GoldenTrace,
    point,
    process::{Epilogues, Hazard, Observed, Run, checkpoint::ExtraHazards, kernel_state},
    setup::Survey,
    spot_check::SpotCheck,
};
use crate::{
    config::{Settings, Shortcuts},
    engine::Plan,
    site::is_launcher,
    tracer::{SignalSets, Tid, host::Lack},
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
    Host(Lack),
    StuckBit,
    FailedControl,
    /// For this share of its time.
    Sleeps(f64),
    ShortProgram,
    FewInjections,
    /// The seconds that one checkpoint takes.
    TooCostly(f64),
    UnsteadyLeader,
    /// By this share, a checkpoint takes longer over its windows than a whole run.
    ColdCaches(f64),
    /// With the outcome of a run whose clocks jumped.
    DependsOnClock(&'static str),
    /// How often a run read them.
    PacedByClock {
        usual: u64,
        with_jumps: u64,
    },
    /// With the outcome of a run whose readings were counted.
    UntestableClock(&'static str),
    CannotFork(String),
    DiffersFromGold,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TurnedOff => write!(f, "shortcuts = off"),
            Self::Hazard(hazard) => write!(f, "the program {hazard}"),
            Self::Script(key) => write!(f, "{key} must run with each run"),
            Self::FailedControl => write!(f, "the self-check has found one wrong in this campaign"),
            Self::StuckBit => write!(f, "a stuck bit outlasts every write"),
            Self::Host(lack) => lack.fmt(f),
            Self::Sleeps(share) => write!(f, "the program sleeps for {:.0}% of its time", 100.0 * share),
            Self::ShortProgram => write!(f, "the program is too short to gain from them"),
            Self::FewInjections => write!(f, "too few injections to gain from them"),
            Self::TooCostly(seconds) => {
                write!(f, "copying its memory and files costs {:.0} ms, about as much as it saves", 1e3 * seconds)
            }
            Self::ColdCaches(share) => write!(
                f,
                "a fork's cold caches make the windows {:.0}% longer, which would shift the moments; windows of 10 ms in all get them",
                100.0 * share
            ),
            Self::UnsteadyLeader => {
                write!(f, "in three tries, a run that was stopped on its way ended early or wrongly")
            }
            Self::DependsOnClock(outcome) => {
                write!(f, "the program goes by its clock: it ended as {outcome} when that jumped, as a leader's does")
            }
            Self::PacedByClock { usual, with_jumps } => write!(
                f,
                "the program read its clock {usual} times, but {with_jumps} times when that jumped, as a leader's does"
            ),
            Self::UntestableClock(outcome) => {
                write!(f, "a run whose readings of the clock were counted ended as {outcome}")
            }
            Self::CannotFork(why) => write!(f, "the program cannot be copied: {why}"),
            Self::DiffersFromGold => write!(f, "an unfaulted copy differed from the gold"),
        }
    }
}

/// Where a run can wait for its checkpoints, without the jump of its clocks changing it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Waits {
    Anywhere,
    /// At the start of its first window.
    AtWindow,
}

pub struct Policy {
    /// The proofs that are checked against their whole runs.
    pub(super) audits: SpotCheck,
    /// The checkpoints' failures that are checked against an unfaulted checkpoint.
    pub(super) pairs: SpotCheck,
    /// See [`Bounds::needs_fine_ticks`](super::process::Bounds::needs_fine_ticks).
    pub needs_fine_ticks: bool,
    pub checkpoints: Permit,
    /// What copy-on-write adds to a checkpoint's run.
    pub checkpoint_seconds: f64,
    /// The time on a run's clock before which a checkpoint would only be dropped.
    pub first_checkpoint: f64,
    /// A fault has led one checkpoint to a hazard and not the next, so no more are made.
    pub(super) meets_hazards_by_chance: AtomicBool,
    /// They are made at the first window, and not at their moments, until one is dropped.
    pub(super) forks_at_window: AtomicBool,
    pub(super) waits: Waits,
    /// The most trials that share one run's way to that window.
    pub(super) trials_of_a_start: usize,
    /// Calling a fault masked without judging its run.
    pub early_masking: Permit,
    /// Whether watchpoints show every read on this host.
    pub debug_registers: Permit,
    /// Their breakpoints are not yet set while a checkpoint is stepped.
    pub detects_functions: bool,
    /// One job makes it while the others begin their trials.
    pub(super) trace: OnceLock<GoldenTrace>,
    pub(super) epilogues: Epilogues,
    pub(super) extra_hazards: ExtraHazards,
    /// What the golden runs met, after which a process has no proof but that of an unchanged value.
    exposure: Option<Hazard>,
    /// The programs in which golden runs handled a signal.
    handling_programs: BTreeSet<String>,
    /// One of them is no launcher.
    handles_signals: bool,
    watches: Permit,
    deadlocks: Permit,
    /// Every run stops for the calls that are not listed.
    sees_hazards: bool,
    /// Only if a lone thread runs, and no stuck bit needs the debug registers.
    may_count_passes: bool,
}

impl Policy {
    /// Takes away what rests on a mechanism that does not work here.
    pub(super) fn fit_to_host(&mut self, threads: u32) {
        use super::host;
        self.debug_registers = host::allows_watches().map_err(Refusal::Host);
        self.checkpoints = self.checkpoints.clone().and(host::allows_checkpoints(threads).map_err(Refusal::Host));
        self.deadlocks = self.deadlocks.clone().and(host::allows_deadlock_proofs().map_err(Refusal::Host));
    }

    /// As far as the golden runs tell.
    pub(super) fn new(settings: &Settings, survey: &Survey, plan: &Plan) -> Self {
        let on = refuse_if(settings.shortcuts == Shortcuts::Off, Refusal::TurnedOff);
        let harmless = survey.observed.hazard.clone().map_or(Ok(()), |hazard| Err(Refusal::Hazard(hazard)));
        let sees_hazards = if survey.has_unseen_hazards { harmless.clone() } else { Ok(()) };
        let is_audit = settings.shortcuts == Shortcuts::Audit;
        let proofs = on.clone().and(refuse_if(plan.distrusted.early_verdicts, Refusal::FailedControl));
        let early_masking =
            proofs.clone().and(refuse_if(settings.pos_exec_script.is_some(), Refusal::Script("posExecScript")));
        let early_masking = early_masking.and(refuse_if(settings.population.model.is_stuck(), Refusal::StuckBit));
        // A lone thread is awake at each of a sweep's stops.
        let may_stop_asleep = !settings.is_sweep || plan.baseline.threads > 1;
        let asleep = survey.asleep_in_windows;
        let may_count_passes = on.is_ok() && plan.baseline.threads == 1 && !settings.population.model.is_stuck();
        let checkpoints = (on.and(harmless))
            .and(refuse_if(plan.distrusted.checkpoints, Refusal::FailedControl))
            .and(refuse_if(settings.pre_exec_script.is_some(), Refusal::Script("preExecScript")))
            .and(refuse_if(asleep > TOO_MUCH_SLEEP && may_stop_asleep, Refusal::Sleeps(asleep)))
            .and(refuse_if(plan.baseline.seconds < SHORTEST_RUN && !settings.is_sweep, Refusal::ShortProgram))
            .and(refuse_if(plan.injections < FEWEST_INJECTIONS, Refusal::FewInjections));
        let Observed { exposure, handling_programs, modules, .. } = &survey.observed;
        let unseen_exposure =
            exposure.clone().or(survey.observed.hazard.clone()).filter(|_| survey.has_unseen_exposures);
        let watches = early_masking.clone().and(unseen_exposure.map_or(Ok(()), |hazard| Err(Refusal::Hazard(hazard))));
        let mut programs = modules.iter().filter(|loaded| loaded.is_executable && !is_launcher(&loaded.path));
        let handles_signals = programs.any(|loaded| handling_programs.iter().any(|name| loaded.path.ends_with(name)));
        Self {
            audits: SpotCheck::audits(is_audit),
            pairs: SpotCheck::pairs(is_audit),
            needs_fine_ticks: plan.baseline.threads > 1 || survey.asleep > NOTICEABLE_SLEEP,
            checkpoints,
            checkpoint_seconds: 0.0,
            first_checkpoint: 0.0,
            meets_hazards_by_chance: false.into(),
            forks_at_window: false.into(),
            waits: Waits::Anywhere,
            trials_of_a_start: usize::MAX,
            debug_registers: Ok(()),
            detects_functions: !settings.detect_functions.is_empty(),
            trace: OnceLock::new(),
            epilogues: Epilogues::default(),
            extra_hazards: ExtraHazards {
                wrapped_death: settings.success.is_set() || (settings.is_sweep && settings.population.count > 1),
                clock_reading: settings.success.is_set() && settings.is_sweep && survey.clock_readings != Some(0),
            },
            exposure: exposure.clone(),
            handling_programs: handling_programs.clone(),
            handles_signals,
            watches,
            early_masking,
            deadlocks: proofs.and(sees_hazards),
            sees_hazards: !survey.has_unseen_hazards,
            may_count_passes,
        }
    }

    /// For a replay, which goes to its end unless it is stuck.
    pub fn for_replay(plan: &Plan) -> Self {
        let baseline = plan.baseline;
        Self {
            audits: SpotCheck::audits(false),
            pairs: SpotCheck::pairs(false),
            needs_fine_ticks: baseline.threads > 1 || baseline.cpu_seconds < 0.95 * baseline.seconds,
            checkpoints: Err(Refusal::TurnedOff),
            checkpoint_seconds: 0.0,
            first_checkpoint: 0.0,
            meets_hazards_by_chance: false.into(),
            forks_at_window: false.into(),
            waits: Waits::Anywhere,
            trials_of_a_start: usize::MAX,
            early_masking: Err(Refusal::TurnedOff),
            debug_registers: Ok(()),
            detects_functions: true,
            trace: OnceLock::new(),
            epilogues: Epilogues::default(),
            extra_hazards: ExtraHazards::default(),
            exposure: None,
            handling_programs: BTreeSet::new(),
            handles_signals: false,
            watches: Err(Refusal::TurnedOff),
            deadlocks: Ok(()),
            sees_hazards: true,
            may_count_passes: false,
        }
    }

    /// Proving that a register is not read. A signal's handler could read it from its context.
    pub(super) fn allows_register_proof(&self, run: &Run, tid: Tid) -> bool {
        let program = run.tasks.program(run.tasks.process_of(tid)).unwrap_or_default();
        let has_handled = self.handling_programs.contains(program) || run.observed.handling_programs.contains(program);
        !has_handled && self.allows_watch(run, tid)
    }

    /// Proving from the run's course that the private memory of this thread's process is not read.
    pub(super) fn allows_watch(&self, run: &Run, tid: Tid) -> bool {
        let process = run.tasks.process_of(tid);
        let Observed { traces_itself, may_expose_others, .. } = run.observed;
        self.watches.is_ok() && !traces_itself && !may_expose_others && kernel_state::exposure(run, process).is_none()
    }

    /// Whether a traced run could settle any fault.
    pub(super) fn may_use_trace(&self) -> bool {
        self.watches.is_ok() && self.debug_registers.is_ok() && self.sees_hazards
    }

    /// Taking the traced run's future for that of a run in the same state.
    pub(super) fn allows_rejoining(&self, run: &Run, tid: Tid) -> bool {
        run.tasks.living().count() == 1 && !run.has_set_timer() && self.allows_register_proof(run, tid)
    }

    /// Going to a hit by the executions of its address, which a debug register counts, and not by steps. Other tasks
    /// would not be counted, and an instruction that a handler makes run again would count otherwise.
    pub(super) fn allows_pass_counting(&self, run: &Run) -> bool {
        let is_plain = |tid| point::has_fixed_addresses(tid) && SignalSets::of(tid).caught == 0;
        self.may_count_passes
            && self.debug_registers.is_ok()
            && run.tasks.living().count() == 1
            && run.thread_at_hit().is_some_and(is_plain)
    }

    /// Taking it that only the run's own threads can end their waits.
    pub(super) fn allows_deadlock_proof(&self, run: &Run) -> bool {
        let is_alone = |mappings: Vec<_>| !mappings.iter().any(|mapping| kernel_state::is_shared(run, mapping));
        self.deadlocks.is_ok()
            && !run.has_set_timer()
            && run.observed.hazard.is_none()
            && !run.observed.traces_itself
            && run.tasks.processes().into_iter().all(|process| kernel_state::mappings(run, process).is_ok_and(is_alone))
    }

    /// Taking it that nothing but its own instructions changes the run.
    pub(super) fn allows_repetition_proof(&self, run: &Run) -> bool {
        let outlasts_deadline =
            |process| kernel_state::cpu_limit_seconds(process).is_ok_and(|it| it > run.deadline.seconds);
        run.tasks.living().count() == 1
            && run.next_fault_end().is_none()
            && self.allows_deadlock_proof(run)
            && run.tasks.processes().into_iter().all(outlasts_deadline)
    }

    /// A line for `check` and the campaign's header.
    pub(super) fn describe_early_verdicts(&self) -> String {
        let state = match (&self.early_masking, &self.watches) {
            (Err(why @ (Refusal::TurnedOff | Refusal::FailedControl)), _) => format!("off ({why})"),
            (Err(why), _) if self.deadlocks.is_err() => format!("off ({why})"),
            (Err(why), _) => format!("hangs only ({why})"),
            (_, Err(why)) => format!("unchanged values only ({why})"),
            _ => {
                let state = if self.audits.takes_all() { "audited, each against its whole run" } else { "on" };
                let limits = [
                    self.debug_registers.as_ref().err().map(|why| format!("none for values in memory ({why})")),
                    self.handles_signals.then(|| format!("none for registers (the program {})", Hazard::HandledSignal)),
                    self.exposure.as_ref().map(|hazard| format!("unchanged values only once the program {hazard}")),
                ];
                let limits = Vec::from_iter(limits.into_iter().flatten());
                if limits.is_empty() { state.into() } else { limits.join("; ") }
            }
        };
        format!("early verdicts: {state}")
    }
}

fn refuse_if(applies: bool, refusal: Refusal) -> Permit {
    if applies { Err(refusal) } else { Ok(()) }
}
