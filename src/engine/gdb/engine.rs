//! The gdb engine, as a campaign sees it.

use std::{
    any::Any,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{files, runner::Runner, setup::Setup, worker::GdbWorker};
use crate::{
    config::Settings,
    doubt::Doubt,
    engine::{Engine, Isolation, Sources, Worker},
};

struct Gdb(Setup);

/// Call it after `setupScript`. Fails if this engine cannot run the section.
pub fn open(settings: &Settings) -> Result<Box<dyn Engine>> {
    Ok(Box::new(Gdb(Setup::new(settings)?)))
}

impl Engine for Gdb {
    fn name(&self) -> &'static str {
        "gdb"
    }

    fn program(&self) -> Option<PathBuf> {
        self.0.program()
    }

    fn isolation(&self) -> Isolation {
        let private = "each run writes to private copies (calls redirected by seccomp)";
        match files::why_one_job(&self.0.settings, &self.0.init) {
            None => Isolation { description: private.to_owned(), parallel: true },
            Some(reason) => Isolation { description: reason.to_owned(), parallel: false },
        }
    }

    fn sources(&self) -> Sources {
        self.0.observed.sources()
    }

    fn doubts(&self) -> Vec<Doubt> {
        let of_population = self.0.calibration.get().into_iter().flat_map(|calibration| calibration.doubts.clone());
        self.0.observed.doubts().chain(of_population).collect()
    }

    fn learn_from(&self, other: &dyn Engine) -> Result<()> {
        let other: &Self = (other as &dyn Any).downcast_ref().context("two engines cannot share a golden run")?;
        self.0.observed.learn_from(&other.0.observed);
        Ok(())
    }

    fn worker<'a>(&'a self, scratch: &Path) -> Result<Box<dyn Worker + 'a>> {
        Ok(Box::new(GdbWorker(Runner::new(&self.0, scratch)?)))
    }
}
