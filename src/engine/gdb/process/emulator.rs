//! What this machine shows of a qemu-user that a run has started: its threads, and its link to GDB.

use std::{
    collections::BTreeMap,
    fs, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::process::{Process, Status, Task};

use crate::{site::OutOfSight, workspace::waits_for_supervisor};

/// How long it may take to wait for GDB's next packet, after it has answered one.
const LINK_PATIENCE: Duration = Duration::from_secs(1);
const BETWEEN_LOOKS: Duration = Duration::from_micros(100);
pub const OTHERS_RUN_ON: &str = "qemu-user stops only one thread, and another ran on; give the program one thread, or use \
                                 gdbserver; or keep the faults to where the others wait without a time limit, by \
                                 initSignal and endSignal or, if the busy one blocks SIGINT, by injectAt";

#[derive(Clone)]
pub struct Emulator {
    pid: Pid,
    /// The descriptor, unless its calls cannot be seen.
    link: Option<u64>,
    /// Those that run none of the program's code.
    own_threads: Vec<i32>,
    /// As the last stop began.
    at_stop: Sleeps,
}

/// For each of the program's threads: how often it has gone to sleep, or `None` while it is awake. One that waits for
/// GDB or carolfi is awake, as the program knows of no such wait.
type Sleeps = BTreeMap<i32, Option<u64>>;

impl Emulator {
    /// For one that GDB has stopped, whose program has so many threads.
    pub fn new(pid: Pid, threads: usize) -> Self {
        let all: Vec<_> = tasks(pid).map(|task| task.tid).collect();
        // It starts its own before the program can start any.
        let own_threads = all.iter().copied().skip(1).take(all.len().saturating_sub(threads.max(1))).collect();
        let mut emulator = Self { pid, link: None, own_threads, at_stop: Sleeps::new() };
        let since = Instant::now();
        loop {
            let is_asleep = emulator.sleeps().values().all(Option::is_some);
            emulator.link = tasks(pid).find_map(|task| awaited_descriptor(task.tid));
            if emulator.link.is_some() || is_asleep || since.elapsed() > LINK_PATIENCE {
                emulator.note_stop();
                return emulator;
            }
            thread::sleep(BETWEEN_LOOKS);
        }
    }

    /// As it does at a breakpoint that GDB has yet to report, and at the program's end.
    pub fn waits_for_gdb(&self) -> bool {
        tasks(self.pid).any(|task| self.waits_on_link(&task))
    }

    /// Each would take packets that are meant for the other.
    pub fn has_two_threads_on_link(&self) -> bool {
        tasks(self.pid).filter(|task| self.waits_on_link(task)).count() > 1
    }

    pub fn has_threads(&self) -> bool {
        tasks(self.pid).count() > self.own_threads.len() + 1
    }

    fn waits_on_link(&self, task: &Task) -> bool {
        self.link.is_some() && awaited_descriptor(task.tid) == self.link
    }

    /// Stops a thread that is awake, if there is one. Gives whether the program loses a wait instead: the emulator
    /// handles its stop signal, which fails the call that the thread waits in with `EINTR`.
    pub fn interrupt(&mut self) -> bool {
        if self.interrupt_awake_thread() {
            return false;
        }
        // One look can miss a thread that another has just woken, or that is on its way into a wait for us.
        thread::sleep(BETWEEN_LOOKS);
        if self.interrupt_awake_thread() {
            return false;
        }
        let _ = kill(self.pid, Signal::SIGINT);
        true
    }

    fn interrupt_awake_thread(&mut self) -> bool {
        self.note_stop();
        let awake = self.at_stop.iter().find(|(_, sleeps)| sleeps.is_none()).map(|(&thread, _)| Pid::from_raw(thread));
        // Linux gives the signal to the thread that is named, unless that one blocks it.
        awake.is_some_and(|thread| kill(thread, Signal::SIGINT).is_ok())
    }

    pub fn note_stop(&mut self) {
        self.at_stop = self.sleeps();
    }

    /// Only the thread that answers GDB may have run since the stop. GDB would show stale registers and a changing stack
    /// of any other, and a fault in those would be lost or land elsewhere. It could also pass a breakpoint uncounted.
    pub fn check_others_have_slept(&self) -> Result<()> {
        let now = self.sleeps();
        let has_run = |(thread, sleeps): &(&i32, &Option<u64>)| sleeps.is_none() || now.get(thread) != Some(sleeps);
        let started = now.keys().filter(|thread| !self.at_stop.contains_key(thread));
        ensure!(self.at_stop.iter().filter(has_run).count() + started.count() <= 1, OutOfSight(OTHERS_RUN_ON.into()));
        Ok(())
    }

    fn sleeps(&self) -> Sleeps {
        let sleeps = |task: Task| {
            // The first thread stays as a zombie if it ends before the others.
            let status = task.status().ok().filter(|status| !status.state.starts_with(['Z', 'X']))?;
            let count = |status: Status| status.voluntary_ctxt_switches.filter(|_| status.state.starts_with('S'));
            let is_own_wait = || !self.waits_on_link(&task) && !waits_for_supervisor(Pid::from_raw(task.tid));
            // A wait for us may end while we look.
            let lasts = |before| task.status().ok().and_then(count) == Some(before);
            Some((task.tid, count(status).filter(|&before| is_own_wait() && lasts(before))))
        };
        tasks(self.pid).filter(|task| !self.own_threads.contains(&task.tid)).filter_map(sleeps).collect()
    }
}

/// The oldest first.
fn tasks(process: Pid) -> impl Iterator<Item = Task> {
    Process::new(process.as_raw()).and_then(|process| process.tasks()).into_iter().flatten().flatten()
}

/// The one that the thread waits to read from.
fn awaited_descriptor(thread: i32) -> Option<u64> {
    let call = fs::read_to_string(format!("/proc/{thread}/syscall")).ok()?;
    let mut words = call.split_whitespace();
    words.next()?.parse().ok().filter(|number| [libc::SYS_read, libc::SYS_recvfrom].contains(number))?;
    u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()
}
