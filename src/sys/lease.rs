//! Asks the kernel whether a file is in use.

use std::{
    fs::File,
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::Path,
};

const F_SETSIG: libc::c_int = 10;

/// Whether a file of ours is known to be open or mapped in no process: only then is a write lease granted.
pub fn is_unused(path: &Path) -> bool {
    let Ok(file) = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path) else {
        return false;
    };
    // SAFETY: takes only numbers.
    let control = |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) } == 0;
    // Should somebody open the file just now, the usual `SIGIO` would end this process.
    control(F_SETSIG, libc::SIGURG)
        && control(libc::F_SETLEASE, libc::F_WRLCK)
        && control(libc::F_SETLEASE, libc::F_UNLCK)
}
