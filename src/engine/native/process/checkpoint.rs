//! Forks the innermost process of a halted run, threads and open files included, so that the checkpoint can take a fault.

use anyhow::{Result, ensure};
use libc::*;
use nix::sched::{sched_getaffinity, sched_setaffinity};

use super::{
    epilogue::Epilogues,
    fast_clocks::FastClocks,
    fork_answers::{self, ForkAnswers},
    hazard::Hazard,
    kernel_state,
    open_files::OpenFiles,
    run::Run,
    tasks::Tasks,
    thread::State,
    vdso_clocks,
};
use crate::{
    sys::ptrace,
    tracer::{SyscallRegisters, Tid, Tracer},
};

const THREAD_FLAGS: i32 = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;

/// What cannot change a checkpoint's outcome, but may change its success or the faults that it is paired with.
#[derive(Clone, Copy, Default)]
pub struct ExtraHazards {
    pub wrapped_death: bool,
    /// Only for a sweep.
    pub clock_reading: bool,
}

/// The error says why the leader cannot be copied now; it is then as it was. The checkpoint fails with a [`Hazard`] when
/// it is about to act otherwise than the leader would.
pub fn fork(leader: &mut Run, epilogues: &Epilogues, extra: ExtraHazards) -> Result<Run> {
    leader.reap_checkpoint()?;
    let root = leader.innermost_process()?;
    let left_behind = leader.ensure_idle_wrapper(root, epilogues)?;
    let mut copy = fork_process(leader, root, extra).or_else(|error| leader.reap_checkpoint().and(Err(error)))?;
    copy.wrapper.left_behind = left_behind;
    copy.wrapper.death_is_hazard = extra.wrapped_death;
    copy.calls.wall_clock_is_hazard = extra.clock_reading;
    Ok(copy)
}

fn fork_process(leader: &mut Run, root: Tid, extra: ExtraHazards) -> Result<Run> {
    check(leader, root)?;
    let files = OpenFiles::of(root, leader)?;
    kernel_state::ensure_no_timed_wait(leader)?;
    let workspace = leader.workspace.fork()?;
    // A sweep's forks are so many and so brief that what they can inherit counts. Its leader's speed does not.
    let is_sweep = leader.breakpoints.are_of_sweep();
    if is_sweep {
        leader.pin.pin_to_tracer(&leader.tasks);
        if leader.has_fork_filter != Some(root) {
            if extra.clock_reading {
                let is_reading = |(tid, _)| vdso_clocks::may_be_reading(tid);
                ensure!(!leader.tasks.threads_of(root.pid()).into_iter().any(is_reading), Hazard::Clock);
                leader.trap_clocks_of([root], FastClocks::gaining(0))?;
            }
            leader.tasks.remote(root)?.add_filter(fork_answers::filter()?)?;
            leader.has_fork_filter = Some(root);
        }
    }

    // A sibling rather than a child, which the program's own `wait` would see.
    let exit_word = leader.tasks.get(root).map_or(0, |thread| thread.clear_tid);
    let new_root = leader.tasks.remote(root)?.clone_task(CLONE_PARENT | SIGCHLD | CLONE_CHILD_CLEARTID, exit_word)?;
    leader.write_protected = Some(root);
    let parent = leader.tasks.ancestry.get(root.pid()).and_then(|member| member.parent);
    leader.wrapper.unreaped = parent.map(|parent| (parent.into(), new_root));
    let mut copy = leader.for_fork(root.pid(), Tracer::adopt(new_root)?, workspace);

    let mut remote = copy.tasks.remote(new_root)?;
    remote.registers = root.registers()?;
    remote.call(SYS_setpgid, &[0, 0])?;
    let identities = files.reopen(&mut remote, new_root, &copy.workspace, &leader.workspace)?;
    if !is_sweep {
        remote.add_filter(fork_answers::filter()?)?;
    }
    let mut pairs = vec![];
    for (tid, thread) in leader.tasks.threads_of(root.pid()) {
        let flags = THREAD_FLAGS | CLONE_CHILD_CLEARTID;
        let new = if tid == root { new_root } else { remote.clone_task(flags, thread.clear_tid)? };
        copy.tasks.adopt(new, thread.for_fork(new_root.pid()));
        copy.calls.signalling.add_alias(tid, new);
        pairs.push((tid, new));
    }
    drop(remote);
    for (original, new) in pairs {
        copy_thread(&mut leader.tasks, original, &mut copy.tasks, new)?;
    }
    if is_sweep {
        copy.pin = leader.pin.pass_on(root, new_root);
    }
    leader.pin.unpin_with_child(&leader.tasks, root, new_root);
    copy.calls.fork = Some(ForkAnswers::new(root, identities, leader.deadline.seconds));
    copy.restart_clock();
    Ok(copy)
}

/// All that the allow-list leaves to be looked for, but for descriptors.
fn check(leader: &mut Run, root: Tid) -> Result<()> {
    leader.observed.hazard.clone().map_or(Ok(()), Err)?;
    let tasks = &leader.tasks;
    ensure!(tasks.living().any(|(tid, _)| tid == root), Hazard::UnusualThreads);
    ensure!(tasks.all().all(|(_, thread)| thread.state == State::Parked), Hazard::PendingSignal);
    leader.ensure_no_running_timer()?;
    kernel_state::ensure_no_pending_signal(leader)?;
    kernel_state::ensure_forkable_mappings(leader, root)?;
    kernel_state::ensure_constant_mappings_beside(leader, root.pid())?;
    kernel_state::ensure_no_channel_beside(leader, root.pid())?;
    kernel_state::ensure_no_ended_child(leader, root)
}

fn copy_thread(leader: &mut Tasks, original: Tid, copy: &mut Tasks, new: Tid) -> Result<()> {
    let mut remote = copy.remote(new)?;
    remote.registers = original.registers()?;
    remote.signal_mask = ptrace::signal_mask(original.0)?;
    if let Some(call) = leader.sleeps_in(original) {
        remote.registers.repeat(call);
    }
    if original.pid() == leader.process_of(original) {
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
    let [base, flags, size] = source.memory.words(answer)?;
    if base != 0 {
        let signal_stack = remote.place_words(&[base, flags & !(SS_ONSTACK as u64), size])?;
        remote.call(SYS_sigaltstack, &[signal_stack])?;
    }
    Ok(())
}
