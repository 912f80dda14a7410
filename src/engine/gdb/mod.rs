//! The gdb engine: it reaches whatever GDB can, such as other machines and other architectures.

mod children;
mod containers;
mod debugger;
mod files;
mod init;
mod layout;
mod modules;
mod names;
mod overlays;
mod registers;
mod run;
mod saved;
mod stacks;
mod values;
mod view;
mod watch;
mod worker;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, PoisonError},
};

use anyhow::{Context, Result, ensure};

use self::{init::Init, worker::GdbWorker};
use super::{Engine, Isolation, Sources, Worker};
use crate::{
    config::{Place, Settings},
    dwarf::Module,
    fault::Site,
    mi::quote,
    site::Selector,
};

struct Gdb {
    settings: Settings,
    executable: PathBuf,
    arguments: Vec<String>,
    init: Init,
    selector: Selector,
    /// `injectAt`, as `-break-insert` takes it.
    place: Option<String>,
    /// Those that each worker has a private view of, or why there can be only one worker.
    folders: Result<Vec<PathBuf>>,
    sources: Mutex<Sources>,
    caveats: Mutex<BTreeSet<String>>,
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
    let (selector, init) = (Selector::new(&settings.population)?, Init::new(settings)?);
    let folders = files::private_folders(settings, &init);
    let place = settings.inject_at.as_ref().map(|place| location(place, program(settings, &init)));
    Ok(Box::new(Gdb {
        settings: settings.clone(),
        executable,
        arguments,
        init,
        selector,
        place,
        folders,
        sources: Mutex::default(),
        caveats: Mutex::default(),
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
    fn add_caveat(&self, caveat: &str) {
        self.caveats.lock().unwrap_or_else(PoisonError::into_inner).insert(caveat.to_owned());
    }

    fn add_sources(&self, more: Sources) {
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        sources.programs.extend(more.programs);
        sources.system_libraries.extend(more.system_libraries);
        sources.read.extend(more.read);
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
        let description = match &self.folders {
            Ok(folders) => {
                let names: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
                format!("each job has a private overlay on {}", names.join(", "))
            }
            Err(reason) => format!("they use the real files, because {reason}"),
        };
        Isolation { description, parallel: self.folders.is_ok() }
    }

    fn sources(&self) -> Sources {
        self.sources.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn caveats(&self) -> Vec<String> {
        self.caveats.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    fn worker<'a>(&'a self, scratch: &Path) -> Result<Box<dyn Worker + 'a>> {
        Ok(Box::new(GdbWorker::new(self, scratch)?))
    }
}
