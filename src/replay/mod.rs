//! Takes a fresh run to the moments of its recorded faults, and repeats them. `docs/replay.md` explains how.

mod instrumentation;
mod moment;
mod recorded;
mod search;

use std::{path::Path, process::Command};

use anyhow::Result;

use self::moment::{AtMoment, Lost, Moments};
pub use self::recorded::{Arrival, Recorded, judge_hit};
use crate::{
    config::Population,
    engine::{
        Plan,
        native::{
            Setup, delivery,
            fault::{self, Action},
            golden,
            policy::Policy,
            process::Run,
            runner::Runner,
            spawner::Spawner,
            trial::{self, Faults},
        },
    },
    gdbserver::Debugger,
    outcome::Verdict,
    trial::Finding,
};

/// A run that is stopped at the moment of its last fault, and has yet to take that.
pub struct Stopped<'a> {
    runner: Runner<'a>,
    run: Run,
    fault: Box<dyn Action>,
    pub arrivals: Vec<Arrival>,
}

/// Makes a run without a fault, which must come before [`replay`], and gives its verdict.
pub fn rehearse(setup: &Setup, scratch: &Path, plan: &Plan) -> Result<Verdict> {
    setup.survey().script_seconds = plan.baseline.wall_seconds;
    golden::rehearse(&Spawner::new(setup, scratch), plan)
}

/// Gives `then` the stopped run, or `None` if nothing like a recorded fault turns up. One that is not `with_fault` stops
/// at the first moment, and its fault changes nothing.
pub fn replay<T>(
    (setup, scratch): (&Setup, &Path),
    plan: &Plan,
    recorded: &Recorded,
    with_fault: bool,
    then: impl FnOnce(Option<Stopped>) -> Result<T>,
) -> Result<T> {
    let spawner = Spawner::new(setup, scratch);
    let runner = Runner { spawner: &spawner, plan, policy: &Policy::for_replay(plan) };
    let last = if with_fault { recorded.injections.len() - 1 } else { 0 };
    let reached =
        Moments::new(runner, recorded).reach(last).map(Some).or_else(|error| error.downcast().map(|Lost| None))?;
    then(reached.map(|AtMoment { run, mut chosen, arrivals }| {
        let fault = if with_fault {
            runner.action(chosen)
        } else {
            chosen.change.after.clone_from(&chosen.change.before);
            fault::action(&Population::default(), chosen)
        };
        Stopped { runner, run, fault, arrivals }
    }))
}

impl Stopped<'_> {
    /// Applies the fault, and follows the run to its verdict.
    pub fn finish(self) -> Result<Finding> {
        trial::finish(self.runner, self.run, Faults { first: self.fault, later: &[], injections: vec![] })
    }

    /// Applies the fault, and lets the user drive the run from `gdb`. Calls `ended` if it gets to its end.
    pub fn debug(self, gdb: Command, ended: &mut dyn FnMut(&Finding) -> Result<()>) -> Result<()> {
        let Self { runner, mut run, fault: mut action, .. } = self;
        let place = action.chosen().change.target.clone();
        let (tid, process) = run.tasks.numbered(place.thread).map(|(tid, thread)| (tid, thread.process))?;
        let others = run.tasks.living().filter(|(other, thread)| *other != tid && thread.process == process);
        let threads = Vec::from_iter([tid].into_iter().chain(others.map(|(other, _)| other)));
        let fault = action.chosen().fault.clone();
        run.remove_breakpoints()?;
        delivery::apply(&mut run, action.as_mut())?;
        runner.release(&mut run)?;
        run.deadline.seconds = f64::INFINITY;
        let mut debugger = Debugger::start(gdb, &runner.spawner.scratch, &threads, &fault, &place)?;
        let ending = debugger.serve(&mut run)?;
        match ending.clone() {
            Some(ending) => {
                let (verdict, stderr) = runner.judge(run, ending)?;
                ended(&Finding { stderr, ..Finding::new(verdict, vec![]) })?;
            }
            None => drop(run),
        }
        debugger.close(ending.as_ref())
    }
}
