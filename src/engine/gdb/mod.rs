//! The gdb engine.

use anyhow::{Result, bail};

use super::Engine;
use crate::config::Settings;

/// Call it after `setupScript`. Fails if this engine cannot run the section.
pub fn open(_settings: &Settings) -> Result<Box<dyn Engine>> {
    bail!("unfinished")
}
