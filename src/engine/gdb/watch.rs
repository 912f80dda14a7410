//! The clock and the appetite of a program that GDB runs, and the way to stop it.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, Instant},
};

use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    sys::signal::Signal,
    unistd::Pid,
};
use procfs::process::Process;

use crate::{
    engine::{
        clock::{self, Activity, Clock},
        limits::resident_bytes,
    },
    workspace::waits_for_supervisor,
};

/// The process on this machine that executes the program.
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

    /// qemu-user handles its stop signal, which fails the call that the program waits in with `EINTR`. Only a wait at
    /// a futex may end for no reason, and is always made again.
    pub fn would_lose_a_wait(self) -> bool {
        let is_own_wait = |place: String| place != "0" && !place.contains("futex") && !place.contains("seccomp");
        self.is_emulator()
            && fs::read_to_string(format!("/proc/{}/wchan", self.pid)).is_ok_and(is_own_wait)
            && matches!(clock::state(self.pid), Some((b'S', _)))
    }

    /// The numbers of the system calls that its stopped threads are in, or have just left.
    pub fn current_calls(self) -> Vec<i64> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        let lines = threads.filter_map(|thread| fs::read_to_string(thread.path().join("syscall")).ok());
        lines.filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect()
    }

    pub fn is_emulator(self) -> bool {
        self.stop_signal == Signal::SIGINT
    }

    pub fn prints_to(self, file: &Path) -> bool {
        let identity = |path: &Path| fs::metadata(path).ok().map(|data| (data.dev(), data.ino()));
        identity(format!("/proc/{}/fd/1", self.pid).as_ref()).is_some_and(|stdout| Some(stdout) == identity(file))
    }

    /// It and its descendants, and all their threads.
    fn family(self) -> (Vec<Pid>, Vec<Pid>) {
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

/// The most that the program has used so far.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub memory_bytes: u64,
    pub written_bytes: u64,
    pub threads: usize,
    pub processes: usize,
}

pub struct Watch {
    /// Without one there is only the wall clock.
    pub local: Option<Local>,
    pub clock: Clock,
    pub usage: Usage,
    /// At the last sample, one of its calls on a file was waiting for carolfi.
    pub waits_for_us: bool,
    /// GDB may not have resumed it yet. An emulator then looks asleep.
    pub is_being_resumed: bool,
    /// At the last sample, nothing of it ran, as it waited for carolfi or GDB.
    is_held: bool,
    sampled: Instant,
}

impl Watch {
    pub fn new(local: Option<Local>) -> Self {
        Self {
            local,
            clock: Clock::default(),
            usage: Usage { threads: 1, ..Usage::default() },
            waits_for_us: false,
            is_being_resumed: false,
            is_held: false,
            sampled: Instant::now(),
        }
    }

    /// Leaves out the time that the program has been held.
    pub fn resume(&mut self) {
        self.sampled = Instant::now();
        self.is_being_resumed = true;
        self.clock.skip(self.local.map(|local| local.family().0).unwrap_or_default());
    }

    /// qemu-user handles its stop signal, so a wait that the signal breaks off fails: it drops the link to GDB, or
    /// the program's call on a file gets `EINTR`.
    pub fn can_be_interrupted(&self) -> bool {
        !(self.local.is_some_and(Local::is_emulator) && (self.is_being_resumed || self.is_held))
    }

    pub fn sample(&mut self, is_running: bool, tick: Duration) {
        let elapsed = std::mem::replace(&mut self.sampled, Instant::now()).elapsed();
        let Some(local) = self.local else {
            self.clock.seconds += elapsed.as_secs_f64();
            return;
        };
        let (processes, threads) = local.family();
        self.waits_for_us = is_running && threads.iter().copied().any(waits_for_supervisor);
        let written = |pid: &Pid| Process::new(pid.as_raw()).and_then(|process| process.io()).map_or(0, |io| io.wchar);
        let usage = &mut self.usage;
        usage.memory_bytes = usage.memory_bytes.max(processes.iter().copied().map(resident_bytes).sum());
        usage.threads = usage.threads.max(threads.len());
        usage.processes = usage.processes.max(processes.len());
        usage.written_bytes = usage.written_bytes.max(processes.iter().map(written).sum());
        // A program that has ended is not asleep, however long GDB takes to say so.
        let activity = is_running.then(|| match clock::state(local.pid) {
            None | Some((b'Z', _)) if threads.len() <= 1 => Activity::Held,
            // A child that nobody waits for stays a zombie, which must not stop the clock.
            _ if processes.len() > 1 => {
                Activity::of(threads.into_iter().filter(|&thread| !matches!(clock::state(thread), Some((b'Z', _)))))
            }
            _ => Activity::of(threads),
        });
        let waits_for_gdb = self.is_being_resumed && local.is_emulator();
        self.is_held = (self.waits_for_us || waits_for_gdb) && !matches!(activity, Some(Activity::Running(_)));
        self.clock.sample(processes, if self.is_held { Some(Activity::Held) } else { activity }, tick);
    }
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
