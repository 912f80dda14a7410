//! The process on this machine that executes the program, and the way to stop it.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    sys::signal::Signal,
    unistd::Pid,
};
use procfs::process::Process;

use crate::engine::clock;

#[derive(Debug, Clone, Copy)]
pub struct Local {
    pub pid: Pid,
    /// What makes its debugger report a stop.
    pub stop_signal: Signal,
}

impl Local {
    /// `ours` are the processes that this run started; `reported` may be an id on another machine.
    pub fn find(reported: i32, ours: &[i32]) -> Option<Self> {
        let status = Process::new(reported).and_then(|process| process.status());
        if ours.contains(&reported) && status.is_ok_and(|status| status.tracerpid != 0) {
            // Unlike GDB's SIGINT, the program cannot block it, and has no use of its own for it.
            return Some(Self { pid: Pid::from_raw(reported), stop_signal: Signal::SIGSTOP });
        }
        // qemu-user ignores GDB's interrupt, and reports each signal that it gets. SIGINT would end qemu-system.
        let emulator = ours.iter().copied().find(|&pid| is_qemu_user(pid))?;
        Some(Self { pid: Pid::from_raw(emulator), stop_signal: Signal::SIGINT })
    }

    /// The numbers of the system calls that its stopped threads are in, or have just left.
    pub fn current_calls(self) -> Vec<i64> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        let lines = threads.filter_map(|thread| fs::read_to_string(thread.path().join("syscall")).ok());
        lines.filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect()
    }

    /// Once a child has ended, GDB may sleep although another process has a stop to report. `SIGCHLD` makes it look again.
    pub fn wake_tracer(self, ours: &[Pid]) {
        if let Some(tracer) = self.tracer().filter(|tracer| ours.contains(tracer)) {
            let _ = nix::sys::signal::kill(tracer, Signal::SIGCHLD);
        }
    }

    pub fn tracer(self) -> Option<Pid> {
        let status = Process::new(self.pid.as_raw()).and_then(|process| process.status());
        status.ok().map(|status| Pid::from_raw(status.tracerpid))
    }

    pub fn is_emulator(self) -> bool {
        self.stop_signal == Signal::SIGINT
    }

    pub fn prints_to(self, file: &Path) -> bool {
        let identity = |path: &Path| fs::metadata(path).ok().map(|data| (data.dev(), data.ino()));
        identity(format!("/proc/{}/fd/1", self.pid).as_ref()).is_some_and(|stdout| Some(stdout) == identity(file))
    }

    /// It and its descendants, and all their threads.
    pub fn tree(self) -> (Vec<Pid>, Vec<Pid>) {
        let mut processes = vec![self.pid];
        let mut threads = vec![];
        let mut visited = 0;
        while let Some(pid) = processes.get(visited) {
            for task in Process::new(pid.as_raw()).and_then(|process| process.tasks()).into_iter().flatten().flatten() {
                threads.push(Pid::from_raw(task.tid));
                processes.extend(task.children().into_iter().flatten().map(|child| Pid::from_raw(child as i32)));
            }
            visited += 1;
        }
        (processes, threads)
    }
}

pub fn is_qemu_user(pid: i32) -> bool {
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("qemu-") && !name.starts_with("qemu-system") && name != "qemu-kvm"
}

/// Keeps this thread on the program's core while it lives. From another core, the program's clock reads up to a
/// scheduler tick late, and a signal tends to land where a system call ends.
pub struct SameCore(CpuSet);

impl SameCore {
    const THIS_THREAD: Pid = Pid::from_raw(0);

    pub fn new() -> Option<Self> {
        sched_getaffinity(Self::THIS_THREAD).ok().map(Self)
    }

    pub fn follow(&self, local: Local) {
        let mut cores = CpuSet::new();
        if clock::state(local.pid).is_some_and(|(_, core)| cores.set(core).is_ok()) {
            let _ = sched_setaffinity(Self::THIS_THREAD, &cores);
        }
    }
}

impl Drop for SameCore {
    fn drop(&mut self) {
        let _ = sched_setaffinity(Self::THIS_THREAD, &self.0);
    }
}
