//! Symbolic links that lead out of the root. What lies behind them is the user's own, and no cut is tried there.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};

use super::{calls::Target, elsewhere::Elsewhere};

/// As the kernel's.
const MOST_LINKS_FOLLOWED: usize = 40;

#[derive(Default)]
pub struct OutwardLinks {
    /// For each target, the link's path under the root.
    links: HashMap<PathBuf, PathBuf>,
}

impl OutwardLinks {
    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    /// For a link that has a new path.
    pub fn examine(&mut self, root: &Path, link: &Path, elsewhere: &Elsewhere) -> Result<()> {
        let target = resolve(&root.join(link), MOST_LINKS_FOLLOWED);
        if target.starts_with(root) || is_special(&target) {
            return Ok(());
        }
        if let Some(file) = elsewhere.written.values().find(|file| file.starts_with(&target) && file.exists()) {
            bail!(
                "the workload links {} to {}, which it wrote outside the root, where no cut is tried; write that \
                 file under the root",
                link.display(),
                file.display()
            );
        }
        self.links.insert(target, link.into());
        Ok(())
    }

    /// Refuses a change behind a link. Of a file that is only opened it takes note, as a descriptor hides the way to it.
    pub fn guard(&mut self, root: &Path, &Target { ref path, follows, changes }: &Target) -> Result<()> {
        // A descriptor's pipe or nameless file has no path to go by.
        if follows && (is_special(path) || fs::metadata(path).is_ok_and(|metadata| metadata.nlink() == 0)) {
            return Ok(());
        }
        let name = path.parent().zip(path.file_name()).map(|(folder, name)| resolve(folder, 0).join(name));
        let file = name.clone().filter(|_| !follows).unwrap_or_else(|| resolve(path, MOST_LINKS_FOLLOWED));
        if file.starts_with(root) {
            return Ok(());
        }
        // A further link behind ours may lead on.
        let on_the_way = path.ancestors().skip(1).map(|folder| resolve(folder, 0)).chain(name);
        let mut places = on_the_way.filter(|place| !place.starts_with(root)).chain([file.clone()]);
        let link_to = |place: PathBuf| place.ancestors().find_map(|target| self.links.get(target)).cloned();
        let Some(link) = places.find_map(link_to) else { return Ok(()) };
        ensure!(
            !changes,
            "the workload is about to change {}, to which the link {} leads out of the root, and no fault is tried \
             there. The file was left as it is; copy it into the root in place of the link",
            file.display(),
            link.display()
        );
        self.links.insert(file, link);
        Ok(())
    }
}

/// Such as `/dev/null`, which stores nothing.
fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// The real path, of a file that need not exist.
fn resolve(path: &Path, links_left: usize) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return path.into() };
        let folder = resolve(folder, links_left.min(1));
        match fs::read_link(folder.join(name)) {
            Ok(target) if links_left > 0 => resolve(&folder.join(target), links_left - 1),
            _ => folder.join(name),
        }
    })
}
