//! Follows a path as the kernel would, through the run's view of the file system.

use std::{
    ffi::OsString,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use nix::{errno::Errno, unistd::AccessFlags};

use super::view::View;
use crate::tracer::Tid;

/// The kernel's limit.
const MOST_LINKS: u32 = 40;

pub struct Found {
    /// By the name that the run knows, without links or dots as far as it is reachable.
    pub path: PathBuf,
    /// Every folder on the way exists.
    pub reachable: bool,
    /// The way led through something private, so the kernel alone would not follow it.
    pub indirect: bool,
    pub must_be_folder: bool,
}

impl Found {
    fn ends_with(mut self, ahead: Vec<OsString>) -> Self {
        self.reachable = ahead.is_empty();
        self.path.extend(ahead.into_iter().rev());
        self
    }
}

/// `caller` is who `/proc/self` means. `changes` says that the file at the end is about to be changed.
pub fn resolve(view: &View, caller: Option<Tid>, path: &Path, follow: bool, changes: bool) -> nix::Result<Found> {
    let text = path.as_os_str().as_bytes();
    let must_be_folder = text.ends_with(b"/") || text.ends_with(b"/.");
    let unmirrored = view.unmirror(path);
    let mut found = Found { path: "/".into(), reachable: true, indirect: unmirrored.is_some(), must_be_folder };
    let mut ahead = steps(unmirrored.unwrap_or(path));
    let mut links = 0;
    while let Some(step) = ahead.pop() {
        view.check_stand_in(&found.path, AccessFlags::X_OK)?;
        if step == ".." {
            found.path.pop();
            continue;
        }
        found.path.push(step);
        found.indirect |= view.owned.contains(&found.path);
        if ahead.is_empty() && !follow && !must_be_folder {
            break;
        }
        let in_proc = found.path.starts_with("/proc");
        if in_proc && ["/proc/self", "/proc/thread-self"].iter().any(|own| found.path == Path::new(own)) {
            let Some(caller) = caller else { return Ok(found.ends_with(ahead)) };
            found.path.set_file_name(caller.to_string());
        }
        let real = view.real(&found.path);
        match fs::symlink_metadata(&real) {
            Ok(metadata) if metadata.is_symlink() => {
                links += 1;
                let Ok(target) = fs::read_link(real) else { return Ok(found.ends_with(ahead)) };
                if links > MOST_LINKS {
                    return Err(Errno::ELOOP);
                }
                let is_descriptor = in_proc && found.path.components().count() > 3;
                if is_descriptor && !has_name(view, &target, ahead.is_empty(), changes) {
                    return Ok(found.ends_with(ahead));
                }
                found.path.pop();
                if target.is_absolute() {
                    found.path = "/".into();
                }
                let unmirrored = view.unmirror(&target);
                found.indirect |= unmirrored.is_some();
                ahead.extend(steps(unmirrored.unwrap_or(&target)));
            }
            Ok(metadata) if metadata.is_dir() => {}
            _ => return Ok(found.ends_with(ahead)),
        }
    }
    Ok(found)
}

/// Whether to go on by name from a link of a process's, such as `cwd` or `fd/3`, which shows `target`.
fn has_name(view: &View, target: &Path, is_last: bool, changes: bool) -> bool {
    let Some(kind) = target.symlink_metadata().ok().filter(|_| target.is_absolute()) else { return false };
    // The kernel finds the open file, even where the run has removed or replaced it since.
    !is_last || kind.is_dir() || (!target.starts_with(&view.scratch) && (changes || !view.owns(target)))
}

/// The last step first.
fn steps(path: &Path) -> Vec<OsString> {
    let named = path.components().filter(|step| matches!(step, Component::Normal(_) | Component::ParentDir));
    named.rev().map(|step| step.as_os_str().to_owned()).collect()
}
