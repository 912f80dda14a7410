//! Follows a path as the kernel would, through the run's view of the file system.

use std::{
    ffi::OsString,
    fs, io,
    os::{fd::AsRawFd, unix::ffi::OsStrExt},
    path::{Component, Path, PathBuf},
};

use libc::{RESOLVE_BENEATH, RESOLVE_IN_ROOT, RESOLVE_NO_MAGICLINKS, RESOLVE_NO_SYMLINKS, RESOLVE_NO_XDEV};
use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    sys::stat::Mode,
    unistd::AccessFlags,
};

use super::{relocation::MOST_LINKS, view::View};
use crate::{sys::fdinfo::FdInfo, tracer::Tid};

pub struct Found {
    /// By the name that the run knows, without links or dots as far as it is reachable.
    pub path: PathBuf,
    /// Every folder on the way exists.
    pub reachable: bool,
    /// The way led through something private, so the kernel alone would not follow it.
    pub indirect: bool,
    /// The way led through a place that has moved, so the kernel alone may not follow it.
    pub relocated: bool,
    pub must_be_folder: bool,
    /// The real symbolic links on the way.
    pub links: Vec<PathBuf>,
}

impl Found {
    fn ends_with(mut self, ahead: Vec<OsString>) -> Self {
        self.reachable = ahead.is_empty();
        self.path.extend(ahead.into_iter().rev());
        self
    }
}

/// Where the path of an `openat2` starts, as `/proc` tells it, and its `RESOLVE_` flags.
pub struct Scope {
    pub folder: PathBuf,
    pub rules: u64,
}

/// `caller` is who `/proc/self` means. `changes` says that the file at the end is about to be changed.
pub fn resolve(view: &View, caller: Option<Tid>, path: &Path, follow: bool, changes: bool) -> nix::Result<Found> {
    if view.relocation.is_empty() {
        return resolve_in(view, caller, None, path, follow, changes);
    }
    resolve_in(view, caller, None, &view.relocation.seen(path), follow, changes)
}

/// For a path as the run sees it. Without a scope, it is absolute.
pub fn resolve_in(
    view: &View,
    caller: Option<Tid>,
    scope: Option<&Scope>,
    path: &Path,
    follow: bool,
    changes: bool,
) -> nix::Result<Found> {
    let mut found = walk(view, caller, scope, path, follow, changes)?;
    if !view.relocation.is_empty() {
        let real = view.relocation.real(&found.path);
        found.relocated |= real != found.path;
        found.path = real;
    }
    Ok(found)
}

