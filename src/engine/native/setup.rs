//! What one section runs, and what its golden runs have shown of it.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, ensure};
use object::Object;

use super::{
    host,
    process::{self, BufferWatch, Observed, Places, Statuses},
    ranks::Ranks,
    window_doubts::WindowDoubts,
};
use crate::{
    arch,
    config::{Launch, Settings},
    doubt::Doubt,
    engine::{
        Sources, detection::Detector, doubts::untested_clocks, inherited, sanitizers::Sanitizers, untraced::Footprint,
    },
    site::{Census, ProcessFilter, Selector},
    sys::mapping::map_file,
    syscalls::exposure_traps,
    tracer::Filter,
    workspace::Relocation,
};

const DENSE_CALLS: &str = "the program makes over 2,500 calls a second that wait for carolfi, such as those that name a \
                           file; their share of the moments is only an estimate";

/// Shared by all workers.
pub struct Setup {
    pub settings: Settings,
    pub(super) launch: Launch,
    pub(super) program: PathBuf,
    /// Where it was before its study moved.
    pub(super) program_as_seen: PathBuf,
    /// For a run that takes no shortcut.
    pub(super) filter: Filter,
    filter_with_exposures: Filter,
    filter_with_hazards: Filter,
    pub(super) selector: Selector,
    pub(super) places: Option<Places>,
    processes: ProcessFilter,
    pub(super) detector: Option<Arc<Detector>>,
    pub(super) buffer_watch: Option<Arc<BufferWatch>>,
    pub(super) sanitizers: Sanitizers,
    /// For a replay: the size of the vDSO and its data on the campaign's kernel, if ours differs.
    pub kernel_mapping_bytes: Option<u64>,
    environment: Vec<(OsString, OsString)>,
    survey: Mutex<Survey>,
}

/// What the golden runs showed, beyond their measurements.
#[derive(Clone, Default)]
pub struct Survey {
    pub observed: Observed,
    pub(super) census: Census,
    pub(super) ranks: Ranks,
    /// The share of the time in which every thread slept, and the same within the windows.
    pub asleep: f64,
    pub asleep_in_windows: f64,
    pub has_windows: bool,
    /// How many the last run had, its seconds before the first, and those between them.
    pub(super) windows: u64,
    pub(super) before_windows: f64,
    pub(super) between_windows: f64,
    pub(super) window_doubts: WindowDoubts,
    pub(super) buffer_names: BTreeSet<String>,
    pub(super) buffer_problem: Option<String>,
    pub script_seconds: f64,
    pub sources: Sources,
    pub(super) hit_addresses: Arc<BTreeSet<u64>>,
    pub(super) statuses: Statuses,
    pub(super) footprint: Option<Footprint>,
    pub has_untested_clocks: bool,
    pub is_dense_in_calls: bool,
    /// How often a whole run read its clocks, if one has been counted.
    pub clock_readings: Option<u64>,
    /// It makes too many calls that are not on the allow-list to stop for them, so no run knows its hazards.
    pub has_unseen_hazards: bool,
    /// The same holds even for those that may expose memory.
    pub has_unseen_exposures: bool,
}

impl Setup {
    /// Call it after `setupScript`. Fails if this engine cannot run the section.
    pub fn new(settings: &Settings) -> Result<Self> {
        let launch = settings.launch.clone().context("only GDB can run this section; use engine = gdb")?;
        let program = find_program(&launch)?;
        ensure!(arch::IS_PORTED, "the ptrace engine needs {} Linux; use engine = gdb on this machine", arch::PORTS);
        refuse_other_architectures(&program)?;
        host::require(settings)?;
        let mut environment: Vec<_> =
            inherited::variables().into_iter().filter(|_| !launch.clear_environment).collect();
        for (name, value) in &launch.environment {
            environment.retain(|(other, _)| other != name.as_str());
            environment.extend(value.as_ref().map(|value| (name.into(), value.into())));
        }
        let is_named = launch.program.is_absolute();
        let (places, detector) = (Places::of(settings)?, Detector::new(settings)?);
        Ok(Self {
            settings: settings.clone(),
            program_as_seen: if is_named { launch.program.clone() } else { Relocation::current().seen(&program) },
            launch,
            program,
            environment,
            filter: Filter::new(process::traps())?,
            filter_with_exposures: Filter::new(process::traps().chain(exposure_traps()))?,
            filter_with_hazards: Filter::new(process::traps().chain(process::hazard_traps()))?,
            selector: Selector::new(&settings.population)?,
            buffer_watch: BufferWatch::of(settings, &places, &detector)?,
            places,
            processes: ProcessFilter::new(&settings.population)?,
            detector,
            sanitizers: Sanitizers::default(),
            kernel_mapping_bytes: None,
            survey: Mutex::default(),
        })
    }

