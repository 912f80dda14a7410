//! A section's engine, and the files that its runs are made from.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

pub use super::ownership::{is_of_the_system, is_own};
use super::{
    pins::{self, Pins},
    system_programs,
};
use crate::{
    arch,
    config::{EngineChoice, Settings, shell},
    engine::{self, Engine, Sources, inherited::LIBRARY_CACHE},
    store::record::Section,
    workspace::Relocation,
};

pub struct Target {
    pub settings: Settings,
    pub engine: Box<dyn Engine>,
    pub why_engine: String,
    pub program_sha256: Option<String>,
    pub stdin_sha256: Option<String>,
    pub gold_file_sha256: Option<String>,
    /// The copy of carolfi's own standard input that runs read.
    pub piped_input: Option<PathBuf>,
    /// The files that are known before any run.
    pub pins: Pins,
}

impl Target {
    /// Call it after `setupScript`.
    pub fn open(settings: &Settings, piped_input: Option<&Path>) -> Result<Self> {
        refuse_inherited_descriptors(settings)?;
        let (engine, why_engine) = open_engine(settings, piped_input)?;
        let mut pins = Pins::default();
        let stdin = piped_input.or(settings.launch.as_ref().and_then(|launch| launch.stdin.as_deref()));
        Ok(Self {
            program_sha256: engine.program().map(|path| pins.add(&path)).transpose()?,
            stdin_sha256: stdin.filter(|path| path.is_file()).map(|path| pins.add(path)).transpose()?,
            gold_file_sha256: settings.gold_file.as_deref().map(pins::sha256).transpose().context(
                "no goldFile; create it, in setupScript perhaps, or leave the key out to use an undisturbed run's output",
            )?,
            piped_input: piped_input.map(Path::to_owned),
            settings: settings.clone(),
            engine,
            why_engine,
            pins,
        })
    }

    /// Adds every file that the undisturbed runs so far have read.
    pub fn pin_sources(&self, pins: &mut Pins) -> Result<()> {
        let Sources { programs, system_libraries, read, .. } = self.engine.sources();
        let files = programs.into_iter().chain(system_libraries).chain(read).chain(self.files_of_the_check());
        // Every package that is installed rewrites the cache. The libraries that it leads to are pinned.
        let cache = Relocation::current().real(LIBRARY_CACHE.as_ref());
        // A program may try to read what it has no right to.
        let mut files = files.filter(|path| *path != cache && path.is_file() && is_readable(path));
        files.try_for_each(|path| pins.add(&path).map(drop))
    }

    /// The pinned files that can take a fault, and the study's other inputs.
    pub fn programs_and_inputs(&self, pins: &Pins) -> [BTreeMap<PathBuf, String>; 2] {
        let Sources { mut programs, system_libraries, .. } = self.engine.sources();
        programs.extend(system_libraries.into_iter().filter(|_| self.settings.population.system_libraries));
        programs.extend(self.engine.program().and_then(|path| path.canonicalize().ok()));
        let launches = self.settings.launch.iter();
        let named = launches.flat_map(|launch| launch.arguments.iter().map(|word| launch.directory.join(word)));
        let named: Vec<_> = named.filter_map(|path| path.canonicalize().ok()).collect();
        let (programs, mut inputs): (_, BTreeMap<_, _>) =
            pins.0.clone().into_iter().partition(|(path, _)| programs.contains(path));
        inputs.retain(|path, _| {
            !self.pins.0.contains_key(path) && (is_own(path, &self.settings) || named.contains(path))
        });
        [programs, inputs]
    }

