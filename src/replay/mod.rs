//! Takes a fresh run to the moment of a recorded fault, and repeats the fault. `docs/replay.md` explains how.

mod check;
mod search;
mod twin;

use std::{path::Path, process::Command};

use anyhow::{Context, Result};

use self::search::{Found, Search};
use crate::{
    engine::native::{
        Job, Native, inspect,
        point::Point,
        process::Execution,
        strike::{Aimed, Striker, thread_of},
        tactics::Tactics,
    },
    engine::{Draft, Plan},
    fault::{Fault, Model, Site},
    gdbserver::Debugger,
    outcome::{Outcome, Verdict},
    seed::Stream,
    site::OutOfSight,
    sys::interrupt,
    trial::{Finding, Trial},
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
    striker: &'a Striker<'a>,
    run: Execution,
    aimed: Aimed,
    is_exact: bool,
    account: String,
}

impl Native {
    /// Gives `then` the stopped run, or `None` if nothing like the recorded fault turns up.
    pub fn replay<T>(
        &self,
        scratch: &Path,
        plan: &Plan,
        recorded: &Recorded,
        then: impl FnOnce(Option<Stopped>) -> Result<T>,
    ) -> Result<T> {
        let job = Job { engine: self, scratch: scratch.to_owned() };
        let mut tactics = Tactics::default();
        tactics.irregular = plan.baseline.threads > 1 || plan.baseline.cpu_seconds < 0.95 * plan.baseline.seconds;
        tactics.deadlocks = true;
        // A lone process has loaded its sanitizer by the time of the fault.
        job.find_sanitizers(if plan.baseline.threads > 1 { plan.schedule.deadline } else { recorded.time })?;
        self.survey().script_seconds = plan.baseline.wall_seconds;
        let striker = Striker { job: &job, plan, tactics: &tactics };
        then(recorded.reach(&striker)?)
    }
}

impl Recorded<'_> {
    fn reach<'a>(&self, striker: &'a Striker<'a>) -> Result<Option<Stopped<'a>>> {
        if let Some(hit) = self.hit {
            return self.at_hit(striker, hit);
        }
        let why = match self.point.map(Point::parse).transpose()? {
            Some(point) => match self.at_point(striker, &point) {
                Ok(stopped) => return Ok(Some(stopped)),
                Err(error) => format!("the recorded point was not found: {error:#}"),
            },
            None if striker.plan.baseline.threads > 1 => "the program has several threads or processes".into(),
            None => "the run has no recorded point, which takes the ptrace engine and fixed addresses".into(),
        };
        interrupt::check()?;
        self.near_time(striker, &why)
    }

    fn at_point<'a>(&self, striker: &'a Striker<'a>, point: &Point) -> Result<Stopped<'a>> {
        let before = hex::decode(&self.fault.before)?;
        let after = hex::decode(&self.fault.after)?;
        let Found { mut run, tid, equals, has_rival, matching, compared } =
            Search { striker, point, before: &before }.find(self.time)?;
        run.clock.seconds = self.time;
        run.bounds.deadline = striker.plan.schedule.deadline;
        let found = point.target.read(tid)?;
        let corrupted = match striker.job.engine.settings.population.model {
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
            striker,
            run,
            aimed: Aimed { target: point.target.clone(), before: found, after: corrupted, fault },
            is_exact: doubt.is_none(),
            account: doubt
                .unwrap_or_else(|| format!("{evidence}, more than at any other pass through {:#x}", point.pc)),
        })
    }

    fn at_hit<'a>(&self, striker: &'a Striker<'a>, hit: u64) -> Result<Option<Stopped<'a>>> {
        let mut run = striker.start()?;
        if !striker.reach(&mut run, hit as f64)? {
            return Ok(None);
        }
        let Some(aimed) = self.choose_again(striker, &mut run)? else { return Ok(None) };
        let Arrival { is_exact, account, .. } = self.judge_hit(&aimed.fault, hit, run.observed.most_threads > 1);
        Ok(Some(Stopped { striker, run, aimed, is_exact, account }))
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

    fn near_time<'a>(&self, striker: &'a Striker<'a>, why: &str) -> Result<Option<Stopped<'a>>> {
        let is_variable = striker.job.engine.settings.population.site == Site::Variable;
        for (attempt, spacing) in NEARBY_SPACINGS.into_iter().enumerate() {
            let mut run = striker.start()?;
            let spacing = (spacing * striker.plan.baseline.seconds).max(50e-6);
            let head_start = if attempt == 0 { 0.0 } else { spacing * f64::from(NEARBY_STOPS / 2) };
            let mut goal = (self.time - head_start).max(0.0);
            for _ in 0..NEARBY_STOPS {
                if !striker.reach(&mut run, goal)? {
                    break;
                }
                let chosen =
                    self.choose_again(striker, &mut run).or_else(|error| error.downcast().map(|OutOfSight(_)| None))?;
                let aimed = chosen.filter(|aimed| {
                    is_same_place(self.fault, &aimed.fault)
                        && (!is_variable || self.fault.function == aimed.fault.function)
                });
                if let Some(aimed) = aimed {
                    let account = format!("{why}; stopped after {:.6} s", run.clock.seconds);
                    return Ok(Some(Stopped { striker, run, aimed, is_exact: false, account }));
                }
                goal = run.clock.seconds + spacing;
            }
        }
        Ok(None)
    }

    /// The draw's own generator makes the same choice wherever the same things are on offer.
    fn choose_again(&self, striker: &Striker, run: &mut Execution) -> Result<Option<Aimed>> {
        let stream = Stream::new(striker.plan.seed, striker.plan.section, self.iteration);
        striker.choose(run, &mut stream.draw(self.draws.checked_sub(1).context("the run's record has no draws")?).1)
    }
}

