//! A section's engine, and the files whose change would make its results wrong.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex, PoisonError},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::{
    config::{EngineChoice, Settings},
    engine::{self, Engine},
    store::record::Section,
    sys::interrupt,
};

pub struct Target {
    pub settings: Settings,
    pub engine: Box<dyn Engine>,
    pub why_engine: String,
    pub program: Option<Pinned>,
    pub stdin: Option<Pinned>,
    pub gold_file: Option<Pinned>,
}

impl Target {
    /// Call it after `setupScript`.
    pub fn open(settings: &Settings) -> Result<Self> {
        let (needs_gdb, why_engine) = match (settings.engine, &settings.gdb.needed_because) {
            (EngineChoice::Auto, Some(reason)) => (true, reason.as_str()),
            (EngineChoice::Auto, None) if !cfg!(target_arch = "x86_64") => (true, "the ptrace engine needs x86-64"),
            (EngineChoice::Auto, None) => (false, "nothing in the section needs GDB"),
            (chosen, _) => (chosen == EngineChoice::Gdb, "as configured"),
        };
        let engine = match needs_gdb {
            true => engine::gdb::open(settings)?,
            #[cfg(target_arch = "x86_64")]
            false => engine::native::open(settings)?,
            #[cfg(not(target_arch = "x86_64"))]
            false => anyhow::bail!("the ptrace engine needs x86-64 Linux; use engine = gdb on this machine"),
        };
        let pin = |path: Option<&Path>| path.map(Pinned::new).transpose();
        let stdin = settings.launch.as_ref().and_then(|launch| launch.stdin.as_deref());
        Ok(Self {
            program: pin(engine.program().as_deref())?,
            stdin: pin(stdin.filter(|path| path.is_file()))?,
            gold_file: pin(settings.gold_file.as_deref()).context(
                "no goldFile; create it, in setupScript perhaps, or leave the key out to use an undisturbed run's output",
            )?,
            why_engine: why_engine.to_owned(),
            settings: settings.clone(),
            engine,
        })
    }

    /// Fails if runs would no longer be those that the baseline measured.
    pub fn check_unchanged(&self) -> Result<()> {
        self.program.iter().chain(&self.stdin).try_for_each(Pinned::check_unchanged)
    }

    /// The files that its arguments name, each with the time of its last change. Huge ones take too long to hash.
    pub fn argument_files(&self) -> Vec<(PathBuf, SystemTime)> {
        let Settings { launch, .. } = &self.settings;
        let paths = launch.iter().flat_map(|launch| launch.arguments.iter().map(|word| launch.directory.join(word)));
        let dated = |path: PathBuf| {
            let file = fs::metadata(&path).ok().filter(|file| file.is_file() && (1..=1 << 30).contains(&file.len()))?;
            Some((path, file.modified().ok()?))
        };
        let is_written = |path: &PathBuf| self.settings.absent_at_start().any(|written| written == path);
        paths.filter(|path| !is_written(path)).filter_map(dated).collect()
    }

    /// What is not as a stored campaign had it.
    pub fn changes_since(&self, stored: &Section) -> Vec<String> {
        let files = [
            ("the program", &self.program, stored.program_sha256.as_ref()),
            ("the standard input", &self.stdin, stored.stdin_sha256.as_ref()),
            ("the gold", &self.gold_file, Some(&stored.gold_sha256)),
        ];
        let change = |(what, file, sha256): (&str, &Option<Pinned>, Option<&String>)| {
            let file = file.as_ref()?;
            (file.sha256 != *sha256?).then(|| format!("{what} {}", file.path.display()))
        };
        files.into_iter().filter_map(change).collect()
    }
}

/// A file, and what it held when the campaign began.
#[derive(Clone)]
pub struct Pinned {
    pub path: PathBuf,
    pub sha256: String,
}

impl Pinned {
    pub fn new(path: &Path) -> Result<Self> {
        Ok(Self { path: path.to_owned(), sha256: sha256(path)? })
    }

    pub fn check_unchanged(&self) -> Result<()> {
        ensure!(sha256(&self.path)? == self.sha256, "{} has changed", self.path.display());
        Ok(())
    }
}

/// Reads a file again only if its length or time has changed, so it is cheap enough to ask after every run.
pub fn sha256(path: &Path) -> Result<String> {
    type Version = (PathBuf, u64, SystemTime);
    static KNOWN: LazyLock<Mutex<HashMap<Version, String>>> = LazyLock::new(Mutex::default);
    let look_up = || -> Result<String> {
        let metadata = fs::metadata(path)?;
        ensure!(metadata.is_file(), "it is not a regular file");
        let version = (path.to_owned(), metadata.len(), metadata.modified()?);
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(&version) {
            known.insert(version.clone(), digest(path)?);
        }
        Ok(known[&version].clone())
    };
    look_up().with_context(|| format!("cannot read {}", path.display()))
}

pub fn digest(path: &Path) -> Result<String> {
    let (mut file, mut hash, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        interrupt::check()?;
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            length => hash.update(&buffer[..length]),
        }
    }
}
