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
use procfs::process::{Process, Task};

use crate::{engine::clock, site::OutOfSight};

/// How long it may take to wait for GDB's next packet, after it has answered one.
const LINK_PATIENCE: Duration = Duration::from_secs(1);
const OTHERS_RUN_ON: &str = "qemu-user stops only one thread, and another ran on; give the program one thread, keep \
                             the window from initSignal to endSignal to where the others wait, or use gdbserver";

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

/// For each of the program's threads: how often it has gone to sleep, or `None` while it is awake.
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
                return emulator;
            }
            thread::sleep(Duration::from_micros(100));
        }
    }

    /// As it does at a breakpoint that GDB has yet to report, and at the program's end.
    pub fn waits_for_gdb(&self) -> bool {
        self.link.is_some() && tasks(self.pid).any(|task| awaited_descriptor(task.tid) == self.link)
    }

    /// Stops a thread that is awake, if there is one. Gives whether the program loses a wait by it.
    pub fn interrupt(&mut self) -> bool {
        self.note_stop();
        let awake = self.at_stop.iter().find(|(_, sleeps)| sleeps.is_none()).map(|(&thread, _)| Pid::from_raw(thread));
        // Linux gives the signal to the thread that is named, unless that one blocks it.
        if awake.is_some_and(|thread| kill(thread, Signal::SIGINT).is_ok()) {
            return false;
        }
        let loses_a_wait = self.would_lose_a_wait();
        let _ = kill(self.pid, Signal::SIGINT);
        loses_a_wait
    }

    /// It handles its stop signal, which fails the call that the program waits in with `EINTR`. Only a wait at a futex
    /// may end for no reason, and is always made again.
    fn would_lose_a_wait(&self) -> bool {
        let is_own_wait = |place: String| place != "0" && !place.contains("futex") && !place.contains("seccomp");
        fs::read_to_string(format!("/proc/{}/wchan", self.pid)).is_ok_and(is_own_wait)
            && matches!(clock::state(self.pid), Some((b'S', _)))
            && !self.waits_for_gdb()
    }

    pub fn note_stop(&mut self) {
        self.at_stop = self.sleeps();
    }

    /// Only the thread that answers GDB may have run since the stop. GDB would show stale registers and a changing stack
    /// of any other, and a fault in those would be lost or land elsewhere.
    pub fn check_others_have_slept(&self) -> Result<()> {
        let now = self.sleeps();
        let has_run = |(thread, sleeps): &(&i32, &Option<u64>)| sleeps.is_none() || now.get(thread) != Some(sleeps);
        let started = now.keys().filter(|thread| !self.at_stop.contains_key(thread));
        ensure!(self.at_stop.iter().filter(has_run).count() + started.count() <= 1, OutOfSight(OTHERS_RUN_ON.into()));
        Ok(())
    }

    fn sleeps(&self) -> Sleeps {
        let sleeps = |task: &Task| task.status().ok().filter(|it| it.state.starts_with('S'))?.voluntary_ctxt_switches;
        tasks(self.pid).filter(|task| !self.own_threads.contains(&task.tid)).map(|it| (it.tid, sleeps(&it))).collect()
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
