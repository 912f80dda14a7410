//! What `--add` names.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::request::Request;
use crate::{store::layout::RECORDS, sys::interrupt};

/// All paths are real ones, but for the last step of a link.
#[derive(Default)]
pub struct Added {
    /// The files that are named singly.
    pub named: BTreeSet<PathBuf>,
    /// The others, each after the folder that is named.
    pub found: BTreeSet<(PathBuf, PathBuf)>,
    pub links: BTreeSet<PathBuf>,
    /// Each with why.
    pub skipped: BTreeSet<(&'static str, PathBuf)>,
}

impl Added {
    pub fn find(request: &Request) -> Result<Self> {
        let mut added = Self::default();
        let archive = request.output.canonicalize().ok();
        for path in &request.added {
            let real = real_path("--add", path)?;
            if real.is_file() {
                added.named.insert(real);
                continue;
            }
            let has_files = added
                .add_folder(&real, archive.as_deref())
                .with_context(|| format!("--add {}: cannot read it", path.display()))?;
            ensure!(
                has_files,
                "--add {}: it holds no regular file, or only logs, which are named as LOGS",
                path.display()
            );
        }
        Ok(added)
    }

    /// Says whether it has any file or link.
    fn add_folder(&mut self, folder: &Path, archive: Option<&Path>) -> Result<bool> {
        let mut has_files = false;
        let mut walk = WalkDir::new(folder).into_iter();
        while let Some(entry) = walk.next() {
            interrupt::check()?;
            let entry = entry?;
            let (kind, path) = (entry.file_type(), entry.into_path());
            if kind.is_dir() {
                if path.join(RECORDS).is_dir() || path.iter().any(|step| step == RECORDS) {
                    self.skipped.insert(("--add skips logs; only the LOGS are packed", path));
                    walk.skip_current_dir();
                }
            } else if Some(&*path) == archive {
                self.skipped.insert(("the archive itself", path));
            } else if kind.is_symlink() {
                has_files = true;
                self.links.insert(path);
            } else if kind.is_file() {
                has_files = true;
                self.found.insert((folder.to_owned(), path));
            } else {
                self.skipped.insert(("no regular file", path));
            }
        }
        Ok(has_files)
    }
}

pub fn real_path(option: &str, path: &Path) -> Result<PathBuf> {
    path.canonicalize().with_context(|| format!("{option} {}: cannot find it", path.display()))
}
