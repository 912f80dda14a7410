//! Ties a child's life to ours.

use std::{os::unix::process::CommandExt, process::Command};

use nix::{
    sys::{prctl, signal::Signal},
    unistd::{getpid, getppid},
};

/// Makes the kernel send `signal` to the child when the thread that started it ends, however it ends.
pub fn signal_when_orphaned(command: &mut Command, signal: Signal) {
    let parent = getpid();
    let arm = move || {
        prctl::set_pdeathsig(signal)?;
        // The parent may have died before the request.
        if getppid() == parent { Ok(()) } else { Err(nix::Error::ESRCH.into()) }
    };
    // SAFETY: the closure makes two system calls and neither allocates nor locks.
    unsafe { command.pre_exec(arm) };
}
