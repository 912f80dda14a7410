//! The clock of a program that GDB runs, and what it uses.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use nix::unistd::Pid;
use procfs::process::Process;

use super::{debugger::PATIENCE, emulator::Emulator, local::Local};
use crate::{
    engine::{
        clock::{self, Activity, Clock},
        limits::resident_bytes,
    },
    workspace::waits_for_supervisor,
};

/// The most that the program has used so far.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub memory_bytes: u64,
    pub written_bytes: u64,
    pub threads: usize,
    pub processes: usize,
}

pub struct Meter {
    /// Without one there is only the wall clock.
    pub local: Option<Local>,
    pub emulator: Option<Emulator>,
    pub clock: Clock,
    pub usage: Usage,
    /// At the last sample, one of its calls on a file was waiting for carolfi.
    pub waits_for_us: bool,
    /// GDB may not have resumed it yet. An emulator then looks asleep.
    pub is_being_resumed: bool,
    /// It has had our stop signal since the last sample. However long GDB takes to say so, it sleeps no more.
    pub is_being_stopped: bool,
    /// At the last sample, nothing of it ran, as it waited for carolfi or GDB.
    is_held: bool,
    /// For how long the emulator has now waited on its link to GDB.
    link_wait: Duration,
    sampled: Instant,
    /// All that a sample has met. Behind a server, GDB knows only the first.
    processes: BTreeSet<Pid>,
}

impl Meter {
    /// For a stopped program with so many threads.
    pub fn new(local: Option<Local>, threads: usize) -> Self {
        Self {
            local,
            emulator: local.filter(|local| local.is_emulator()).map(|local| Emulator::new(local.pid, threads)),
            clock: Clock::default(),
            usage: Usage { threads: 1, ..Usage::default() },
            waits_for_us: false,
            is_being_resumed: false,
            is_being_stopped: false,
            is_held: false,
            link_wait: Duration::ZERO,
            sampled: Instant::now(),
            processes: BTreeSet::new(),
        }
    }

    pub fn has_had(&self, process: i32) -> bool {
        self.processes.contains(&Pid::from_raw(process))
    }

    /// Leaves out the time that the program has been held.
    pub fn resume(&mut self) {
        self.sampled = Instant::now();
        self.is_being_resumed = true;
        self.clock.skip(self.local.map(|local| local.tree().0).unwrap_or_default());
    }

    /// qemu-user handles its stop signal, so a wait that the signal breaks off fails: it drops the link to GDB, or
    /// the program's call on a file gets `EINTR`.
    pub fn can_be_interrupted(&self) -> bool {
        !self.emulator.as_ref().is_some_and(|it| self.is_being_resumed || self.is_held || it.waits_for_gdb())
    }

    /// Two threads of an emulator that stop at once mix up their packets, after which it and GDB may wait for each other.
    pub fn is_link_confused(&self) -> bool {
        !self.link_wait.is_zero()
            && self.emulator.as_ref().is_some_and(|emulator| {
                emulator.has_two_threads_on_link() || self.link_wait >= PATIENCE && emulator.has_threads()
            })
    }

    pub fn sample(&mut self, is_running: bool, tick: Duration) {
        let elapsed = std::mem::replace(&mut self.sampled, Instant::now()).elapsed();
        let Some(local) = self.local else {
            self.clock.seconds += elapsed.as_secs_f64();
            return;
        };
        let (processes, threads) = local.tree();
        self.processes.extend(&processes);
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
            // So does a first thread that ends before the others.
            Some((b'Z', _)) => Activity::of(threads.into_iter().filter(|&thread| thread != local.pid)),
            _ => Activity::of(threads),
        });
        let waits_on_link = is_running && self.emulator.as_ref().is_some_and(Emulator::waits_for_gdb);
        self.link_wait = if waits_on_link { self.link_wait + elapsed } else { Duration::ZERO };
        // A fault can make the program itself read from the link, and its deadline must still come.
        let waits_for_gdb = waits_on_link && self.link_wait < PATIENCE || self.is_being_resumed && local.is_emulator();
        self.is_held = (self.waits_for_us || waits_for_gdb) && !matches!(activity, Some(Activity::Running(_)));
        if std::mem::take(&mut self.is_being_stopped) {
            return self.clock.sample(processes, Some(Activity::Held), Duration::ZERO);
        }
        self.clock.sample(processes, if self.is_held { Some(Activity::Held) } else { activity }, tick);
    }
}
