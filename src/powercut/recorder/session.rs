//! Follows the threads of a workload through their system calls.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    fs::{self, File, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    time::Duration,
};

use anyhow::Result;

use super::{
    calls,
    effects::{Effects, PendingCall},
    journal::Journal,
    mappings::Mappings,
    source,
};
use crate::{
    powercut::record::Record,
    sys::interrupt,
    syscalls::Call,
    tracer::{CallStop, Control, Event, SyscallRegisters, Tid, Tracer, unless_gone},
};

const IDLE_WAIT: Duration = Duration::from_millis(50);
/// A long print goes on only as we read it.
const PRINT_WAIT: Duration = Duration::from_micros(200);

pub struct Session {
    effects: Effects,
    /// How a thread goes on between calls: to its next trap, or to its next call of any kind.
    pace: Control,
    threads: HashSet<Tid>,
    pending: HashMap<Tid, PendingCall>,
    /// Threads that wait at the start of a call until the one that runs alone is over.
    held: VecDeque<Tid>,
    without_lines: HashSet<Tid>,
}

impl Session {
    /// What the workload writes to the inode `output` can be read from `promises`.
    pub fn new(root: &Path, promises: File, output: &Metadata, pace: Control) -> Result<Self> {
        let effects = Effects {
            journal: Journal::new(root, Some(promises))?,
            mappings: Mappings::default(),
            output: output.into(),
            device: fs::metadata(root)?.dev(),
        };
        Ok(Self {
            effects,
            pace,
            threads: HashSet::new(),
            pending: HashMap::new(),
            held: VecDeque::new(),
            without_lines: HashSet::new(),
        })
    }

    pub fn printed(&self) -> &[u8] {
        &self.effects.journal.record.printed
    }

    /// Deals with the next event, if one comes soon.
    pub fn step(&mut self, tracer: &mut Tracer) -> Result<Option<(Tid, Event)>> {
        interrupt::check()?;
        let is_printing = self.pending.values().any(|call| matches!(call, PendingCall::Print));
        let Some((tid, event)) = tracer.wait(if is_printing { PRINT_WAIT } else { IDLE_WAIT })? else {
            return self.effects.journal.collect_promises().map(|()| None);
        };
        self.threads.insert(tid);
        match event {
            Event::Syscall if self.pending.contains_key(&tid) => self.leave(tid)?,
            Event::Trapped => self.enter(tid)?,
            Event::Syscall if is_entering(tid)? => self.enter(tid)?,
            Event::Exiting | Event::Exec { .. } => {
                self.abandon(tid)?;
                self.resume(tid, 0)?;
            }
            Event::Exited(_) | Event::Killed(_) => {
                self.abandon(tid)?;
                self.threads.remove(&tid);
            }
            Event::Signal(signal) => self.resume(tid, signal)?,
            Event::GroupStop => drop(unless_gone(event.pass_on(tid))?),
            _ => self.resume(tid, 0)?,
        }
        while !self.is_busy()
            && let Some(tid) = self.held.pop_front()
        {
            self.enter(tid)?;
        }
        Ok(Some((tid, event)))
    }

    pub fn finish(mut self) -> Result<Record> {
        self.effects.mappings.collect_stores(&mut self.effects.journal, None)?;
        self.effects.journal.finish()
    }

    fn is_busy(&self) -> bool {
        self.pending.values().any(PendingCall::runs_alone)
    }

    fn enter(&mut self, tid: Tid) -> Result<()> {
        let Some(registers) = unless_gone(tid.registers())? else { return Ok(()) };
        let request = calls::decode(tid, Call::new(registers.syscall(), registers.arguments()));
        let call = request.and_then(|request| request.map_or(Ok(None), |request| self.effects.begin(tid, request)));
        // A thread that was killed meanwhile cannot be looked into, and never makes the call.
        if call.is_err() && unless_gone(tid.registers())?.is_none() {
            return Ok(());
        }
        match call? {
            // It is looked at afresh when its turn comes.
            Some(call) if call.runs_alone() && self.is_busy() => {
                self.held.push_back(tid);
                return Ok(());
            }
            Some(call) => drop(self.pending.insert(tid, call)),
            None => {}
        }
        self.resume(tid, 0)
    }

    fn leave(&mut self, tid: Tid) -> Result<()> {
        let Some(registers) = unless_gone(tid.registers())? else { return Ok(()) };
        if let Some(call) = self.pending.remove(&tid)
            && let Ok(result) = u64::try_from(registers.result())
        {
            let Effects { journal, mappings, .. } = &mut self.effects;
            journal.collect_promises()?;
            if matches!(call, PendingCall::Map(_)) {
                mappings.sweep(journal, &self.threads)?;
            } else if call.runs_alone() && !self.without_lines.contains(&tid) {
                match source::lines(tid) {
                    Some(lines) => journal.source = lines,
                    None => drop(self.without_lines.insert(tid)),
                }
            }
            self.effects.end(tid, call, Some(result))?;
            self.effects.journal.source.clear();
        }
        self.resume(tid, 0)
    }

    /// For a thread that is gone, or has become another program.
    fn abandon(&mut self, tid: Tid) -> Result<()> {
        self.held.retain(|held| *held != tid);
        self.without_lines.remove(&tid);
        self.pending.remove(&tid).map_or(Ok(()), |call| self.effects.end(tid, call, None))
    }

    fn resume(&self, tid: Tid, signal: i32) -> Result<()> {
        let how = if self.pending.contains_key(&tid) { Control::ToSyscall } else { self.pace };
        unless_gone(tid.resume(how, signal))?;
        Ok(())
    }
}

fn is_entering(tid: Tid) -> Result<bool> {
    let Some(stop) = unless_gone(CallStop::of(tid))? else { return Ok(false) };
    anyhow::ensure!(stop != CallStop::Foreign, "the workload runs a 32-bit program, which cannot be recorded");
    Ok(stop == CallStop::Entry)
}
