//! Takes a fresh run through a record's faults, up to the moment of one.

use std::{
    cell::{Cell, OnceCell},
    fmt,
};

use anyhow::{Context, Result, bail};

use super::{
    recorded::{Arrival, Recorded, is_same_place, judge_hit},
    search::{Found, Route, Search},
};
use crate::{
    engine::native::{
        delivery,
        fault::{Change, Chosen},
        inspect,
        point::Point,
        process::Run,
        runner::Runner,
    },
    fault::{Fault, Model, Site},
    sampling::Moment,
    site::OutOfSight,
    sys::interrupt,
    tracer::Tid,
};

/// With less of its recorded state matching, a pass is not taken for the point even if no other comes close.
const ENOUGH_EVIDENCE: f64 = 0.7;
/// Where only the time is known, each run tries this many stops, this share of a run apart. Each further run starts
/// earlier and spaces them wider.
const NEARBY_STOPS: u32 = 200;
const NEARBY_SPACINGS: [f64; 4] = [1e-4, 3e-4, 1e-3, 5e-3];

/// A run that has taken the earlier faults, and is halted at the moment of the next.
pub struct AtMoment {
    pub run: Run,
    pub chosen: Chosen,
    /// One for each of those faults, and that one.
    pub arrivals: Vec<Arrival>,
}

/// Nothing like a recorded fault turns up.
#[derive(Debug)]
pub struct Lost;

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("no stop near the recorded one offers the same fault")
    }
}

pub struct Moments<'a> {
    runner: Runner<'a>,
    recorded: &'a Recorded<'a>,
    /// For each fault: the way to its point, or why there is none. The search for a later one takes it again and again.
    routes: Vec<OnceCell<Result<Searched, String>>>,
}

struct Searched {
    route: Route,
    /// Why it may be another pass than the recorded one.
    doubt: Option<String>,
    evidence: String,
}

impl<'a> Moments<'a> {
    pub fn new(runner: Runner<'a>, recorded: &'a Recorded<'a>) -> Self {
        Self { runner, recorded, routes: recorded.injections.iter().map(|_| OnceCell::new()).collect() }
    }

    /// Fails with [`Lost`] if it cannot.
    pub fn reach(&self, index: usize) -> Result<AtMoment> {
        let injection = &self.recorded.injections[index];
        if let Some(hit) = injection.hit {
            return self.at_hit(index, hit);
        }
        let why = match (self.routes[index].get(), injection.point.as_deref().map(Point::parse).transpose()?) {
            (Some(Err(why)), _) => why.clone(),
            (_, Some(point)) => match self.at_point(index, &point) {
                Err(error) if !error.is::<Lost>() => {
                    let why = format!("the recorded point was not found: {error:#}");
                    self.routes[index].get_or_init(|| Err(why.clone()));
                    why
                }
                reached => return reached,
            },
            _ if self.runner.plan.baseline.threads > 1 => "the program has several threads or processes".into(),
            _ => "the run has no recorded point, which takes the ptrace engine and fixed addresses".into(),
        };
        interrupt::check()?;
        self.near_time(index, &why)
    }

    /// A run that has just taken the faults before this one.
    fn start(&self, index: usize) -> Result<(Run, Vec<Arrival>)> {
        let Some(earlier) = index.checked_sub(1) else { return Ok((self.runner.start()?, vec![])) };
        let AtMoment { mut run, chosen, arrivals } = self.reach(earlier)?;
        delivery::apply(&mut run, self.runner.action(chosen).as_mut())?;
        run.restart_clock();
        Ok((run, arrivals))
    }

    /// False if the run ends first.
    fn go_to(&self, run: &mut Run, index: usize, moment: Moment) -> Result<bool> {
        match index {
            0 => self.runner.reach(run, moment),
            _ => Ok(self.runner.ending_before(run, moment)?.is_none() && run.settle()?.is_none()),
        }
    }

