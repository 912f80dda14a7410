//! What `powercut` and `iofault` are both told.

use std::{path::PathBuf, time::Duration};

pub struct Options {
    pub jobs: usize,
    pub timeout: Duration,
    pub scratch: Option<PathBuf>,
    /// Where the folder of kept states goes.
    pub out: Option<PathBuf>,
}
