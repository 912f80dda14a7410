//! Lets each thread, with its children, see another folder under one path.

use std::{
    ffi::{CStr, CString},
    io,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::Path,
    process::{Command, Stdio},
};

use nix::{
    fcntl::{OFlag, open},
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    sys::stat::Mode,
    unistd::{getegid, geteuid, write},
};

/// Gives this process the right to [`bind`], where the host allows that. It must have one thread.
///
/// For any user but root, that takes a user namespace. There is no way back from one, so a child tries it first.
pub fn prepare(folder: &Path) -> io::Result<bool> {
    let folder = text(folder)?;
    let maps =
        (!geteuid().is_root()).then(|| [geteuid().as_raw(), getegid().as_raw()].map(|id| format!("{id} {id} 1")));
    let own_maps = maps.clone();
    let try_out = move || {
        maps.iter().try_for_each(enter_user_namespace)?;
        Ok(bind_in_new_namespace(&folder, &folder)?)
    };
    let mut child = Command::new("/bin/sh");
    // SAFETY: the closure makes only system calls, and neither allocates nor locks.
    unsafe { child.args(["-c", ":"]).stdin(Stdio::null()).pre_exec(try_out) };
    if !child.status().is_ok_and(|status| status.success()) {
        return Ok(false);
    }
    own_maps.iter().try_for_each(enter_user_namespace)?;
    Ok(true)
}

/// From now on, the calling thread finds `folder` at `path`.
pub fn bind(folder: &Path, path: &Path) -> io::Result<()> {
    Ok(bind_in_new_namespace(&text(folder)?, &text(path)?)?)
}

fn text(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

fn enter_user_namespace([users, groups]: &[String; 2]) -> nix::Result<()> {
    unshare(CloneFlags::CLONE_NEWUSER)?;
    let files = [(c"/proc/self/setgroups", "deny"), (c"/proc/self/uid_map", users), (c"/proc/self/gid_map", groups)];
    files.into_iter().try_for_each(|(file, text)| {
        write(open(file, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?, text.as_bytes()).map(drop)
    })
}

fn bind_in_new_namespace(folder: &CStr, path: &CStr) -> nix::Result<()> {
    const NONE: Option<&CStr> = None;
    unshare(CloneFlags::CLONE_NEWNS)?;
    // Our mount stays here, and those of an automounter still arrive.
    mount(NONE, c"/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    mount(Some(folder), path, NONE, MsFlags::MS_BIND, NONE)
}
