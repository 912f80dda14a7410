//! Looks for the state that the allow-list leaves to be looked for: descriptors, mappings, children, waits and signals.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use libc::{__WALL, P_ALL, SIGSTOP, SYS_waitid, WEXITED, WNOHANG, WNOWAIT};
use nix::errno::Errno;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};

use super::{file_mappings, hazard::Hazard, run::Run};
use crate::{
    syscalls::Call,
    tracer::{SyscallRegisters, Tid},
};

/// Fails with a [`Hazard`] unless all of the run is one process, and all that it has called is on the allow-list.
pub fn ensure_plain(run: &Run) -> Result<()> {
    run.observed.hazard.clone().map_or(Ok(()), Err)?;
    ensure!(run.tasks.all().all(|(_, thread)| thread.process == run.tasks.root().pid()), Hazard::Children);
    Ok(())
}

/// Those of a run with one process.
pub fn mappings(run: &Run) -> Result<Vec<MemoryMap>> {
    let (tid, _) = run.tasks.living().next().ok_or(Hazard::UnusualThreads)?;
    Ok(Process::new(tid.0)?.maps()?.0)
}

/// Whether something else may see or change its bytes. A real file is pinned, and so does not change.
pub fn is_shared(run: &Run, mapping: &MemoryMap) -> bool {
    let is_real = |path: &Path| path.is_file() && !run.workspace.stays_real(path);
    let is_constant = matches!(&mapping.pathname, MMapPath::Path(path) if is_real(path));
    mapping.perms.contains(MMPermissions::SHARED) && !is_constant
}

/// A fork would go on mapping the leader's file, and not its own copy, unless that is mapped anew.
pub(super) fn ensure_forkable_mappings(run: &Run) -> Result<()> {
    for mapping in mappings(run)? {
        if file_mappings::private_file(&run.workspace, &mapping).is_some() {
            continue;
        }
        ensure!(!is_shared(run, &mapping), Hazard::SharedMapping);
        let is_private = matches!(&mapping.pathname, MMapPath::Path(path) if run.workspace.holds(path));
        ensure!(!is_private, Hazard::MappedPrivateFile);
    }
    Ok(())
}

/// Through `mem`, `cmdline` or `environ` there, a plain `read` makes the kernel read the program's memory.
pub fn ensure_no_process_file(tid: Tid) -> Result<()> {
    for entry in fs::read_dir(tid.proc("fd"))? {
        let path = fs::read_link(entry?.path())?;
        ensure!(!path.starts_with("/proc"), Hazard::Open(path));
    }
    Ok(())
}

/// For a halted run. A child that has ended is the leader's alone to wait for.
pub(super) fn ensure_no_ended_child(run: &mut Run) -> Result<()> {
    if run.observed.has_had_children {
        let any = [P_ALL.into(), 0, 0, (WEXITED | WNOHANG | WNOWAIT | __WALL) as u64];
        let waited = run.tasks.remote(run.tasks.root())?.call(SYS_waitid, &any);
        ensure!(waited.is_err_and(|error| error.downcast_ref() == Some(&Errno::ECHILD)), Hazard::Children);
    }
    Ok(())
}

/// For a halted run. A time limit would run out early in the leader, and begin again in the fork.
pub(super) fn ensure_no_timed_wait(run: &Run) -> Result<()> {
    for (tid, _) in run.tasks.living() {
        let Some(number) = run.tasks.sleeps_in(tid) else { continue };
        ensure!(Call::new(number, tid.registers()?.arguments()).waits_without_limit(), Hazard::TimedWait);
    }
    Ok(())
}

pub(super) fn ensure_no_pending_signal(run: &Run) -> Result<()> {
    let our_timers = 1 << (SIGSTOP - 1);
    for (tid, _) in run.tasks.living() {
        let status = Process::new(tid.0)?.status()?;
        ensure!((status.sigpnd | status.shdpnd) & !our_timers == 0, Hazard::PendingSignal);
    }
    Ok(())
}
