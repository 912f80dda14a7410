//! Decides on the calls that name a file.

use std::{
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use libc::*;

use super::{
    callers::Callers,
    decision::{Decision, Moved},
    descriptors,
    exposures::Exposure,
    messages,
    resolve::{Scope, mount_of},
    route::{Request, Route, Router},
    view::View,
};
use crate::{
    arch, sys,
    syscalls::{Access, Attribute, Call, Effect, Name, OpenFlags, Size, Use},
    tracer::{Memory, Tid},
};

/// The calls that tell a file's inode number, or a handle that is made of it.
const TELL_IDENTITY: [&str; 6] = ["stat", "lstat", "newfstatat", "fstatat", "statx", "name_to_handle_at"];
/// Those that give something like a descriptor, other than by an `open`.
const FOLLOW_FILE: [&str; 4] = ["inotify_add_watch", "fanotify_mark", "open_tree", "open_tree_attr"];

pub fn redirect(router: &mut Router, callers: &Callers, caller: (Tid, &Memory), mut call: Call) -> Result<Decision> {
    let (tid, memory) = caller;
    let mut requests = vec![];
    let mut how = None;
    for (name, usage) in call.files() {
        let mut rules = 0;
        if let Use::Opens(OpenFlags::How(at)) = usage {
            match read_how(memory, call, at) {
                Ok([flags, mode, given]) => (how, rules) = (Some((at, [flags, mode, 0])), given),
                Err(errno) => return Ok(Decision::failure(errno)),
            }
        }
        match request(router.view, caller, &mut call, (name, usage), rules) {
            Ok(request) => requests.push(request),
            Err(decision) => return Ok(decision),
        }
    }
    if requests[0].access == Access::Alter(Attribute::Flags) {
        descriptors::refuse_immutable(memory, &call)?;
    }
    let mut paths = vec![];
    let mut has_moved = false;
    for request in &requests {
        match router.route(Some(tid), request)? {
            Route::Refused(errno) => return Ok(Decision::failure(errno as i32)),
            Route::Same(path) => paths.push(path),
            Route::Moved(path) => {
                has_moved = true;
                paths.push(path);
            }
        }
    }
    if let Some(answer) = link_into_mirror(router.view, memory, &call, &paths[0]) {
        return Ok(answer);
    }
    if !has_moved {
        return Ok(Decision::Allow);
    }
    if let [from, to] = &paths[..] {
        if would_cross_mounts(router.view, from, to) {
            return Ok(Decision::failure(EXDEV));
        }
        let renamed = paths.iter().zip(&requests).filter(|(path, it)| it.access == Access::Rename && path.is_dir());
        for folder in renamed.map(|(path, _)| router.view.name_of(path)).filter(|name| router.view.owns(name)) {
            ensure!(
                !callers.work_in(&folder),
                "the run renames {} while it works in it, and would stay behind in the real one; name the folder \
                 around it in sharedFiles",
                folder.display()
            );
        }
    }
    if let Some((Name::Socket(_), _)) = call.files().next() {
        if call.number == SYS_bind {
            messages::note_bind(router.view, tid, call.arguments[0] as i32);
        }
        match router.view.short_name(&paths[0]) {
            Ok(short) => paths[0] = short,
            Err(error) => return Ok(error.into()),
        }
    }
    Ok(Decision::Move(Moved { call, paths, how }))
}

/// The flags, the mode and the rules of an `openat2`, or the kernel's `errno` for them.
fn read_how(memory: &Memory, mut call: Call, at: usize) -> Result<[u64; 3], i32> {
    let size = call.arguments[at + 1];
    let mut how = vec![0; size.min(arch::page_size()) as usize];
    memory.read(call.arguments[at], &mut how).map_err(|_| EFAULT)?;
    // It checks them before it comes to the folder's descriptor, which is none here.
    call.arguments[0] = -1i64 as u64;
    match -sys::call::make(call.number, call.arguments, &mut [(1, b".\0".to_vec()), (at, how)]) as i32 {
        EBADF => memory.words(call.arguments[at]).map_err(|_| EFAULT),
        errno => Err(errno),
    }
}

/// The error is the decision on a call that needs no route. `rules` are those of `openat2`.
fn request(
    view: &View,
    (tid, memory): (Tid, &Memory),
    call: &mut Call,
    (name, usage): (Name, Use),
    rules: u64,
) -> Result<Request, Decision> {
    let text = name.text(memory, &call.arguments).ok_or(Decision::Allow)?;
    let (access, follow) = usage.decode(memory, &call.arguments);
    let start = name.folder(&call.arguments).map_or_else(|| tid.proc("cwd"), |folder| descriptors::link(tid, folder));
    if text.as_os_str().is_empty() {
        if !usage.changes_descriptor(call.arguments[name.argument()] == 0, &call.arguments) {
            // No flag that a later kernel gives to `open` shall reopen a real file for writing.
            let is_missing = matches!(usage, Use::Opens(_)) && access.changes();
            return Err(if is_missing { Decision::failure(ENOENT) } else { Decision::Allow });
        }
        if let Use::LinksTo(flags) = usage {
            call.arguments[flags] |= AT_SYMLINK_FOLLOW as u64;
        }
        return Ok(Request::new(start, true, access));
    }
    let folder = match (text.is_relative() || rules & RESOLVE_IN_ROOT != 0).then(|| fs::read_link(&start)) {
        None => PathBuf::from("/"),
        Some(Ok(folder)) if folder.is_absolute() => folder,
        Some(Ok(_)) => return Err(Decision::failure(ENOTDIR)),
        Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => return Err(Decision::failure(EBADF)),
        Some(Err(error)) => return Err(error.into()),
    };
    let exposure = exposure(memory, call, usage);
    let moved = &view.relocation;
    let unchanged = (!moved.is_empty() && rules == 0).then(|| start.join(&text));
    let (path, scope) = match rules {
        0 if text.is_absolute() => (moved.meant(text), None),
        0 => (moved.seen(&folder).join(text), None),
        _ => (text, Some(Scope { folder, rules })),
    };
    Ok(Request { path, unchanged, scope, follow, access, exposure })
}

/// `None` also for an `open` that changes a file that exists, since that gives only the copy.
fn exposure(memory: &Memory, call: &Call, usage: Use) -> Option<Exposure> {
    match usage {
        Use::Opens(flags) => match flags.read(memory, &call.arguments)? {
            flags if flags & O_PATH != 0 => Some(Exposure::Identity),
            flags => (flags & (O_ACCMODE | O_TRUNC) == O_RDONLY).then_some(Exposure::Descriptor),
        },
        _ if TELL_IDENTITY.contains(&call.name()?) => Some(Exposure::Identity),
        _ => FOLLOW_FILE.contains(&call.name()?).then_some(Exposure::Descriptor),
    }
}

/// A link such as `/proc/self/fd/3` would tell a copy's own path, which differs between jobs, or a moved file's new one.
fn link_into_mirror(view: &View, memory: &Memory, call: &Call, link: &Path) -> Option<Decision> {
    (link.starts_with("/proc") && call.name()?.starts_with("readlink")).then_some(())?;
    let name = view.told(&fs::read_link(link).ok()?)?;
    let name = name.as_os_str().as_bytes();
    call.effects().find_map(|effect| {
        let Effect::Stores(buffer, Size::Given(size)) = effect else { return None };
        let size = usize::try_from(call.arguments[size] as i32).ok().filter(|&size| size > 0)?;
        Some(Decision::storing(memory, call.arguments[buffer], &name[..size.min(name.len())]))
    })
}

/// For a rename or a link. The mirror is on one file system, where the originals may not be.
fn would_cross_mounts(view: &View, from: &Path, to: &Path) -> bool {
    let mount = |place: &Path| mount_of(view, view.unmirror(place).and(view.name_of(place).parent())?);
    let would_get_there = from.symlink_metadata().is_ok() && to.parent().is_some_and(Path::is_dir);
    would_get_there && mount(from).zip(mount(to)).is_some_and(|(from, to)| from != to)
}
