//! The ptrace engine. `docs/native-engine.md` explains how it stops, copies and watches a program.

mod baseline;
pub mod inspect;
mod launch;
mod pass;
pub mod point;
pub mod process;
mod proof;
pub mod strike;
pub mod tactics;

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use anyhow::{Context, Result, ensure};
use object::{Architecture, Object};

use self::{
    process::{Bounds, Observed},
    tactics::Tactics,
};
use super::{
    Engine, Isolation, Measurement, Plan, Sources, Strategy, Worker, detection::Detector, sanitizers::Sanitizers,
    untested_clocks,
};
use crate::{
    config::{Launch, Settings},
    doubt::Doubt,
    judge::Remains,
    site::Selector,
    sys::mapping::map_file,
    tracer::Filter,
    trial::Trial,
};

pub struct Native {
    pub settings: Settings,
    launch: Launch,
    program: PathBuf,
    environment: Vec<(OsString, OsString)>,
    filter: Filter,
    selector: Selector,
    detector: Option<Arc<Detector>>,
    sanitizers: Sanitizers,
    survey: Mutex<Survey>,
    /// Both are set by [`Worker::prepare`].
    tactics: OnceLock<Tactics>,
    control_bounds: OnceLock<Bounds>,
}

const DENSE_CALLS: &str = "the program makes over 2,500 calls a second that wait for carolfi, such as those that name a \
                           file; their share of the moments is only an estimate";

/// What the baseline runs showed, beyond their measurements.
#[derive(Default)]
pub struct Survey {
    observed: Observed,
    /// The share of the time in which every thread slept.
    asleep: f64,
    pub script_seconds: f64,
    sources: Sources,
    has_untested_clocks: bool,
    is_dense_in_calls: bool,
    /// What the population lacks.
    doubts: Vec<Doubt>,
}

/// Call it after `setupScript`. Fails if this engine cannot run the section.
pub fn open(settings: &Settings) -> Result<Box<dyn Engine>> {
    Ok(Box::new(Native::new(settings)?))
}

impl Native {
    pub fn new(settings: &Settings) -> Result<Self> {
        let launch = settings.launch.clone().context("only GDB can run this section; use engine = gdb")?;
        let program = launch.find_program()?;
        refuse_other_architectures(&program)?;
        let mut environment: Vec<_> = env::vars_os().filter(|_| !launch.clear_environment).collect();
        for (name, value) in &launch.environment {
            environment.retain(|(other, _)| other != name.as_str());
            environment.extend(value.as_ref().map(|value| (name.into(), value.into())));
        }
        Ok(Self {
            settings: settings.clone(),
            launch,
            program,
            environment,
            filter: Filter::new(process::traps())?,
            selector: Selector::new(&settings.population)?,
            detector: Detector::new(settings)?,
            sanitizers: Sanitizers::default(),
            survey: Mutex::default(),
            tactics: OnceLock::new(),
            control_bounds: OnceLock::new(),
        })
    }

    pub fn survey(&self) -> MutexGuard<'_, Survey> {
        self.survey.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn refuse_other_architectures(program: &Path) -> Result<()> {
    let architecture = map_file(program).ok().and_then(|file| Some(object::File::parse(&*file).ok()?.architecture()));
    ensure!(
        architecture.is_none_or(|architecture| architecture == Architecture::X86_64),
        "{} is not an x86-64 program, which is all that the ptrace engine runs; use engine = gdb",
        program.display()
    );
    Ok(())
}

impl Engine for Native {
    fn name(&self) -> &'static str {
        "ptrace"
    }

    fn program(&self) -> Option<PathBuf> {
        Some(self.program.clone())
    }

    fn isolation(&self) -> Isolation {
        Isolation {
            description: "each run writes to private copies (paths redirected by ptrace)".into(),
            parallel: true,
        }
    }

    fn sources(&self) -> Sources {
        self.survey().sources.clone()
    }

    fn doubts(&self) -> Vec<Doubt> {
        let survey = self.survey();
        (survey.doubts.iter().cloned())
            .chain(survey.has_untested_clocks.then(untested_clocks))
            .chain(survey.is_dense_in_calls.then(|| Doubt::new("dense-calls", DENSE_CALLS)))
            .chain(self.sanitizers.doubt())
            .chain(self.detector.as_deref().and_then(Detector::doubt))
            .collect()
    }

    fn worker<'a>(&'a self, scratch: &Path) -> Result<Box<dyn Worker + 'a>> {
        Ok(Box::new(Job { engine: self, scratch: scratch.to_owned() }))
    }
}

/// One worker.
pub struct Job<'a> {
    pub engine: &'a Native,
    pub scratch: PathBuf,
}

impl Worker for Job<'_> {
    fn undisturbed(&mut self) -> Result<(Measurement, Remains)> {
        self.engine.control_bounds.get().map_or_else(|| self.survey(), |bounds| self.control(*bounds))
    }

    fn with_fast_clocks(&mut self, plan: &Plan) -> Result<Option<Remains>> {
        self.run_with_fast_clocks(plan)
    }

    fn prepare(&mut self, plan: &Plan) -> Result<Strategy> {
        self.engine.detector.as_deref().map_or(Ok(()), Detector::check)?;
        let (tactics, strategy) = self.choose_tactics(plan)?;
        let _ = self.engine.tactics.set(tactics);
        let _ = self.engine.control_bounds.set(baseline::control_bounds(plan));
        Ok(strategy)
    }

    fn inject(&mut self, plan: &Plan, iterations: &[u64], done: &mut dyn FnMut(Trial) -> Result<()>) -> Result<()> {
        let tactics = self.engine.tactics.get().context("the engine was not prepared")?;
        pass::inject(&strike::Striker { job: self, plan, tactics }, iterations, &mut |draft| done(draft.into()))
    }
}
