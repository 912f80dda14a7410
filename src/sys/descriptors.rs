//! The descriptors that a forked child has inherited. Nothing here allocates or locks.

use std::os::fd::{AsRawFd, RawFd};

use nix::{
    Result,
    errno::Errno,
    fcntl::{OFlag, open},
    sys::stat::Mode,
};

/// Of `struct linux_dirent64`.
const LENGTH_AT: usize = 16;
const NAME_AT: usize = 19;

/// Has `exec` close all but the standard streams.
pub fn close_others_on_exec() -> Result<()> {
    // SAFETY: only sets a flag. The call needs Linux 5.11.
    if unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) } == 0 {
        return Ok(());
    }
    // SAFETY: only sets a flag.
    for_each_open(|open| _ = (open > 2).then(|| unsafe { libc::fcntl(open, libc::F_SETFD, libc::FD_CLOEXEC) }))
}

/// # Safety
/// Nothing that owns another descriptor may run again.
pub unsafe fn close_all_but(kept: &[RawFd]) -> Result<()> {
    // SAFETY: the caller vouches for it.
    for_each_open(|open| _ = (!kept.contains(&open)).then(|| unsafe { libc::close(open) }))
}

fn for_each_open(mut act: impl FnMut(RawFd)) -> Result<()> {
    let list = open(c"/proc/self/fd", OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?;
    let mut buffer = [0u8; 2048];
    loop {
        // SAFETY: the kernel writes at most the buffer's length.
        let length =
            unsafe { libc::syscall(libc::SYS_getdents64, list.as_raw_fd(), buffer.as_mut_ptr(), buffer.len()) };
        let mut entries = &buffer[..Errno::result(length)? as usize];
        if entries.is_empty() {
            return Ok(());
        }
        while let Some(&[low, high]) = entries.get(LENGTH_AT..LENGTH_AT + 2) {
            let (entry, rest) = entries.split_at(usize::from(u16::from_ne_bytes([low, high])));
            let name = entry[NAME_AT..].split(|&byte| byte == 0).next().and_then(|name| str::from_utf8(name).ok());
            let number = name.and_then(|name| name.parse().ok());
            number.filter(|&number| number != list.as_raw_fd()).into_iter().for_each(&mut act);
            entries = rest;
        }
    }
}
