//! The names of what a run produces.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::Serialize;

pub(super) const STDOUT: &str = "-";
const STDERR: &str = "/dev/stderr";

/// As a path, it is what `outputFile` spells.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "PathBuf")]
pub enum Output {
    Stdout,
    /// An absolute path. In `outputFile` it may be a folder's.
    File(PathBuf),
    Stderr,
}

impl Output {
    pub fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// The same from `directory`: a relative path, if the file lies below it.
    pub fn seen_from(&self, directory: &Path) -> Self {
        let inside = self.path().and_then(|path| path.strip_prefix(directory).ok());
        inside.filter(|path| !path.as_os_str().is_empty()).map_or_else(|| self.clone(), |path| Self::File(path.into()))
    }
}

impl From<PathBuf> for Output {
    fn from(path: PathBuf) -> Self {
        match path.to_str() {
            Some(STDOUT | "/dev/stdout") => Self::Stdout,
            Some(STDERR) => Self::Stderr,
            _ => Self::File(path),
        }
    }
}

impl From<Output> for PathBuf {
    fn from(output: Output) -> Self {
        match output {
            Output::Stdout => STDOUT.into(),
            Output::File(path) => path,
            Output::Stderr => STDERR.into(),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stdout => f.write_str("standard output"),
            Self::File(path) => path.display().fmt(f),
            Self::Stderr => f.write_str("standard error"),
        }
    }
}
