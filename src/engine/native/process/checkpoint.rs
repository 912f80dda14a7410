//! Forks a halted run, threads and open files included, so that the checkpoint can take a fault.

use std::{fs, os::unix::fs::FileExt};

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanBytes;
use libc::*;
use nix::sched::{sched_getaffinity, sched_setaffinity};
use procfs::process::{MMPermissions, Process};

use super::{
    open_files::OpenFiles,
    run::Run,
    tasks::Tasks,
    thread::{State, Thread},
};
use crate::{
    sys::ptrace,
    tracer::{SyscallRegisters, Tid, Tracer},
};

const THREAD_FLAGS: i32 = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
/// Bytes. [`reclaim_pages`] looks at each page of private memory, used or not.
const MOST_UNUSED_MEMORY: u64 = 64 << 30;

/// The error says why the leader cannot be copied now; it is then as it was.
pub fn fork(leader: &mut Run) -> Result<Run> {
    let root = leader.tasks.root();
    check(leader)?;
    let files = OpenFiles::of(root, &leader.workspace)?;
    let workspace = leader.workspace.fork()?;

    // A sibling rather than a child, which the program's own `wait` would see.
    let new_root = leader.tasks.remote(root)?.clone_task(CLONE_PARENT | SIGCHLD, 0)?;
    leader.is_write_protected = true;
    let mut copy = leader.for_fork(Tracer::adopt(new_root)?, workspace);

    let mut remote = copy.tasks.remote(new_root)?;
    remote.registers = root.registers()?;
    remote.call(SYS_setpgid, &[0, 0])?;
    files.reopen(&mut remote, &copy.workspace, &leader.workspace)?;
    let mut pairs = vec![];
    for (tid, thread) in leader.tasks.living() {
        let flags = THREAD_FLAGS | if thread.clear_tid == 0 { 0 } else { CLONE_CHILD_CLEARTID };
        let new = if tid == root { new_root } else { remote.clone_task(flags, thread.clear_tid)? };
        let Thread { number, in_syscall, waiting, .. } = *thread;
        let fresh = Thread::new(number, new_root.pid(), State::Parked);
        copy.tasks.adopt(new, Thread { in_syscall, waiting, rewrite: thread.rewrite.clone(), ..fresh });
        copy.calls.signalling.add_alias(tid, new);
        pairs.push((tid, new));
    }
    drop(remote);
    for (original, new) in pairs {
        copy_thread(&mut leader.tasks, original, &mut copy.tasks, new)?;
    }
    leader.pin.unpin_with_child(&leader.tasks, new_root);
    copy.restart_clock();
    Ok(copy)
}

fn check(leader: &Run) -> Result<()> {
    let tasks = &leader.tasks;
    if let Some(hazard) = leader.observed.hazard {
        bail!("it {hazard}");
    }
    let all_parked = tasks.all().all(|(_, thread)| thread.state == State::Parked);
    ensure!(all_parked && tasks.get(tasks.root()).is_some(), "its main thread has ended");
    let our_timers = 1 << (SIGSTOP - 1);
    for (tid, _) in tasks.living() {
        let status = Process::new(tid.0)?.status()?;
        ensure!((status.sigpnd | status.shdpnd) & !our_timers == 0, "it has signals pending");
        let unused = status.vmdata.unwrap_or(0).saturating_sub(status.vmrss.unwrap_or(0)) << 10;
        ensure!(
            unused <= MOST_UNUSED_MEMORY,
            "it has reserved {} of unused memory, which each checkpoint would have to search",
            HumanBytes(unused)
        );
    }
    Ok(())
}

fn copy_thread(leader: &mut Tasks, original: Tid, copy: &mut Tasks, new: Tid) -> Result<()> {
    let mut remote = copy.remote(new)?;
    remote.registers = original.registers()?;
    remote.signal_mask = ptrace::signal_mask(original.0)?;
    if let Some(call) = leader.sleeps_in(original) {
        remote.registers.repeat(call);
    }
    if original == leader.root() {
        return Ok(());
    }
    // A fork passes these on; a new thread starts without them.
    new.set_vector_registers(&original.vector_registers()?)?;
    sched_setaffinity(new.pid(), &sched_getaffinity(original.pid())?)?;
    if let Some(rseq) = ptrace::rseq(original.0) {
        remote.call(SYS_rseq, &[rseq.address, rseq.size.into(), 0, rseq.signature.into()])?;
    }
    let mut source = leader.remote(original)?;
    let answer = source.place_words(&[0; 3])?;
    source.call(SYS_sigaltstack, &[0, answer])?;
    let [base, _, size] = source.memory.words(answer)?;
    if base != 0 {
        let signal_stack = remote.place_words(&[base, 0, size])?;
        remote.call(SYS_sigaltstack, &[signal_stack])?;
    }
    Ok(())
}

/// Call it once the checkpoint is gone. A fork leaves every page write-protected, and taking those faults on the run's
/// clock would draw later stops toward the code that writes most. So they are taken now.
pub fn reclaim_pages(leader: &mut Run) -> Result<()> {
    const PRESENT_AND_EXCLUSIVE: u64 = 1 << 63 | 1 << 56;
    const FILE_BACKED: u64 = 1 << 61;
    if !std::mem::take(&mut leader.is_write_protected) {
        return Ok(());
    }
    leader.pin.pin(&leader.tasks);
    let root = leader.tasks.root();
    let page = procfs::page_size();
    let pagemap = fs::File::open(root.proc("pagemap"))?;
    let remote = leader.tasks.remote(root)?;
    let writable = MMPermissions::WRITE | MMPermissions::PRIVATE;
    let mut spans: Vec<(u64, u64)> = vec![];
    for map in Process::new(root.0)?.maps()?.iter().filter(|map| map.perms.contains(writable)) {
        let mut entries = vec![[0; 8]; ((map.address.1 - map.address.0) / page).min(1 << 16) as usize];
        for start in (map.address.0..map.address.1).step_by(entries.len() * page as usize) {
            pagemap.read_exact_at(entries.as_flattened_mut(), start / page * 8)?;
            for (address, entry) in (start..map.address.1).step_by(page as usize).zip(&entries) {
                if u64::from_ne_bytes(*entry) & (PRESENT_AND_EXCLUSIVE | FILE_BACKED) == PRESENT_AND_EXCLUSIVE {
                    match spans.last_mut() {
                        Some((_, end)) if *end == address => *end += page,
                        _ => spans.push((address, address + page)),
                    }
                }
            }
        }
    }
    for (start, end) in spans {
        remote
            .call(SYS_madvise, &[start, end - start, MADV_POPULATE_WRITE as u64])
            .context("this kernel (before 5.14) cannot take page faults ahead of time")?;
    }
    Ok(())
}
