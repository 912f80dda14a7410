//! The gdb engine: it reaches whatever GDB can, such as other machines and other architectures.

mod baseline;
mod children;
mod containers;
mod debugger;
mod family;
mod files;
mod init;
mod layout;
mod modules;
mod names;
mod registers;
mod run;
mod saved;
mod stacks;
mod values;
mod view;
mod watch;
mod worker;

use std::{
    any::Any,
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use anyhow::{Context, Result, ensure};

use self::{init::Init, worker::GdbWorker};
use super::{Engine, Isolation, Sources, Worker, detection::Detector, limits::Limits, sanitizers::Sanitizers};
use crate::{
    config::{Place, Settings},
    doubt::Doubt,
    dwarf::Module,
    fault::Site,
    mi::quote,
    site::Selector,
    sys::mapping::map_file,
};

struct Gdb {
    settings: Settings,
    executable: PathBuf,
    arguments: Vec<String>,
    init: Init,
    selector: Selector,
    detector: Option<Arc<Detector>>,
    sanitizers: Sanitizers,
    /// Set once an undisturbed run has shown what those two need to know.
    is_surveyed: OnceLock<()>,
    /// The deadline and the limits of a run without a fault, from [`Worker::prepare`].
    control_bounds: OnceLock<(f64, Limits)>,
    /// `injectAt`, as `-break-insert` takes it.
    place: Option<String>,
    sources: Mutex<Sources>,
    /// From undisturbed runs.
    doubts: Mutex<BTreeSet<Doubt>>,
    population_doubts: OnceLock<Vec<Doubt>>,
    /// Set once GDB's own interrupt has gone unanswered.
    ignores_interrupts: OnceLock<()>,
}

/// Call it after `setupScript`. Fails if this engine cannot run the section.
pub fn open(settings: &Settings) -> Result<Box<dyn Engine>> {
    let site = settings.population.site;
    ensure!(
        matches!(site, Site::Variable | Site::Register),
        "faultSite = {} needs the ptrace engine{}; the gdb engine has the sites variable and register",
        site.name(),
        if cfg!(target_arch = "x86_64") { "" } else { ", which needs x86-64 Linux" }
    );
    let (executable, arguments) = find_gdb(settings)?;
    let selector = Selector::new(&settings.population)?;
    let init = Init::new(settings)?;
    files::check_kernel(settings)?;
    let file = program(settings, &init).and_then(|path| map_file(&path).ok());
    ensure!(!file.is_some_and(|file| file.starts_with(b"#!")), "GDB cannot run a script; use engine = ptrace");
    let place = settings.inject_at.as_ref().map(|place| location(place, program(settings, &init)));
    Ok(Box::new(Gdb {
        settings: settings.clone(),
        executable,
        arguments,
        init,
        selector,
        detector: Detector::new(settings)?,
        sanitizers: Sanitizers::default(),
        is_surveyed: OnceLock::new(),
        control_bounds: OnceLock::new(),
        place,
        sources: Mutex::default(),
        doubts: Mutex::default(),
        population_doubts: OnceLock::new(),
        ignores_interrupts: OnceLock::new(),
    }))
}

/// CAROL-FI put `gdbExecName` into a shell line, so it may come with options.
pub fn find_gdb(settings: &Settings) -> Result<(PathBuf, Vec<String>)> {
    let name = &settings.gdb.executable;
    let find = |name: &str| which::which_in(name, std::env::var_os("PATH"), &settings.directory).ok();
    let with_options = || {
        let words = shell_words::split(name).ok()?;
        Some((find(words.first()?)?, words[1..].to_vec()))
    };
    (find(name).map(|path| (path, vec![])).or_else(with_options))
        .with_context(|| format!("cannot find the GDB `{name}`; install it, or give its path in gdbExecName"))
}

fn program(settings: &Settings, init: &Init) -> Option<PathBuf> {
    let named = init.commands.iter().rev().find_map(|command| command.strip_prefix("file "));
    let launch = settings.launch.as_ref()?;
    if launch.program != Path::new("/bin/sh") {
        return launch.find_program().ok().or_else(|| Some(launch.program.clone()).filter(|path| path.is_file()));
    }
    Some(settings.directory.join(shell_words::split(named?).ok()?.first()?)).filter(|path| path.is_file())
}

fn location(place: &Place, program: Option<PathBuf>) -> String {
    let name = match place {
        Place::Line(file, line) => return format!("--source {} --line {line}", quote(file)),
        Place::Function(name) => name,
    };
    // GDB finds a function of Rust's only by its whole path.
    let functions = program.and_then(|path| Module::open(&path).ok()).map(|module| module.names().functions);
    let is_meant =
        |function: &&String| function.strip_suffix(name).is_some_and(|path| path.is_empty() || path.ends_with("::"));
    let meant: Vec<_> = functions.iter().flatten().filter(is_meant).collect();
    format!("--function {}", quote(if let [only] = meant[..] { only } else { name }))
}

impl Gdb {
    fn sanitizer_options(&self) -> Vec<(&'static str, OsString)> {
        self.sanitizers.options(self.settings.launch.as_ref())
    }

    fn detected_functions(&self) -> BTreeSet<String> {
        self.detector.as_deref().map(Detector::functions).unwrap_or_default()
    }

    fn add_doubt(&self, doubt: Doubt) {
        self.doubts.lock().unwrap_or_else(PoisonError::into_inner).insert(doubt);
    }

    fn add_sources(&self, more: Sources) {
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        sources.programs.extend(more.programs);
        sources.system_libraries.extend(more.system_libraries);
        sources.read.extend(more.read);
        sources.looked_at.extend(more.looked_at);
    }
}

impl Engine for Gdb {
    fn name(&self) -> &'static str {
        "gdb"
    }

    fn program(&self) -> Option<PathBuf> {
        program(&self.settings, &self.init)
    }

    fn isolation(&self) -> Isolation {
        let private = "each run writes to private copies (calls redirected by seccomp)";
        match files::why_one_job(&self.settings, &self.init) {
            None => Isolation { description: private.to_owned(), parallel: true },
            Some(reason) => Isolation { description: reason.to_owned(), parallel: false },
        }
    }

    fn sources(&self) -> Sources {
        self.sources.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn doubts(&self) -> Vec<Doubt> {
        let own = self.doubts.lock().unwrap_or_else(PoisonError::into_inner).clone();
        own.into_iter()
            .chain(self.population_doubts.get().into_iter().flatten().cloned())
            .chain(self.sanitizers.doubt())
            .chain(self.detector.as_deref().and_then(Detector::doubt))
            .collect()
    }

    fn learn_from(&self, other: &dyn Engine) -> Result<()> {
        let other: &Self = (other as &dyn Any).downcast_ref().context("two engines cannot share a golden run")?;
        self.add_sources(other.sources());
        let doubts = other.doubts.lock().unwrap_or_else(PoisonError::into_inner).clone();
        doubts.into_iter().for_each(|doubt| self.add_doubt(doubt));
        self.sanitizers.learn_from(&other.sanitizers);
        if let Some((own, others)) = self.detector.as_ref().zip(other.detector.as_ref()) {
            own.learn_from(others);
        }
        if other.is_surveyed.get().is_some() {
            self.is_surveyed.get_or_init(|| ());
        }
        Ok(())
    }

    fn worker<'a>(&'a self, scratch: &Path) -> Result<Box<dyn Worker + 'a>> {
        Ok(Box::new(GdbWorker::new(self, scratch)?))
    }
}
