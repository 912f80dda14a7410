//! The processes of a run, which GDB calls inferiors or thread groups, and those that signals kill.

use std::collections::{BTreeMap, BTreeSet};

use super::thread::Thread;
use crate::{
    mi::Event,
    outcome::{Crash, Death, FailedExit},
};

/// Processes and threads go by GDB's numbers.
#[derive(Default)]
pub struct Inferiors {
    /// The one that takes the fault, and whose end is the run's.
    pub first: u64,
    /// Each living process's id on its own machine.
    pids: BTreeMap<u64, i32>,
    /// Also those that have ended.
    all_pids: BTreeSet<i32>,
    /// Each living thread's process.
    threads: BTreeMap<u64, u64>,
    pub last_ended: u64,
    pub has_forked: bool,
    pub has_had_threads: bool,
    /// The last signal that could be fatal to each process. Its time counts from the run's start.
    signals: BTreeMap<u64, (String, Crash)>,
    deaths: Vec<(Death, Option<Crash>)>,
    pub failed_exits: Vec<FailedExit>,
}

impl Inferiors {
    pub fn follow(&mut self, event: &Event) -> Option<()> {
        let fields = &event.fields;
        let process = |name| fields.text(name).and_then(process_number);
        match event.class.as_str() {
            "thread-group-started" => {
                if self.pids.is_empty() {
                    *self = Self { first: process("id")?, ..Self::default() };
                }
                self.pids.insert(process("id")?, fields.number("pid").unwrap_or(0) as i32);
                self.all_pids.extend(self.pids.get(&process("id")?));
                self.has_forked |= self.pids.len() > 1;
            }
            "thread-group-exited" => {
                self.last_ended = process("id")?;
                self.pids.remove(&self.last_ended);
                self.threads.retain(|_, process| *process != self.last_ended);
            }
            "thread-created" => {
                self.threads.insert(fields.number("id")?, process("group-id")?);
                self.has_had_threads |= self.threads.len() > 1;
            }
            // It has outlived its last signal.
            "stopped" => drop(self.signals.remove(self.threads.get(&fields.number("thread-id")?)?)),
            "thread-exited" => drop(self.threads.remove(&fields.number("id")?)),
            _ => {}
        }
        Some(())
    }

    /// The living processes but the first, with their ids.
    pub fn children(&self) -> Vec<(u64, i32)> {
        let is_child = |(process, _): &(u64, i32)| *process != self.first && self.has_threads(*process);
        self.pids.iter().map(|(process, pid)| (*process, *pid)).filter(is_child).collect()
    }

    /// Also those whose end GDB has missed.
    pub fn has_children(&self) -> bool {
        self.pids.keys().any(|process| *process != self.first)
    }

    fn has_threads(&self, process: u64) -> bool {
        self.threads.values().any(|own| *own == process)
    }

    /// GDB may miss the end of a process that dies while another stops, and only drop its threads. One that exits is
    /// seen in `_exit`, so these were last seen with the signal that killed them.
    pub fn unreported_deaths(&self) -> Vec<(u64, String)> {
        let has_vanished = |process: u64| self.pids.contains_key(&process) && !self.has_threads(process);
        let vanished = self.signals.iter().filter(|(process, _)| has_vanished(**process));
        vanished.map(|(process, (signal, _))| (*process, signal.clone())).collect()
    }

    pub fn process_of(&self, thread: u64) -> u64 {
        self.threads.get(&thread).copied().unwrap_or(self.first)
    }

    /// The living ones, each with its process's id.
    pub fn threads(&self) -> Vec<(Thread, i32)> {
        self.threads.keys().map(|&thread| (Thread(thread), self.pid_of(thread))).collect()
    }

    pub fn pid_of(&self, thread: u64) -> i32 {
        self.pids.get(&self.process_of(thread)).copied().unwrap_or(0)
    }

    pub fn has_had(&self, pid: i32) -> bool {
        self.all_pids.contains(&pid)
    }

    /// A thread of the first process, or else of the oldest that lives.
    pub fn oldest_thread(&self) -> Option<u64> {
        self.threads.iter().min_by_key(|(_, process)| **process).map(|(thread, _)| *thread)
    }

    pub fn note_signal(&mut self, thread: u64, signal: String, crash: Crash) {
        self.signals.insert(self.process_of(thread), (signal, crash));
    }

    pub fn note_death(&mut self, process: u64, death: Death) {
        let crash = self.signals.remove(&process).filter(|(signal, _)| *signal == death.signal);
        self.deaths.push((death, crash.map(|(_, crash)| crash)));
    }

    pub fn take_deaths(&mut self, fault_seconds: f64) -> Vec<(Death, Option<Crash>)> {
        for crash in self.deaths.iter_mut().filter_map(|(_, crash)| crash.as_mut()) {
            crash.seconds_after_fault = (crash.seconds_after_fault - fault_seconds).max(0.0);
        }
        std::mem::take(&mut self.deaths)
    }
}

/// From an id such as `i2`.
pub fn process_number(id: &str) -> Option<u64> {
    id.strip_prefix('i')?.parse().ok()
}