    fn at_point(&self, index: usize, point: &Point) -> Result<AtMoment> {
        let injection = &self.recorded.injections[index];
        let before = hex::decode(&injection.fault.before)?;
        let after = hex::decode(&injection.fault.after)?;
        let earlier = Cell::new(vec![]);
        let start = || {
            let (run, arrivals) = self.start(index)?;
            earlier.set(arrivals);
            Ok(run)
        };
        let search = Search { runner: self.runner, start: &start, point, before: &before };
        let (mut run, tid, searched) = self.search(index, &search)?;
        run.clock.seconds += injection.time - run.time();
        run.deadline.seconds = self.runner.plan.schedule.deadline;
        let found = point.target.read(tid)?;
        let corrupted = match self.runner.spawner.setup.settings.population.model {
            Model::Zero | Model::Random => after,
            _ => found.iter().zip(before.iter().zip(&after)).map(|(found, (old, new))| found ^ old ^ new).collect(),
        };
        let varies = (found != before).then(|| "the value to corrupt is not the same in every run".to_owned());
        let doubt = searched.doubt.clone().or(varies);
        let backtrace = inspect::backtrace(tid)?;
        let fault =
            Fault { before: hex::encode(&found), after: hex::encode(&corrupted), backtrace, ..injection.fault.clone() };
        let is_exact = doubt.is_none();
        let account = doubt
            .unwrap_or_else(|| format!("{}, more than at any other pass through {:#x}", searched.evidence, point.pc));
        let mut arrivals = earlier.take();
        arrivals.push(Arrival { is_exact, account, fault: fault.clone() });
        let change = Change { target: point.target.clone(), before: found, after: corrupted };
        Ok(AtMoment { run, chosen: Chosen { change, fault }, arrivals })
    }

    fn search(&self, index: usize, search: &Search) -> Result<(Run, Tid, &Searched)> {
        if let Some(Ok(searched)) = self.routes[index].get() {
            let (run, tid, _) =
                search.follow(searched.route)?.context("the program does not run the same way twice")?;
            return Ok((run, tid, searched));
        }
        let Found { run, tid, route, equals, has_rival, matching, compared } =
            search.find(self.recorded.injections[index].time)?;
        let evidence = format!("{matching} of {compared} recorded values match");
        let doubt = match equals {
            _ if (matching as f64) < ENOUGH_EVIDENCE * compared as f64 => Some(format!("only {evidence}")),
            Some(1) if has_rival => Some("another pass has a recorded value that this one lacks".into()),
            Some(1) => None,
            Some(equals) => Some(format!("{equals} passes look alike, and this is the nearest in time")),
            None => Some("too many passes look alike to weigh them all".into()),
        };
        match self.routes[index].get_or_init(|| Ok(Searched { route, doubt, evidence })) {
            Ok(searched) => Ok((run, tid, searched)),
            Err(why) => bail!("{why}"),
        }
    }

    fn at_hit(&self, index: usize, hit: u64) -> Result<AtMoment> {
        let (mut run, mut arrivals) = self.start(index)?;
        if !self.go_to(&mut run, index, Moment::Hit(hit))? {
            bail!(Lost);
        }
        let chosen = self.choose_again(&mut run, index)?.context(Lost)?;
        arrivals.push(judge_hit(self.recorded, index, &chosen.fault, run.observed.most_threads > 1));
        Ok(AtMoment { run, chosen, arrivals })
    }

    fn near_time(&self, index: usize, why: &str) -> Result<AtMoment> {
        let recorded = &self.recorded.injections[index];
        let is_variable = self.runner.spawner.setup.settings.population.site == Site::Variable;
        for (attempt, spacing) in NEARBY_SPACINGS.into_iter().enumerate() {
            let (mut run, mut arrivals) = self.start(index)?;
            let spacing = (spacing * self.runner.plan.baseline.time()).max(50e-6);
            let head_start = if attempt == 0 { 0.0 } else { spacing * f64::from(NEARBY_STOPS / 2) };
            let mut goal = (recorded.time - head_start).max(0.0);
            for _ in 0..NEARBY_STOPS {
                if !self.go_to(&mut run, index, Moment::Time(goal))? {
                    break;
                }
                let chosen =
                    self.choose_again(&mut run, index).or_else(|error| error.downcast().map(|OutOfSight(_)| None))?;
                let chosen = chosen.filter(|Chosen { fault, .. }| {
                    is_same_place(&recorded.fault, fault) && (!is_variable || recorded.fault.function == fault.function)
                });
                if let Some(chosen) = chosen {
                    let account = format!("{why}; stopped after {:.6} s", run.time());
                    arrivals.push(Arrival { is_exact: false, account, fault: chosen.fault.clone() });
                    return Ok(AtMoment { run, chosen, arrivals });
                }
                goal = run.time() + spacing;
            }
        }
        bail!(Lost)
    }

    /// The draw's own generator makes the same choice wherever the same things are on offer.
    fn choose_again(&self, run: &mut Run, index: usize) -> Result<Option<Chosen>> {
        self.runner.choose(run, self.recorded.selection(index), &mut self.recorded.generator(self.runner.plan)?)
    }
}
