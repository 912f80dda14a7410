//! What the golden runs have shown of the program.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use anyhow::Result;

use crate::{
    config::Settings,
    doubt::Doubt,
    dwarf::{self, Module},
    engine::{Sources, detection::Detector, sanitizers::Sanitizers},
};

pub struct Observed {
    pub detector: Option<Arc<Detector>>,
    pub sanitizers: Sanitizers,
    /// Set once a golden run has shown what those two need to know.
    is_complete: OnceLock<()>,
    has_threads: OnceLock<()>,
    sources: Mutex<Sources>,
    doubts: Mutex<BTreeSet<Doubt>>,
}

/// An executable or a library that a run has loaded.
pub struct LoadedFile {
    pub path: PathBuf,
    pub is_library: bool,
}

impl Observed {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self {
            detector: Detector::new(settings)?,
            sanitizers: Sanitizers::default(),
            is_complete: OnceLock::new(),
            has_threads: OnceLock::new(),
            sources: Mutex::default(),
            doubts: Mutex::default(),
        })
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete.get().is_some()
    }

    pub fn complete(&self) {
        self.is_complete.get_or_init(|| ());
    }

    pub fn has_threads(&self) -> bool {
        self.has_threads.get().is_some()
    }

    pub fn note_threads(&self) {
        self.has_threads.get_or_init(|| ());
    }

    pub fn detected_functions(&self) -> BTreeSet<String> {
        self.detector.as_deref().map(Detector::functions).unwrap_or_default()
    }

    pub fn add_doubt(&self, doubt: Doubt) {
        self.doubts.lock().unwrap_or_else(PoisonError::into_inner).insert(doubt);
    }

    pub fn add_sources(&self, more: Sources) {
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        sources.programs.extend(more.programs);
        sources.system_libraries.extend(more.system_libraries);
        sources.read.extend(more.read);
        sources.looked_at.extend(more.looked_at);
    }

    pub fn add_files(&self, loaded: Vec<LoadedFile>) {
        let mut sources = Sources::default();
        for LoadedFile { path, is_library } in loaded {
            let is_system_library = is_library && dwarf::is_system_library(&path);
            self.sanitizers.look_in(&path, is_system_library);
            let Ok(path) = path.canonicalize() else { continue };
            if let Some(detector) = &self.detector
                && let Ok(module) = Module::open(&path)
            {
                detector.entries(module, is_system_library);
            }
            if is_system_library { &mut sources.system_libraries } else { &mut sources.programs }.insert(path);
        }
        self.add_sources(sources);
    }

    pub fn sources(&self) -> Sources {
        self.sources.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn own_doubts(&self) -> BTreeSet<Doubt> {
        self.doubts.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn doubts(&self) -> impl Iterator<Item = Doubt> {
        let own = self.own_doubts().into_iter();
        own.chain(self.sanitizers.doubt()).chain(self.detector.as_deref().and_then(Detector::doubt))
    }

    pub fn learn_from(&self, other: &Self) {
        self.add_sources(other.sources());
        other.own_doubts().into_iter().for_each(|doubt| self.add_doubt(doubt));
        self.sanitizers.learn_from(&other.sanitizers);
        if let Some((own, others)) = self.detector.as_ref().zip(other.detector.as_ref()) {
            own.learn_from(others);
        }
        if other.has_threads() {
            self.note_threads();
        }
        if other.is_complete() {
            self.complete();
        }
    }
}
