//! Follows a path as the kernel would, through the run's view of the file system.

use std::{
    ffi::OsString,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use super::{MIRROR, Workspace};

/// The kernel's limit.
const MOST_LINKS: u32 = 40;

pub(super) struct Found {
    /// By the name that the run knows, without links or dots as far as it is reachable.
    pub path: PathBuf,
    /// Every folder on the way exists.
    pub reachable: bool,
    /// The way led through something private, so the kernel alone would not follow it.
    pub indirect: bool,
    pub must_be_folder: bool,
}

impl Workspace {
    /// `None` for the kernel's own trees, whose links mean something else in our process, and for a loop of links.
    pub(super) fn resolve(&self, path: &Path, follow: bool) -> Option<Found> {
        let text = path.as_os_str().as_bytes();
        let must_be_folder = text.ends_with(b"/") || text.ends_with(b"/.");
        let unmirrored = self.unmirror(path);
        let mut found = Found { path: "/".into(), reachable: true, indirect: unmirrored.is_some(), must_be_folder };
        let mut ahead = steps(unmirrored.unwrap_or(path));
        let mut links = 0;
        while let Some(step) = ahead.pop() {
            if step == ".." {
                found.path.pop();
                continue;
            }
            found.path.push(step);
            if belongs_to_kernel(&found.path) {
                return None;
            }
            found.indirect |= self.owned.contains(&found.path);
            if ahead.is_empty() && !follow && !must_be_folder {
                break;
            }
            let real = self.real(&found.path);
            match fs::symlink_metadata(&real) {
                Ok(metadata) if metadata.is_symlink() => {
                    links += 1;
                    let target = fs::read_link(real).ok().filter(|_| links <= MOST_LINKS)?;
                    found.path.pop();
                    if target.is_absolute() {
                        found.path = "/".into();
                    }
                    ahead.extend(steps(&target));
                }
                Ok(metadata) if metadata.is_dir() => {}
                _ => {
                    found.reachable = ahead.is_empty();
                    found.path.extend(ahead.drain(..).rev());
                }
            }
        }
        Some(found)
    }

    /// The run learns the mirror's paths from `getcwd` and `/proc`, perhaps before it was forked.
    fn unmirror<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let mut below_scratch = path.strip_prefix(&self.scratch).ok()?.components();
        below_scratch.next();
        below_scratch.as_path().strip_prefix(MIRROR).ok()
    }
}

/// The last step first.
fn steps(path: &Path) -> Vec<OsString> {
    let named = path.components().filter(|step| matches!(step, Component::Normal(_) | Component::ParentDir));
    named.rev().map(|step| step.as_os_str().to_owned()).collect()
}

fn belongs_to_kernel(path: &Path) -> bool {
    let device = path.parent() == Some("/dev".as_ref()) && path != Path::new("/dev/shm");
    device || path == Path::new("/proc") || path == Path::new("/sys")
}
