//! Namespaces for a child process.

use std::{
    ffi::{CStr, CString},
    fs::File,
    io,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use nix::{
    fcntl::{OFlag, open},
    mount::{MsFlags, mount},
    sched::{CloneFlags, setns, unshare},
    sys::stat::Mode,
    unistd::{Pid, chdir, chroot, fchdir, getegid, geteuid, write},
};

const NOTHING: Option<&CStr> = None;

/// Gives the command mounts of its own, in which each of `folders` (parents first) is covered by an overlay.
///
/// `layers/N/` holds the parts of overlay number N: a link `lower` to its folder, and the empty folders `upper`,
/// `work` and `view`. `scratch`, which holds `layers`, stays uncovered.
pub fn cover(command: &mut Command, folders: &[PathBuf], layers: &Path, scratch: &Path) -> io::Result<()> {
    let mut overlays = vec![];
    for (n, folder) in folders.iter().enumerate() {
        let options = format!("lowerdir={n}/lower,upperdir={n}/upper,workdir={n}/work,userxattr,volatile");
        overlays.push((CString::new(options)?, CString::new(format!("{n}/view"))?, c_path(folder)?));
    }
    let (layers, scratch) = (c_path(layers)?, c_path(scratch)?);
    let maps = [
        (c"/proc/self/setgroups", "deny".to_owned()),
        (c"/proc/self/uid_map", format!("{0} {0} 1", geteuid())),
        (c"/proc/self/gid_map", format!("{0} {0} 1", getegid())),
    ];
    let prepare = move || {
        if needs_user_namespace() {
            unshare(CloneFlags::CLONE_NEWUSER)?;
            for (file, map) in &maps {
                write(open(*file, OFlag::O_WRONLY, Mode::empty())?, map.as_bytes())?;
            }
        }
        unshare(CloneFlags::CLONE_NEWNS)?;
        mount(NOTHING, c"/", NOTHING, MsFlags::MS_REC | MsFlags::MS_SLAVE, NOTHING)?;
        // Relative paths need no escaping in options, and still work once an overlay hides the layers.
        chdir(layers.as_c_str())?;
        for (options, view, _) in &overlays {
            mount(Some(c"overlay"), view.as_c_str(), Some(c"overlay"), MsFlags::empty(), Some(options.as_c_str()))?;
        }
        let bind = |from: &CStr, to: &CStr| mount(Some(from), to, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING);
        overlays.iter().try_for_each(|(_, view, folder)| bind(view, folder))?;
        Ok(bind(c"..", &scratch)?)
    };
    // SAFETY: the closure makes system calls on strings that exist already; it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
    Ok(())
}

/// Makes the command start in `directory`, with the mounts that [`cover`] gave the process `holder`.
pub fn join(command: &mut Command, holder: Pid, directory: &Path) -> io::Result<()> {
    let (user, mounts) =
        (File::open(format!("/proc/{holder}/ns/user"))?, File::open(format!("/proc/{holder}/ns/mnt"))?);
    let root = open(format!("/proc/{holder}/root").as_str(), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
    let directory = c_path(directory)?;
    let enter = move || {
        if needs_user_namespace() {
            setns(&user, CloneFlags::CLONE_NEWUSER)?;
        }
        setns(&mounts, CloneFlags::CLONE_NEWNS)?;
        // That moved us to the namespace's own root, and so out of any chroot.
        fchdir(&root)?;
        chroot(c".")?;
        Ok(chdir(directory.as_c_str())?)
    };
    // SAFETY: as in `cover`.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

/// In a user namespace, root would lose its hold on other users' files.
fn needs_user_namespace() -> bool {
    !geteuid().is_root()
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
