//! `sharedFiles`: the files and folders that stay real.

use std::path::{Path, PathBuf};

use anyhow::Result;
use globset::{Glob, GlobSet};

#[derive(Clone)]
pub struct Shared(GlobSet);

impl Shared {
    /// The patterns are absolute.
    pub fn new(patterns: &[String]) -> Result<Self> {
        let all = patterns.iter().cloned().chain(patterns.iter().filter_map(|pattern| without_links(pattern)));
        Ok(Self(GlobSet::new(all.map(|pattern| Glob::new(&pattern)).collect::<Result<Vec<_>, _>>()?)?))
    }

    /// For a path without links. A folder is shared with all that it holds.
    pub fn covers(&self, path: &Path) -> bool {
        !self.0.is_empty() && path.ancestors().any(|ancestor| self.0.is_match(ancestor))
    }

    pub fn is_everything(&self) -> bool {
        self.covers("/".as_ref())
    }
}

/// The pattern with the real name of its longest start that exists.
fn without_links(pattern: &str) -> Option<String> {
    Path::new(pattern).ancestors().find_map(|start| {
        let real = PathBuf::from(globset::escape(start.canonicalize().ok()?.to_str()?));
        let rest = Path::new(pattern).strip_prefix(start).ok()?;
        real.components().chain(rest.components()).collect::<PathBuf>().into_os_string().into_string().ok()
    })
}