    /// The files that the words of `compareCmd` name.
    fn files_of_the_check(&self) -> Vec<PathBuf> {
        self.named_by_the_check().iter().filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// The same as they are written, whether they exist or not.
    pub fn named_by_the_check(&self) -> Vec<PathBuf> {
        let Settings { comparison, directory, gold_file, .. } = &self.settings;
        let words = comparison.command.as_deref().and_then(|command| shell::tokens(command).ok()).unwrap_or_default();
        let is_compared = |path: &PathBuf| self.settings.output_paths().chain(gold_file.as_deref()).any(|p| p == path);
        let is_written = |at: usize| at > 0 && words[at - 1].text.contains('>');
        let read = words.iter().enumerate().filter(|(at, _)| !is_written(*at));
        let paths = read.map(|(_, word)| directory.join(&word.text)).filter(|path| !is_compared(path));
        let moved = Relocation::current();
        paths.map(|path| moved.follow(&moved.meant(path))).collect()
    }

    /// What is not as a stored campaign had it, among the files that are `wanted`.
    pub fn changes_since(&self, stored: &Section, wanted: impl Fn(&Path) -> bool) -> Vec<String> {
        let mut changes = vec![];
        let mut compare = |what: &str, path: Option<&Path>, now: Option<&String>, then: Option<&String>| {
            if now.zip(then).is_some_and(|(now, then)| now != then) {
                changes.push(path.map_or(what.to_owned(), |path| format!("{what} {}", path.display())));
            }
        };
        let program = self.engine.program();
        let launch = self.settings.launch.as_ref();
        let spared = system_programs::without_faults(stored);
        if !spared.iter().any(|path| stored.programs.get(*path) == stored.program_sha256.as_ref()) {
            compare("the program", program.as_deref(), self.program_sha256.as_ref(), stored.program_sha256.as_ref());
        }
        let wanted = |path: &PathBuf| wanted(path) && !spared.contains(path);
        let stdin = launch.and_then(|launch| launch.stdin.as_deref());
        compare("the standard input", stdin, self.stdin_sha256.as_ref(), stored.stdin_sha256.as_ref());
        let gold = self.settings.gold_file.as_deref();
        compare("the gold", gold, self.gold_file_sha256.as_ref(), Some(&stored.gold_sha256));
        let program = program.and_then(|path| path.canonicalize().ok());
        for (what, files) in [("the program", &stored.programs), ("the input", &stored.inputs)] {
            for (path, then) in files.iter().filter(|(path, _)| wanted(path) && Some(*path) != program.as_ref()) {
                compare(what, Some(path), Some(&pins::sha256(path).unwrap_or_default()), Some(then));
            }
        }
        changes
    }
}

/// As the shell's `<(…)` makes.
fn refuse_inherited_descriptors(settings: &Settings) -> Result<()> {
    for word in settings.launch.iter().flat_map(|launch| &launch.arguments) {
        let number = word.strip_prefix("/dev/fd/").and_then(|number| number.parse::<u32>().ok());
        ensure!(
            number.is_none_or(|number| number <= 2) || !Path::new(word).exists(),
            "{word} is open only in carolfi, and no run would get it; use a file in its place"
        );
    }
    Ok(())
}

fn is_readable(path: &Path) -> bool {
    nix::unistd::access(path, nix::unistd::AccessFlags::R_OK).is_ok()
}

/// With the reason for the choice.
pub fn open_engine(settings: &Settings, piped_input: Option<&Path>) -> Result<(Box<dyn Engine>, String)> {
    let (needs_gdb, why) = match (settings.engine, &settings.gdb.needed_because) {
        (EngineChoice::Auto, Some(reason)) => (true, reason.as_str()),
        (EngineChoice::Auto, None) if !arch::IS_PORTED => (true, "the ptrace engine does not run on this architecture"),
        (EngineChoice::Auto, None) => (false, "nothing in the section needs GDB"),
        (chosen, _) => (chosen == EngineChoice::Gdb, "as configured"),
    };
    let mut settings = settings.with_stdin(piped_input);
    if let Some(launch) = settings.launch.as_mut().filter(|_| needs_gdb) {
        launch.program = Relocation::current().follow(&launch.program);
    }
    let engine = if needs_gdb { engine::gdb::open(&settings) } else { engine::native::open(&settings) }?;
    Ok((engine, why.to_owned()))
}