/// What it finds is still named as the run sees it.
fn walk(
    view: &View,
    caller: Option<Tid>,
    scope: Option<&Scope>,
    path: &Path,
    follow: bool,
    changes: bool,
) -> nix::Result<Found> {
    let has = |rules: u64| scope.is_some_and(|scope| scope.rules & rules != 0);
    let refuse = |rules: u64, errno: Errno| if has(rules) { Err(errno) } else { Ok(()) };
    let text = path.as_os_str().as_bytes();
    let must_be_folder = text.ends_with(b"/") || text.ends_with(b"/.");
    let unmirrored = view.unmirror(path).filter(|_| !has(RESOLVE_IN_ROOT));
    let indirect = unmirrored.is_some();
    let mut found =
        Found { path: "/".into(), reachable: true, indirect, relocated: false, must_be_folder, links: vec![] };
    let seen = |name: &Path| view.relocation.seen(&Path::new("/").join(name));
    if path.is_absolute() {
        refuse(RESOLVE_BENEATH, Errno::EXDEV)?;
    }
    if let Some(Scope { folder, .. }) = scope {
        found.path = view.name_of(folder);
        found.indirect |= found.path != *folder || view.owns(folder);
        if !view.real(&found.path).metadata().map_err(|_| Errno::ENOENT)?.is_dir() {
            return Err(Errno::ENOTDIR);
        }
        found.path = seen(&found.path);
    }
    let is_confined = has(RESOLVE_BENEATH | RESOLVE_IN_ROOT);
    let root = if is_confined { found.path.clone() } else { "/".into() };
    let mount = has(RESOLVE_NO_XDEV).then(|| mount_of(view, &view.relocation.real(&found.path)));
    let stay_on_mount = |path: &Path| match mount {
        Some(mount) if mount_of(view, &view.relocation.real(path)) != mount => Err(Errno::EXDEV),
        _ => Ok(()),
    };
    // Until the kernel has needed the root, it takes an absolute link for one to another mount.
    let mut knows_root = is_confined || path.is_absolute();
    let mut ahead = steps(unmirrored.map(seen).as_deref().unwrap_or(path));
    let mut links = 0;
    while let Some(step) = ahead.pop() {
        view.check_stand_in(&view.relocation.real(&found.path), AccessFlags::X_OK)?;
        if step == ".." {
            knows_root = true;
            if found.path == root {
                refuse(RESOLVE_BENEATH, Errno::EXDEV)?;
            } else {
                found.path.pop();
            }
            stay_on_mount(&found.path)?;
            continue;
        }
        found.path.push(step);
        let name = view.relocation.real(&found.path);
        found.relocated |= name != found.path;
        found.indirect |= view.owned.contains(&name);
        stay_on_mount(&found.path)?;
        if ahead.is_empty() && !follow && !must_be_folder {
            break;
        }
        let in_proc = found.path.starts_with("/proc");
        if in_proc && ["/proc/self", "/proc/thread-self"].iter().any(|own| found.path == Path::new(own)) {
            refuse(RESOLVE_NO_SYMLINKS, Errno::ELOOP)?;
            let Some(caller) = caller else { return Ok(found.ends_with(ahead)) };
            found.path.set_file_name(caller.to_string());
        }
        let real = view.real(if in_proc { &found.path } else { &name });
        match fs::symlink_metadata(&real) {
            Ok(metadata) if metadata.is_symlink() => {
                refuse(RESOLVE_NO_SYMLINKS, Errno::ELOOP)?;
                links += 1;
                let Ok(target) = fs::read_link(&real) else { return Ok(found.ends_with(ahead)) };
                if links > MOST_LINKS {
                    return Err(Errno::ELOOP);
                }
                if in_proc && found.path.components().count() > 3 {
                    refuse(RESOLVE_NO_MAGICLINKS, Errno::ELOOP)?;
                    refuse(RESOLVE_BENEATH | RESOLVE_IN_ROOT, Errno::EXDEV)?;
                    if !target.starts_with("/proc") {
                        refuse(RESOLVE_NO_XDEV, Errno::EXDEV)?;
                    }
                    knows_root = true;
                    if !has_name(view, &target, ahead.is_empty(), changes) {
                        return Ok(found.ends_with(ahead));
                    }
                }
                found.links.extend(Some(name).filter(|name| *name == real && !in_proc));
                found.path.pop();
                if target.is_absolute() {
                    refuse(if knows_root { RESOLVE_BENEATH } else { RESOLVE_NO_XDEV }, Errno::EXDEV)?;
                    found.path.clone_from(&root);
                    stay_on_mount(&found.path)?;
                }
                let unmirrored = view.unmirror(&target).filter(|_| !is_confined);
                found.indirect |= unmirrored.is_some();
                // The kernel's own links tell real paths.
                let real_target = unmirrored.or((in_proc && target.is_absolute()).then_some(&target));
                ahead.extend(steps(real_target.map(seen).as_deref().unwrap_or(&target)));
            }
            Ok(metadata) if metadata.is_dir() => {}
            // The caller may have more rights than we, and would then change the real file.
            Err(error) if changes && error.kind() == io::ErrorKind::PermissionDenied => return Err(Errno::EACCES),
            _ => return Ok(found.ends_with(ahead)),
        }
    }
    Ok(found)
}

/// The mount that the file would be on without private files.
pub fn mount_of(view: &View, path: &Path) -> Option<i32> {
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let nearest =
        path.ancestors().filter(|path| !view.owns(path)).find_map(|it| open(it, flags, Mode::empty()).ok())?;
    FdInfo::of_own(nearest.as_raw_fd()).ok()?.mount_id
}

/// Whether to go on by name from a link of a process's, such as `cwd` or `fd/3`, which shows `target`.
fn has_name(view: &View, target: &Path, is_last: bool, changes: bool) -> bool {
    let Some(kind) = target.symlink_metadata().ok().filter(|_| target.is_absolute()) else { return false };
    if !is_last || kind.is_dir() {
        true
    } else if target.starts_with(&view.scratch) {
        // An early copy becomes the run's own with its first change.
        changes && view.unmirror(target).is_some() && !view.owns(&view.name_of(target))
    } else {
        // The kernel finds the open file, even where the run has removed or replaced it since.
        changes || !view.owns(target)
    }
}

/// The last step first.
fn steps(path: &Path) -> Vec<OsString> {
    let named = path.components().filter(|step| matches!(step, Component::Normal(_) | Component::ParentDir));
    named.rev().map(|step| step.as_os_str().to_owned()).collect()
}
