//! Decides what becomes of a trapped system call.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    },
    path::PathBuf,
};

use anyhow::{Result, anyhow};
use libc::*;
use nix::errno::Errno;

use super::{
    decision::{Decision, Moved},
    emulate,
    handling::Handling,
    route::{Route, Router},
    view::View,
};
use crate::{
    syscalls::{Access, Attribute, Call, Name, OpenFlags, Use},
    tracer::{Memory, Tid},
};

/// `ESRCH` is the error if the caller has died.
pub fn decide(router: &mut Router, tid: Tid, call: Call) -> Result<Decision> {
    let Some(handling) = Handling::of(&call) else { return Ok(Decision::Allow) };
    // Even then, the run's output files are hidden from it.
    if router.view.shared.is_everything() && (router.view.owned.is_empty() || handling != Handling::Redirect) {
        return Ok(Decision::Allow);
    }
    match handling {
        Handling::Redirect => redirect(router, tid, call),
        Handling::AlterCopy(argument) => alter_copy(router, tid, call, argument),
        Handling::AlterOnlyOwn(argument) => {
            let file = descriptor(tid, call.arguments[argument] as i32);
            let is_own =
                matches!(router.route(Some(tid), &file, true, Access::Alter(Attribute::Flags))?, Route::Same(_));
            Ok(if is_own { Decision::Allow } else { Decision::failure(EOPNOTSUPP) })
        }
        Handling::TellWorkingDirectory => working_directory(router.view, tid, call.arguments),
        // It dumps no core either way.
        Handling::StayDumpable(argument) if call.arguments[argument] == 0 => Ok(Decision::Answer(0)),
        Handling::StayDumpable(_) => Ok(Decision::Allow),
        Handling::Refuse(errno) => {
            router.view.tell(&format!("{call} was refused, to keep files private; sharedFiles = / allows it"))?;
            Ok(Decision::failure(errno))
        }
        Handling::Missing => Ok(Decision::failure(ENOSYS)),
    }
}

fn descriptor(tid: Tid, number: i32) -> PathBuf {
    tid.proc(format_args!("fd/{number}"))
}

fn redirect(router: &mut Router, tid: Tid, mut call: Call) -> Result<Decision> {
    let memory = memory_of(tid)?;
    let mut requests = vec![];
    for (name, usage) in call.files() {
        let arguments = &mut call.arguments;
        // Its rules for following a path would not hold for ours. Callers fall back to `openat`.
        if let Use::Opens(OpenFlags::How(how)) = usage
            && memory.words(arguments[how]).is_ok_and(|[_, _, rules]| rules != 0)
        {
            return Ok(Decision::failure(ENOSYS));
        }
        let Some(text) = name.text(&memory, arguments) else { return Ok(Decision::Allow) };
        let (access, follow) = usage.decode(&memory, arguments);
        // The link to where a relative path starts.
        let start = || name.folder(arguments).map_or_else(|| tid.proc("cwd"), |folder| descriptor(tid, folder));
        if text.is_absolute() {
            requests.push((text, follow, access));
        } else if !text.as_os_str().is_empty() {
            match fs::read_link(start()) {
                Ok(start) if start.is_absolute() => requests.push((start.join(text), follow, access)),
                Ok(_) => return Ok(Decision::failure(ENOTDIR)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Decision::failure(EBADF)),
                Err(error) => return Ok(error.into()),
            }
        } else if usage.changes_descriptor(arguments[name.argument()] == 0, arguments) {
            requests.push((start(), true, access));
            if let Use::LinksTo(flags) = usage {
                arguments[flags] |= AT_SYMLINK_FOLLOW as u64;
            }
        } else {
            return Ok(Decision::Allow);
        }
    }
    let mut paths = vec![];
    let mut has_moved = false;
    for (path, follow, access) in requests {
        match router.route(Some(tid), &path, follow, access)? {
            Route::Refused(errno) => return Ok(Decision::failure(errno as i32)),
            Route::Same(path) => paths.push(path),
            Route::Moved(path) => {
                has_moved = true;
                paths.push(path);
            }
        }
    }
    if !has_moved {
        return Ok(Decision::Allow);
    }
    if let Some((Name::Socket(_), _)) = call.files().next() {
        match router.view.short_name(&paths[0]) {
            Ok(short) => paths[0] = short,
            Err(error) => return Ok(error.into()),
        }
    }
    Ok(Decision::Move(Moved { call, paths }))
}

fn alter_copy(router: &mut Router, tid: Tid, mut call: Call, argument: usize) -> Result<Decision> {
    let file = descriptor(tid, call.arguments[argument] as i32);
    // All attributes become private together.
    Ok(match router.route(Some(tid), &file, true, Access::Alter(Attribute::Mode))? {
        Route::Same(_) => Decision::Allow,
        Route::Refused(errno) => Decision::failure(errno as i32),
        Route::Moved(copy) => match File::options().read(true).custom_flags(O_NONBLOCK).open(copy) {
            Err(error) => error.into(),
            Ok(copy) => {
                call.arguments[argument] = copy.as_raw_fd() as u64;
                Decision::Answer(emulate::make(&memory_of(tid)?, call, vec![]))
            }
        },
    })
}

/// The kernel's answer would name the mirror, which differs between jobs.
fn working_directory(view: &View, tid: Tid, [buffer, size, ..]: [u64; 6]) -> Result<Decision> {
    let real = fs::read_link(tid.proc("cwd")).unwrap_or_default();
    let Some(inner) = view.unmirror(&real).filter(|_| real.is_dir()) else { return Ok(Decision::Allow) };
    let text = [b"/", inner.as_os_str().as_bytes(), &[0]].concat();
    if text.len() as u64 > size {
        return Ok(Decision::failure(ERANGE));
    }
    let written = memory_of(tid)?.write(buffer, &text);
    Ok(written.map_or(Decision::failure(EFAULT), |()| Decision::Answer(text.len() as i64)))
}

/// A call whose paths we cannot read must not go through.
pub fn memory_of(tid: Tid) -> Result<Memory> {
    Memory::open(tid).map_err(|error| {
        // A process that is on its way out has no memory left, and so no such line.
        match fs::read_to_string(tid.proc("status")).is_ok_and(|status| status.contains("VmSize")) {
            false => Errno::ESRCH.into(),
            true => anyhow!(
                "cannot see which files `{}` uses ({error}), so they cannot be kept private; make its executable \
                 readable and let it keep its user, or set sharedFiles = /",
                fs::read_to_string(tid.proc("comm")).unwrap_or_default().trim()
            ),
        }
    })
}
