//! What all the workers of one section share.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    entries::SweptEntries,
    files,
    init::Init,
    observed::Observed,
    places::{Exact, Location},
    trace::Trace,
};
use crate::{
    arch::{self, target::Encoding},
    config::{Place, Population, Settings},
    doubt::Doubt,
    dwarf::Module,
    engine::limits::Limits,
    fault::{Lifetime, Site},
    mi::quote,
    site::{ProcessFilter, Selector, is_mpi_command},
    sys::mapping::map_file,
};

pub struct Setup {
    pub settings: Settings,
    /// GDB's.
    pub executable: PathBuf,
    pub arguments: Vec<String>,
    pub init: Init,
    pub selector: Selector,
    /// `injectAt`
    pub place: Option<Location>,
    pub swept: SweptEntries,
    /// Set once a sweep has been listed.
    pub trace: OnceLock<Trace>,
    /// Set once a run has shown the program's architecture.
    pub encoding: OnceLock<&'static dyn Encoding>,
    pub observed: Observed,
    pub calibration: OnceLock<Calibration>,
    /// Set once `injectAt`'s breakpoint has been seen to leave the result alone.
    pub bears_breakpoints: OnceLock<()>,
    /// Set once GDB's own interrupt has gone unanswered.
    pub ignores_interrupts: OnceLock<()>,
}

/// What is settled between the baseline and the first trial.
pub struct Calibration {
    pub control_deadline: f64,
    pub limits: Limits,
    /// How long a target that is not on this machine takes to stop.
    pub interrupt_seconds: f64,
    /// What the population lacks.
    pub doubts: Vec<Doubt>,
}

impl Setup {
    pub fn new(settings: &Settings) -> Result<Self> {
        check_kind_of_fault(&settings.population)?;
        if let Some(key) = ProcessFilter::new(&settings.population)?.key() {
            bail!("{key} needs the ptrace engine; the gdb engine puts faults only into a run's first process");
        }
        let (executable, arguments) = find_gdb(settings)?;
        let selector = Selector::new(&settings.population)?;
        let init = Init::new(settings)?;
        files::check_kernel(settings)?;
        let file = program(settings, &init).and_then(|path| map_file(&path).ok());
        ensure!(!file.is_some_and(|file| file.starts_with(b"#!")), "GDB cannot run a script; use engine = ptrace");
        let name = program(settings, &init).and_then(|path| Some(path.file_name()?.to_str()?.to_owned()));
        ensure!(
            !name.is_some_and(|name| is_mpi_command(&name)),
            "the gdb engine would put its faults into the MPI launcher, and none into a rank; use engine = ptrace"
        );
        let place = settings.inject_at.as_ref().map(|place| location(place, program(settings, &init)));
        Ok(Self {
            settings: settings.clone(),
            executable,
            arguments,
            init,
            selector,
            place,
            swept: SweptEntries::new(&settings.population)?,
            trace: OnceLock::new(),
            encoding: OnceLock::new(),
            observed: Observed::new(settings)?,
            calibration: OnceLock::new(),
            bears_breakpoints: OnceLock::new(),
            ignores_interrupts: OnceLock::new(),
        })
    }

    pub fn program(&self) -> Option<PathBuf> {
        program(&self.settings, &self.init)
    }

    /// Whether its runs are stepped, and their code decoded.
    pub fn goes_by_instruction(&self) -> bool {
        self.settings.is_sweep || self.settings.population.goes_by_instruction()
    }

    pub fn sanitizer_options(&self) -> Vec<(&'static str, OsString)> {
        self.observed.sanitizers.options(self.settings.launch.as_ref())
    }
}

fn check_kind_of_fault(&Population { site, model, lifetime, .. }: &Population) -> Result<()> {
    let ptrace = if arch::IS_PORTED { String::new() } else { format!(", which needs {} Linux", arch::PORTS) };
    ensure!(
        !matches!(site, Site::Operand | Site::Memory | Site::Exposed),
        "faultSite = {} needs the ptrace engine{ptrace}; the gdb engine has the sites variable, register and instruction",
        site.name()
    );
    ensure!(
        !model.is_stuck(),
        "faultModel = {model} needs the ptrace engine{ptrace}; GDB cannot hold a bit against every writer, so choose a \
         model that flips bits"
    );
    ensure!(
        !matches!(lifetime, Lifetime::Seconds(_)),
        "a faultDuration in seconds needs the ptrace engine{ptrace}; no breakpoint marks its end, so under GDB set it to \
         permanent, or remove it for one execution"
    );
    Ok(())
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

fn location(place: &Place, program: Option<PathBuf>) -> Location {
    let name = match place {
        Place::Line(file, line) => return Location::Named(format!("--source {} --line {line}", quote(file))),
        Place::Function(name) => name,
        Place::Offset(function, offset) => return Location::Exact(Exact::Offset(function.clone(), *offset)),
        Place::Address(address) => return Location::Exact(Exact::InExecutable(*address)),
    };
    // GDB finds a function of Rust's only by its whole path.
    let functions = program.and_then(|path| Module::open(&path).ok()).map(|module| module.names().functions);
    let is_meant =
        |function: &&String| function.strip_suffix(name).is_some_and(|path| path.is_empty() || path.ends_with("::"));
    let meant: Vec<_> = functions.iter().flatten().filter(is_meant).collect();
    Location::Named(format!("--function {}", quote(if let [only] = meant[..] { only } else { name })))
}
