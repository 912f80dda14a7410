//! How a campaign's errors are told apart and reported.

use std::fmt;

use anyhow::{Error, anyhow};

use crate::{config::Settings, sys::interrupt};

/// The error for runs on record whose outcomes may be due to something other than their faults.
#[derive(Debug)]
pub struct InvalidRuns {
    pub what: String,
    pub remedy: String,
}

impl fmt::Display for InvalidRuns {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n{}", self.what, self.remedy)
    }
}

impl std::error::Error for InvalidRuns {}

pub fn in_section(settings: &Settings) -> String {
    format!("section [{}]", settings.section)
}

pub fn as_reported(error: Error) -> Error {
    match interrupt::check() {
        // The signal may have reached a child first, and broken something else on its way.
        Err(interrupted) => interrupted.into(),
        // As text, so that a child's closed pipe is not taken for our own.
        Ok(()) => anyhow!("{error:#}"),
    }
}