fn is_same_place(one: &Fault, other: &Fault) -> bool {
    one.expression == other.expression && (one.expression.is_some() || one.register == other.register)
}

impl Stopped<'_> {
    pub fn arrival(&self) -> Arrival {
        Arrival { is_exact: self.is_exact, account: self.account.clone(), fault: self.aimed.fault.clone() }
    }

    /// Makes the fault one that changes nothing.
    pub fn spare(&mut self) {
        self.aimed.after.clone_from(&self.aimed.before);
    }

    /// Writes the fault, and follows the run to its verdict.
    pub fn finish(self) -> Result<Finding> {
        let trial = Draft { time: Some(self.run.clock.seconds), ..Draft::new(0, Verdict::new(Outcome::Masked)) };
        Ok(Trial::from(self.striker.strike(self.run, &self.aimed, trial, None)?).finding)
    }

    /// Writes the fault, and lets the user drive the run from `gdb`. Calls `ended` if it gets to its end.
    pub fn debug(self, gdb: Command, ended: &mut dyn FnMut(&Finding) -> Result<()>) -> Result<()> {
        let Self { striker, mut run, aimed, .. } = self;
        let tid = thread_of(&run, &aimed)?;
        run.remove_breakpoints()?;
        aimed.target.write(tid, &aimed.after)?;
        run.note_fault(tid);
        striker.release(&mut run)?;
        run.bounds.deadline = f64::INFINITY;
        let mut debugger = Debugger::start(gdb, &striker.job.scratch, tid, &aimed.fault)?;
        let ending = debugger.serve(&mut run, tid)?;
        match ending.clone() {
            Some(ending) => {
                let (remains, _) = striker.job.finish(run, ending)?;
                let finding = Finding::new(striker.plan.judge.verdict(&remains)?, vec![]);
                ended(&Finding { stderr: remains.stderr, ..finding })?;
            }
            None => drop(run),
        }
        debugger.close(ending.as_ref())
    }
}
