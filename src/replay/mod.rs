//! Takes a fresh run to the moment of a recorded fault, and repeats the fault. `docs/replay.md` explains how.

mod instrumentation;
mod search;

use std::{path::Path, process::Command};

use anyhow::{Context, Result};

use self::search::{Found, Search};
use crate::{
    engine::{
        Plan,
        native::{
            Setup, delivery,
            fault::{Change, Chosen},
            golden, inspect,
            point::Point,
            policy::Policy,
            process::Run,
            runner::Runner,
            spawner::Spawner,
            trial,
        },
    },
    fault::{Fault, Model, Site},
    gdbserver::Debugger,
    outcome::Verdict,
    sampling::Moment,
    seed::Stream,
    site::OutOfSight,
    sys::interrupt,
    trial::Finding,
};

/// With less of its recorded state matching, a pass is not taken for the point even if no other comes close.
const ENOUGH_EVIDENCE: f64 = 0.7;
/// Where only the time is known, each run tries this many stops, this share of a run apart. Each further run starts
/// earlier and spaces them wider.
const NEARBY_STOPS: u32 = 200;
const NEARBY_SPACINGS: [f64; 4] = [1e-4, 3e-4, 1e-3, 5e-3];

/// What a record says of its fault.
pub struct Recorded<'a> {
    pub iteration: u64,
    pub draws: u32,
    pub time: f64,
    pub hit: Option<u64>,
    pub point: Option<&'a str>,
    pub fault: &'a Fault,
}

/// Where a replay has stopped.
pub struct Arrival {
    /// It is the very pass through the very instruction, and the value is as recorded.
    pub is_exact: bool,
    /// The evidence for that, or why it is not so.
    pub account: String,
    /// With the values of this run.
    pub fault: Fault,
}

/// A run that is stopped at its fault's moment, and still undisturbed.
pub struct Stopped<'a> {
    runner: Runner<'a>,
    run: Run,
    chosen: Chosen,
    is_exact: bool,
    account: String,
}

/// Makes a run without a fault, which must come before [`replay`], and gives its verdict.
pub fn rehearse(setup: &Setup, scratch: &Path, plan: &Plan) -> Result<Verdict> {
    setup.survey().script_seconds = plan.baseline.wall_seconds;
    golden::rehearse(&Spawner::new(setup, scratch), plan)
}

/// Gives `then` the stopped run, or `None` if nothing like the recorded fault turns up.
pub fn replay<T>(
    setup: &Setup,
    scratch: &Path,
    plan: &Plan,
    recorded: &Recorded,
    then: impl FnOnce(Option<Stopped>) -> Result<T>,
) -> Result<T> {
    let spawner = Spawner::new(setup, scratch);
    then(recorded.reach(Runner { spawner: &spawner, plan, policy: &Policy::for_replay(plan) })?)
}

