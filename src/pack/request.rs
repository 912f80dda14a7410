//! What the command line asks of a pack.

use std::path::PathBuf;

pub struct Request {
    /// As `stats` takes them.
    pub logs: Vec<PathBuf>,
    pub output: PathBuf,
    pub overwrites: bool,
    /// Files and folders to pack too, and to leave out.
    pub added: Vec<PathBuf>,
    pub omitted: Vec<PathBuf>,
}