    pub fn survey(&self) -> MutexGuard<'_, Survey> {
        self.survey.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The processes that take faults, as far as the golden runs so far tell.
    pub(super) fn process_filter(&self) -> ProcessFilter {
        self.processes.among(self.survey().census.identities())
    }

    /// For golden runs and trials.
    pub(super) fn program_filter(&self) -> &Filter {
        match *self.survey() {
            Survey { has_unseen_exposures: true, .. } => &self.filter,
            Survey { has_unseen_hazards: true, .. } => &self.filter_with_exposures,
            _ => &self.filter_with_hazards,
        }
    }

    /// With the options for the sanitizers that are known by now.
    pub(super) fn environment(&self) -> Vec<(OsString, OsString)> {
        let options = self.sanitizers.options(Some(&self.launch));
        let kept = self.environment.iter().filter(|(name, _)| options.iter().all(|(variable, _)| name != variable));
        kept.cloned().chain(options.iter().map(|(variable, value)| (variable.into(), value.clone()))).collect()
    }

    pub(super) fn learn_from(&self, other: &Self) {
        let survey = other.survey().clone();
        *self.survey() = survey;
        self.sanitizers.learn_from(&other.sanitizers);
        if let Some((own, others)) = self.detector.as_ref().zip(other.detector.as_ref()) {
            own.learn_from(others);
        }
    }

    pub(super) fn doubts(&self) -> impl Iterator<Item = Doubt> {
        let survey = self.survey();
        let doubts = [
            survey.has_untested_clocks.then(untested_clocks),
            survey.is_dense_in_calls.then(|| Doubt::new("dense-calls", DENSE_CALLS)),
            survey.ranks.doubt(),
            self.sanitizers.doubt(),
            self.detector.as_deref().and_then(Detector::doubt),
        ];
        doubts.into_iter().chain(survey.window_doubts.doubts()).flatten().chain(host::doubts())
    }
}

/// By the `PATH` that runs inherit, whose folders may have moved.
fn find_program(launch: &Launch) -> Result<PathBuf> {
    let own = launch.environment.iter().rfind(|(name, _)| name == "PATH").and_then(|(_, path)| path.clone());
    let path =
        own.filter(|_| launch.look_first_in.is_none()).map(OsString::from).or_else(|| inherited::variable("PATH"));
    let moved = Relocation::current();
    let real = path.and_then(|path| env::join_paths(env::split_paths(&path).map(|folder| moved.follow(&folder))).ok());
    let environment = vec![("PATH".to_owned(), real.and_then(|path| path.into_string().ok()))];
    let look_first_in = launch.look_first_in.clone().filter(|folder| folder.join(&launch.program).is_file());
    Launch { program: moved.follow(&launch.program), environment, look_first_in, ..launch.clone() }.find_program()
}

fn refuse_other_architectures(program: &Path) -> Result<()> {
    let architecture = map_file(program).ok().and_then(|file| Some(object::File::parse(&*file).ok()?.architecture()));
    ensure!(
        architecture.is_none_or(|architecture| Some(architecture) == arch::ELF_ARCHITECTURE),
        "{} is not an {} program, which is all that the ptrace engine runs; use engine = gdb",
        program.display(),
        arch::NAME
    );
    Ok(())
}
