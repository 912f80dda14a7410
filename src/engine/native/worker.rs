//! The engine as a campaign sees it.

use std::{
    any::Any,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, bail};

use super::{
    batch::{self, EmptyStops},
    calibration, golden, inspect, listing,
    policy::Policy,
    process::Bounds,
    runner::Runner,
    setup::{Setup, Survey},
    spawner::Spawner,
    stuck, trace_recording,
};
use crate::{
    config::Settings,
    doubt::Doubt,
    engine::{Engine, Isolation, Plan, Sink, Sources, Strategy, Traced, Worker, cores::Demand, detection::Detector},
    fault::{Executed, Site},
    judge::RunResult,
    measurement::Measurement,
    sampling::{OpenTrial, PlannedFault, Sight},
    site::Listing,
    workspace::with_restarts,
};

struct Native {
    setup: Setup,
    prepared: Mutex<Option<Arc<Prepared>>>,
    empty_stops: EmptyStops,
}

/// What [`Worker::prepare`] has decided.
struct Prepared {
    policy: Policy,
    control_bounds: Bounds,
    population_doubts: Vec<Doubt>,
}

struct NativeWorker<'a> {
    engine: &'a Native,
    spawner: Spawner<'a>,
}

/// Call it after `setupScript`. Fails if this engine cannot run the section.
pub fn open(settings: &Settings) -> Result<Box<dyn Engine>> {
    Ok(Box::new(Native {
        setup: Setup::new(settings)?,
        prepared: Mutex::default(),
        empty_stops: EmptyStops::default(),
    }))
}

impl Native {
    fn prepared(&self) -> MutexGuard<'_, Option<Arc<Prepared>>> {
        self.prepared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Engine for Native {
    fn name(&self) -> &'static str {
        "ptrace"
    }

    fn program(&self) -> Option<PathBuf> {
        Some(self.setup.program.clone())
    }

    fn isolation(&self) -> Isolation {
        let description = "each run writes to private copies (paths redirected by ptrace)".into();
        Isolation { description, parallel: true }
    }

    fn sources(&self) -> Sources {
        self.setup.survey().sources.clone()
    }

    fn process_tree(&self) -> Vec<String> {
        let filter = self.setup.process_filter();
        self.setup.survey().census.draw(&filter)
    }

    fn most_runs_at_once(&self) -> Option<usize> {
        self.setup.survey().ranks.demand.as_ref().map(Demand::runs_at_once)
    }

    fn doubts(&self) -> Vec<Doubt> {
        let of_population = self.prepared().clone().into_iter().flat_map(|prepared| prepared.population_doubts.clone());
        of_population.chain(self.setup.doubts()).collect()
    }

    fn learn_from(&self, other: &dyn Engine) -> Result<()> {
        let other: &Self = (other as &dyn Any).downcast_ref().context("two engines cannot share a golden run")?;
        self.setup.learn_from(&other.setup);
        Ok(())
    }

    fn finish(&self) {
        *self.prepared() = None;
    }

    fn worker<'a>(&'a self, scratch: &Path) -> Result<Box<dyn Worker + 'a>> {
        Ok(Box::new(NativeWorker { engine: self, spawner: Spawner::new(&self.setup, scratch) }))
    }
}

impl Worker for NativeWorker<'_> {
    fn undisturbed(&mut self) -> Result<(Measurement, RunResult)> {
        let prepared = self.engine.prepared().clone();
        with_restarts(|| match &prepared {
            Some(prepared) => golden::control(&self.spawner, prepared.control_bounds),
            None => golden::run(&self.spawner),
        })
    }

    fn with_fast_clocks(&mut self, plan: &Plan) -> Result<Option<RunResult>> {
        with_restarts(|| golden::with_fast_clocks(&self.spawner, plan))
    }

    fn untraced(&mut self, plan: &Plan) -> Result<Result<RunResult, String>> {
        self.spawner.untraced(plan)
    }

    fn prepare(&mut self, plan: &Plan) -> Result<Strategy> {
        let setup = &self.engine.setup;
        setup.detector.as_deref().map_or(Ok(()), Detector::check)?;
        let filter = setup.process_filter();
        let Survey { observed, census, ranks, buffer_names, buffer_problem, .. } = setup.survey().clone();
        if let Some(problem) = buffer_problem.filter(|_| setup.settings.population.site == Site::Exposed) {
            bail!(problem);
        }
        filter.check(&Vec::from_iter(census.identities()))?;
        let kept = census.modules(&filter);
        let modules = Vec::from_iter(observed.modules.into_iter().filter(|module| kept.contains(&module.path)));
        let mut population_doubts = inspect::check(&setup.settings.population, &modules, &buffer_names)?;
        plan.schedule.check_hits()?;
        with_restarts(|| stuck::ensure_holdable(&self.spawner, plan))?;
        let (policy, mut strategy, doubts) = with_restarts(|| calibration::calibrate(&self.spawner, plan))?;
        population_doubts.extend(doubts);
        strategy.notes.extend(census.summary(&filter).into_iter().chain(ranks.note()));
        let control_bounds = golden::control_bounds(plan);
        *self.engine.prepared() = Some(Arc::new(Prepared { policy, control_bounds, population_doubts }));
        Ok(strategy)
    }

    fn trace(&mut self, plan: &Plan, had_same_inputs: &dyn Fn() -> bool) -> Result<Option<Traced>> {
        self.with_runner(plan, |runner| {
            if !runner.policy.may_use_trace() {
                return Ok(None);
            }
            Ok(Some(match trace_recording::make(runner)? {
                Ok(_) if !had_same_inputs() => Traced::Off { why: "an input was rewritten while it was made".into() },
                Ok(trace) => Traced::On { states: runner.policy.trace.get_or_init(|| trace).states.len() },
                Err(why) => Traced::Off { why },
            }))
        })
    }

    fn look(&mut self, plan: &Plan, faults: &[PlannedFault]) -> Result<Vec<Sight>> {
        self.with_runner(plan, |runner| listing::look(runner, faults))
    }

    fn list(&mut self, plan: &Plan) -> Result<Listing> {
        self.with_runner(plan, listing::list)
    }

    fn list_after(&mut self, plan: &Plan, firsts: &[PlannedFault], most: usize) -> Result<Vec<Vec<Executed>>> {
        self.with_runner(plan, |runner| listing::list_after(runner, firsts, most))
    }

    fn inject(&mut self, plan: &Plan, open: &mut Vec<OpenTrial>, is_last: bool, done: Sink) -> Result<()> {
        self.with_runner(plan, |runner| batch::inject(runner, open, is_last, &self.engine.empty_stops, done))
    }
}

impl NativeWorker<'_> {
    fn with_runner<T>(&self, plan: &Plan, work: impl FnOnce(Runner) -> Result<T>) -> Result<T> {
        let prepared = self.engine.prepared().clone().context("the engine was not prepared")?;
        work(Runner { spawner: &self.spawner, plan, policy: &prepared.policy })
    }
}
