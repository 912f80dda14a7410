//! The ptrace engine. `docs/native-engine.md` explains how it stops, copies and watches a program.

mod debugger;
mod execution;
mod launch;
mod pass;
mod proof;
pub mod replay;
mod strike;
mod tactics;
pub mod view;

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use object::{Architecture, Object};

use self::{
    execution::{Bounds, Execution, Hazard, Observed, Stop},
    tactics::Tactics,
};
use super::{Engine, Isolation, Measurement, Plan, Sources, Strategy, Trial, Worker};
use crate::{
    config::{Launch, Settings},
    judge::Remains,
    site::Selector,
    sys::mapping::map_file,
    tracer::{Filter, Trap},
};

/// Counting `getpid` calls slows them down, so a baseline that makes this many starts again without.
const MOST_COUNTED_GETPIDS: u32 = 200;
/// Each costs about 30 µs in every run that passes it.
const MOST_HITS: u64 = 1_000_000;

pub struct Native {
    settings: Settings,
    launch: Launch,
    program: PathBuf,
    environment: Vec<(OsString, OsString)>,
    filter: Filter,
    selector: Selector,
    survey: Mutex<Survey>,
    tactics: OnceLock<Tactics>,
}

/// What the baseline runs showed, beyond their measurements.
#[derive(Default)]
struct Survey {
    observed: Observed,
    /// The share of the time in which every thread slept.
    asleep: f64,
    script_seconds: f64,
    sources: Sources,
    /// What the population lacks.
    caveats: Vec<String>,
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
            filter: Filter::new(execution::traps())?,
            selector: Selector::new(&settings.population)?,
            survey: Mutex::default(),
            tactics: OnceLock::new(),
        })
    }

    fn survey(&self) -> MutexGuard<'_, Survey> {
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

    fn caveats(&self) -> Vec<String> {
        self.survey().caveats.clone()
    }

    fn worker<'a>(&'a self, scratch: &Path) -> Result<Box<dyn Worker + 'a>> {
        Ok(Box::new(Job { engine: self, scratch: scratch.to_owned() }))
    }
}

/// One worker.
struct Job<'a> {
    engine: &'a Native,
    scratch: PathBuf,
}

impl Job<'_> {
    /// Runs the program to its end, or gives `None` if it has to be run again.
    fn survey_run(&self) -> Result<Option<(Execution, Option<u64>)>> {
        let settings = &self.engine.settings;
        let deadline = settings.max_wait_time.map_or(f64::INFINITY, |wait| 2.0 * wait);
        let counts_getpid = self.engine.survey().observed.hazard.is_none();
        let filter = Filter::new(execution::traps().chain(counts_getpid.then_some(Trap::Always(libc::SYS_getpid))))?;
        let mut run = self.start(Bounds { deadline, limits: None, irregular: true }, &filter)?;
        if settings.inject_at.is_some() {
            run.reach_hit(settings.inject_hit.unwrap_or(MOST_HITS + 1).min(MOST_HITS + 1))?;
            ensure!(
                run.hits <= MOST_HITS,
                "injectAt is reached more than {MOST_HITS} times, and each run would have to stop at all of them; set a \
                 lower injectHit, choose a place outside the hot loop, or use onlyFunctions"
            );
            run.remove_breakpoints()?;
        }
        while !matches!(run.advance()?, Stop::Ended(_)) {
            if run.observed.getpid_calls > MOST_COUNTED_GETPIDS {
                self.engine.survey().observed.hazard.get_or_insert(Hazard::OwnIds);
                return Ok(None);
            }
        }
        let hits = settings.inject_at.as_ref().map(|_| run.hits);
        Ok(Some((run, hits)))
    }
}

impl Worker for Job<'_> {
    fn undisturbed(&mut self) -> Result<(Measurement, Remains)> {
        let start = Instant::now();
        let Some((mut run, hits)) = self.survey_run()? else { return self.undisturbed() };
        let (ending, clock, mut observed) = (run.run_to_end()?, run.clock.clone(), run.observed.clone());
        let (remains, workspace) = self.finish(run, ending)?;
        let measurement = Measurement {
            seconds: clock.seconds,
            cpu_seconds: clock.cpu_seconds,
            wall_seconds: start.elapsed().as_secs_f64(),
            peak_memory_bytes: observed.peak_memory_bytes,
            written_bytes: workspace.bytes().max(observed.written_bytes),
            threads: observed.most_threads as u32,
            hits,
        };
        let mut survey = self.engine.survey();
        // Asked once, the id is just a number. Asked twice, a copy would get two answers.
        let compares_ids = (observed.getpid_calls > 1).then_some(Hazard::OwnIds);
        observed.hazard = observed.hazard.or(survey.observed.hazard).or(compares_ids);
        let Sources { programs, system_libraries, read } = &mut survey.sources;
        for module in observed.modules.iter().filter(|module| module.path.is_file() && !workspace.holds(&module.path)) {
            if module.is_system_library { &mut *system_libraries } else { &mut *programs }.insert(module.path.clone());
        }
        read.extend(workspace.read().map(Path::to_owned));
        survey.observed = observed;
        survey.asleep = survey.asleep.max(clock.asleep_seconds / clock.seconds);
        Ok((measurement, remains))
    }

    fn with_fast_clocks(&mut self, _: &Plan) -> Result<Option<Remains>> {
        Ok(None)
    }

    fn prepare(&mut self, plan: &Plan) -> Result<Strategy> {
        let (tactics, strategy) = self.choose_tactics(plan)?;
        let _ = self.engine.tactics.set(tactics);
        Ok(strategy)
    }

    fn inject(&mut self, plan: &Plan, iterations: &[u64], done: &mut dyn FnMut(Trial) -> Result<()>) -> Result<()> {
        let tactics = self.engine.tactics.get().context("the engine was not prepared")?;
        pass::inject(&strike::Striker { job: self, plan, tactics }, iterations, done)
    }
}
