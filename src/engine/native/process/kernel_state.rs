//! Looks for the state that the allow-list leaves to be looked for: descriptors, mappings, children, waits and signals.

use std::{fs, os::unix::fs::FileTypeExt, path::Path};

use anyhow::{Result, ensure};
use libc::{__WALL, P_ALL, SIGSTOP, SYS_waitid, WEXITED, WNOHANG, WNOWAIT};
use nix::{errno::Errno, unistd::Pid};
use procfs::process::{LimitValue, MMPermissions, MMapPath, MemoryMap, Process};

use super::{file_mappings, hazard::Hazard, run::Run};
use crate::{
    syscalls::Call,
    tracer::{SyscallRegisters, Tid},
    workspace::is_stateless_device,
};

/// What lets something read the process's private memory with no call, if anything does.
pub fn exposure(run: &Run, process: Pid) -> Option<&Hazard> {
    run.tasks.ancestry.get(process)?.exposure.as_ref()
}

pub fn mappings(run: &Run, process: Pid) -> Result<Vec<MemoryMap>> {
    let (tid, _) = run.tasks.threads_of(process).next().ok_or(Hazard::UnusualThreads)?;
    Ok(Process::new(tid.0)?.maps()?.0)
}

/// The processor time at which the kernel signals it.
pub fn cpu_limit_seconds(process: Pid) -> Result<f64> {
    Ok(match Process::new(process.as_raw())?.limits()?.max_cpu_time.soft_limit {
        LimitValue::Value(seconds) => seconds as f64,
        LimitValue::Unlimited => f64::INFINITY,
    })
}

/// Whether something else may see or change its bytes. A real file is pinned, and so does not change.
pub fn is_shared(run: &Run, mapping: &MemoryMap) -> bool {
    let is_real = |path: &Path| path.is_file() && !run.workspace.stays_real(path);
    let is_constant = || matches!(&mapping.pathname, MMapPath::Path(path) if is_real(path));
    mapping.perms.contains(MMPermissions::SHARED) && !is_constant()
}

/// A fork would go on mapping the leader's file, and not its own copy, unless that is mapped anew.
pub(super) fn ensure_forkable_mappings(run: &Run, root: Tid) -> Result<()> {
    for mapping in mappings(run, root.pid())? {
        if file_mappings::private_file(&run.workspace, &mapping).is_some() {
            continue;
        }
        ensure!(!is_shared(run, &mapping), Hazard::SharedMapping);
        ensure!(!is_of_private_file(run, &mapping), Hazard::MappedPrivateFile);
    }
    Ok(())
}

/// Through such a mapping a wrapper could see, with no call, what the wrapped process has left.
pub(super) fn ensure_constant_mappings_beside(run: &Run, wrapped: Pid) -> Result<()> {
    for process in run.tasks.processes().into_iter().filter(|process| *process != wrapped) {
        let may_change = |mapping: &MemoryMap| is_shared(run, mapping) || is_of_private_file(run, mapping);
        ensure!(!mappings(run, process)?.iter().any(may_change), Hazard::MappingOfWrapper);
    }
    Ok(())
}

/// A checkpoint could reach these by their names, and would find nobody at the other end.
pub(super) fn ensure_no_channel_beside(run: &Run, wrapped: Pid) -> Result<()> {
    for (_, entry) in run.tasks.descriptors_beside(wrapped)? {
        let kind = fs::metadata(entry.path())?.file_type();
        let is_named_pipe = kind.is_fifo() && fs::read_link(entry.path())?.is_absolute();
        ensure!(!kind.is_socket() && !is_named_pipe, Hazard::ChannelOfWrapper);
    }
    Ok(())
}

fn is_of_private_file(run: &Run, mapping: &MemoryMap) -> bool {
    matches!(&mapping.pathname, MMapPath::Path(path) if run.workspace.holds(path))
}

/// Through `mem`, `cmdline` or `environ` in `/proc`, a plain `read` by any process makes the kernel read this one's
/// memory. A driver may do so after a `write`, as for RDMA.
pub fn ensure_no_reading_descriptor(run: &Run, watched: Pid) -> Result<()> {
    let ids = run.tasks.threads_of(watched).map(|(tid, _)| tid).chain([watched.into()]);
    let entries = Vec::from_iter(ids.map(|id| format!("/proc/{id}")));
    for process in run.tasks.processes() {
        let (tid, _) = run.tasks.threads_of(process).next().ok_or(Hazard::UnusualThreads)?;
        for entry in fs::read_dir(tid.proc("fd"))? {
            let link = entry?.path();
            let path = fs::read_link(&link)?;
            let may_read = if process == watched {
                let file = fs::metadata(&link)?;
                let is_driver = file.file_type().is_char_device() && !is_stateless_device(&file);
                path.starts_with("/proc") || (is_driver && !path.starts_with("/dev/pts"))
            } else {
                entries.iter().any(|entry| path.starts_with(entry))
            };
            ensure!(!may_read, Hazard::Open(path));
        }
    }
    Ok(())
}

/// For a halted run. A child that has ended is the leader's alone to wait for.
pub(super) fn ensure_no_ended_child(run: &mut Run, root: Tid) -> Result<()> {
    if run.tasks.ancestry.get(root.pid()).is_none_or(|member| member.children > 0) {
        let any = [P_ALL.into(), 0, 0, (WEXITED | WNOHANG | WNOWAIT | __WALL) as u64];
        let waited = run.tasks.remote(root)?.call(SYS_waitid, &any);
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

pub fn ensure_no_pending_signal(run: &Run) -> Result<()> {
    let our_timers = 1 << (SIGSTOP - 1);
    for (tid, _) in run.tasks.living() {
        let status = Process::new(tid.0)?.status()?;
        ensure!((status.sigpnd | status.shdpnd) & !our_timers == 0, Hazard::PendingSignal);
    }
    Ok(())
}