impl Recorded<'_> {
    fn reach<'a>(&self, runner: Runner<'a>) -> Result<Option<Stopped<'a>>> {
        if let Some(hit) = self.hit {
            return self.at_hit(runner, hit);
        }
        let why = match self.point.map(Point::parse).transpose()? {
            Some(point) => match self.at_point(runner, &point) {
                Ok(stopped) => return Ok(Some(stopped)),
                Err(error) => format!("the recorded point was not found: {error:#}"),
            },
            None if runner.plan.baseline.threads > 1 => "the program has several threads or processes".into(),
            None => "the run has no recorded point, which takes the ptrace engine and fixed addresses".into(),
        };
        interrupt::check()?;
        self.near_time(runner, &why)
    }

    fn at_point<'a>(&self, runner: Runner<'a>, point: &Point) -> Result<Stopped<'a>> {
        let before = hex::decode(&self.fault.before)?;
        let after = hex::decode(&self.fault.after)?;
        let Found { mut run, tid, equals, has_rival, matching, compared } =
            Search { runner, point, before: &before }.find(self.time)?;
        run.clock.seconds = self.time;
        run.deadline.seconds = runner.plan.schedule.deadline;
        let found = point.target.read(tid)?;
        let corrupted = match runner.spawner.setup.settings.population.model {
            Model::Zero | Model::Random => after,
            _ => found.iter().zip(before.iter().zip(&after)).map(|(found, (old, new))| found ^ old ^ new).collect(),
        };
        let evidence = format!("{matching} of {compared} recorded values match");
        let doubt = match equals {
            _ if (matching as f64) < ENOUGH_EVIDENCE * compared as f64 => Some(format!("only {evidence}")),
            _ if found != before => Some("the value to corrupt is not the same in every run".into()),
            Some(1) if has_rival => Some("another pass has a recorded value that this one lacks".into()),
            Some(1) => None,
            Some(equals) => Some(format!("{equals} passes look alike, and this is the nearest in time")),
            None => Some("too many passes look alike to weigh them all".into()),
        };
        let before = hex::encode(&found);
        let after = hex::encode(&corrupted);
        let backtrace = inspect::backtrace(tid)?;
        let fault = Fault { before, after, backtrace, ..self.fault.clone() };
        Ok(Stopped {
            runner,
            run,
            chosen: Chosen { change: Change { target: point.target.clone(), before: found, after: corrupted }, fault },
            is_exact: doubt.is_none(),
            account: doubt
                .unwrap_or_else(|| format!("{evidence}, more than at any other pass through {:#x}", point.pc)),
        })
    }

    fn at_hit<'a>(&self, runner: Runner<'a>, hit: u64) -> Result<Option<Stopped<'a>>> {
        let mut run = runner.start()?;
        if !runner.reach(&mut run, Moment::Hit(hit))? {
            return Ok(None);
        }
        let Some(chosen) = self.choose_again(runner, &mut run)? else { return Ok(None) };
        let Arrival { is_exact, account, .. } = self.judge_hit(&chosen.fault, hit, run.observed.most_threads > 1);
        Ok(Some(Stopped { runner, run, chosen, is_exact, account }))
    }

    /// Weighs a fault that was chosen anew at the recorded hit of `injectAt`.
    pub fn judge_hit(&self, fault: &Fault, hit: u64, has_threads: bool) -> Arrival {
        let doubt = if has_threads {
            Some("threads may get there in any order")
        } else if !is_same_place(self.fault, fault)
            || (fault.expression.is_none() && fault.address != self.fault.address)
        {
            Some("the choice fell elsewhere")
        } else {
            (self.fault.before != fault.before).then_some("the value to corrupt is not the same in every run")
        };
        let account =
            format!("hit {hit} of injectAt{}", doubt.map(|doubt| format!(", but {doubt}")).unwrap_or_default());
        Arrival { is_exact: doubt.is_none(), account, fault: fault.clone() }
    }

    fn near_time<'a>(&self, runner: Runner<'a>, why: &str) -> Result<Option<Stopped<'a>>> {
        let is_variable = runner.spawner.setup.settings.population.site == Site::Variable;
        for (attempt, spacing) in NEARBY_SPACINGS.into_iter().enumerate() {
            let mut run = runner.start()?;
            let spacing = (spacing * runner.plan.baseline.seconds).max(50e-6);
            let head_start = if attempt == 0 { 0.0 } else { spacing * f64::from(NEARBY_STOPS / 2) };
            let mut goal = (self.time - head_start).max(0.0);
            for _ in 0..NEARBY_STOPS {
                if !runner.reach(&mut run, Moment::Time(goal))? {
                    break;
                }
                let chosen =
                    self.choose_again(runner, &mut run).or_else(|error| error.downcast().map(|OutOfSight(_)| None))?;
                let chosen = chosen.filter(|chosen| {
                    is_same_place(self.fault, &chosen.fault)
                        && (!is_variable || self.fault.function == chosen.fault.function)
                });
                if let Some(chosen) = chosen {
                    let account = format!("{why}; stopped after {:.6} s", run.clock.seconds);
                    return Ok(Some(Stopped { runner, run, chosen, is_exact: false, account }));
                }
                goal = run.clock.seconds + spacing;
            }
        }
        Ok(None)
    }

    /// The draw's own generator makes the same choice wherever the same things are on offer.
    fn choose_again(&self, runner: Runner, run: &mut Run) -> Result<Option<Chosen>> {
        let stream = Stream::new(runner.plan.seed, runner.plan.section, self.iteration);
        runner.choose(
            run,
            None,
            &mut stream.draw(self.draws.checked_sub(1).context("the run's record has no draws")?).1,
        )
    }
}

/// Older records name no rank or program.
fn is_same_place(recorded: &Fault, other: &Fault) -> bool {
    (recorded.rank.is_none() || recorded.rank == other.rank)
        && (recorded.program.is_none() || recorded.program == other.program)
        && recorded.expression == other.expression
        && (recorded.expression.is_some() || recorded.register == other.register)
}

impl Stopped<'_> {
    pub fn arrival(&self) -> Arrival {
        Arrival { is_exact: self.is_exact, account: self.account.clone(), fault: self.chosen.fault.clone() }
    }

    /// Makes the fault one that changes nothing.
    pub fn spare(&mut self) {
        self.chosen.change.after.clone_from(&self.chosen.change.before);
    }

    /// Writes the fault, and follows the run to its verdict.
    pub fn finish(self) -> Result<Finding> {
        let first = self.runner.action(self.chosen);
        let injections = vec![delivery::injection(self.runner, &self.run, first.as_ref(), None)];
        trial::finish(self.runner, self.run, trial::Faults { first, later: &[], injections })
    }

    /// Writes the fault, and lets the user drive the run from `gdb`. Calls `ended` if it gets to its end.
    pub fn debug(self, gdb: Command, ended: &mut dyn FnMut(&Finding) -> Result<()>) -> Result<()> {
        let Self { runner, mut run, chosen, .. } = self;
        let place = chosen.change.target.clone();
        let (tid, process) = run.tasks.numbered(place.thread).map(|(tid, thread)| (tid, thread.process))?;
        let others = run.tasks.living().filter(|(other, thread)| *other != tid && thread.process == process);
        let threads = Vec::from_iter([tid].into_iter().chain(others.map(|(other, _)| other)));
        let fault = chosen.fault.clone();
        run.remove_breakpoints()?;
        delivery::apply(&mut run, runner.action(chosen).as_mut())?;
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
