//! Follows the threads of a workload through their system calls.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    time::Duration,
};

use anyhow::{Error, Result};

use super::{
    calls::{self, Request, descriptor},
    effects::{Effects, PendingCall},
    file_call::{self, Interceptor, Interference},
    journal::Journal,
    lateness::{Lateness, Output},
    mappings::Mappings,
    self_check, source, untouched,
};
use crate::{
    storage::record::Record,
    sys::{fdinfo::FdInfo, interrupt},
    syscalls::{Call, Effect, SyncScope},
    tracer::{CallStop, Control, Event, Registers, Rewrite, SyscallRegisters, Tid, Tracer, unless_gone},
};

const IDLE_WAIT: Duration = Duration::from_millis(50);
/// A long print goes on only as we read it.
const PRINT_WAIT: Duration = Duration::from_micros(200);

/// What is left to do when a call returns that was interfered with.
enum AtReturn {
    Fail(i32),
    Undo(Rewrite),
}

pub struct Session<'a> {
    effects: Effects,
    lateness: Lateness,
    interceptor: Option<&'a mut dyn Interceptor>,
    /// How a thread goes on between calls: to its next trap, or to its next call of any kind.
    pace: Control,
    threads: HashSet<Tid>,
    pending: HashMap<Tid, PendingCall>,
    at_return: HashMap<Tid, AtReturn>,
    /// Threads that wait at the start of a call until the one that runs alone is over.
    held: VecDeque<Tid>,
    without_lines: HashSet<Tid>,
    /// Why the first call failed that could not be let through. No verdict is possible after it.
    pub refusal: Option<Error>,
}

impl<'a> Session<'a> {
    /// What the workload writes to the inode `output`, the journal reads as its promises.
    pub fn new(
        journal: Journal,
        output: Option<&Metadata>,
        pace: Control,
        interceptor: Option<&'a mut dyn Interceptor>,
    ) -> Result<Self> {
        let device = fs::metadata(&journal.record.root)?.dev();
        Ok(Self {
            effects: Effects { journal, mappings: Mappings::default(), output: output.map(Into::into), device },
            lateness: Lateness::default(),
            interceptor,
            pace,
            threads: HashSet::new(),
            pending: HashMap::new(),
            at_return: HashMap::new(),
            held: VecDeque::new(),
            without_lines: HashSet::new(),
            refusal: None,
        })
    }

    pub fn record(&self) -> &Record {
        &self.effects.journal.record
    }

    pub fn threads(&self) -> impl Iterator<Item = Tid> {
        self.threads.iter().copied()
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
            Event::Syscall if self.awaits_return(tid) => self.leave(tid)?,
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
            Event::Spawned { child, kind, .. } => {
                self.threads.insert(child);
                self.lateness.note_spawn(tid, child, kind);
                self.resume(tid, 0)?;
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

    /// Ends the record, and makes sure that it leads to the files that are really there.
    pub fn finish(self) -> Result<Record> {
        let Effects { mut journal, mappings, .. } = self.effects;
        mappings.collect_stores(&mut journal, None)?;
        journal.collect_promises()?;
        self_check::run(&journal)?;
        let mut record = Record { late_promise: self.lateness.found, ..journal.into_record() };
        untouched::set_apart(&mut record);
        Ok(record)
    }

    fn is_busy(&self) -> bool {
        self.pending.values().any(PendingCall::runs_alone)
    }

    fn awaits_return(&self, tid: Tid) -> bool {
        self.pending.contains_key(&tid) || self.at_return.contains_key(&tid)
    }

    fn enter(&mut self, tid: Tid) -> Result<()> {
        let Some(registers) = unless_gone(tid.registers())? else { return Ok(()) };
        let Err(error) = self.begin(tid, registers) else { return Ok(()) };
        // A thread that was killed meanwhile cannot be looked into, and never makes the call.
        if unless_gone(tid.registers())?.is_none() {
            return Ok(());
        }
        self.refusal.get_or_insert(error);
        self.answer(tid, registers, -libc::EPERM)
    }

    fn begin(&mut self, tid: Tid, registers: Registers) -> Result<()> {
        let call = Call::new(registers.syscall(), registers.arguments());
        let request = calls::decode(tid, call)?;
        let journal = &mut self.effects.journal;
        if matches!(request, Some(Request::Queue)) {
            // As before Linux 5.1. Programs that only probe for io_uring go on without it.
            journal.record.was_refused_io_uring = true;
            return self.answer(tid, registers, -libc::ENOSYS);
        }
        if request.is_some() && !journal.outward_links.is_empty() {
            for target in calls::targets(tid, &call)? {
                journal.outward_links.guard(&journal.record.root, &target)?;
            }
        }
        let written = if let Some(Request::Write { fd, .. }) = request { Some(fd) } else { None };
        let pending = request.map_or(Ok(None), |request| self.effects.begin(tid, request))?;
        if self.is_busy() && pending.as_ref().is_some_and(PendingCall::runs_alone) {
            // It is looked at afresh when its turn comes.
            self.held.push_back(tid);
            return Ok(());
        }
        written.inspect(|&fd| self.follow_output(tid, &call, fd, pending.as_ref()));
        let at_return = match self.interfere(tid, &call, pending.as_ref()) {
            Some(Interference::Fail(errno)) => return self.answer(tid, registers, -errno),
            Some(Interference::FailAndEvict(errno, files)) => {
                let Effects { journal, mappings, .. } = &mut self.effects;
                files.iter().try_for_each(|(id, content)| mappings.evict(journal, *id, content))?;
                return self.answer(tid, registers, -errno);
            }
            Some(Interference::FailAfterwards(errno)) => Some(AtReturn::Fail(errno)),
            Some(Interference::Shorten(length)) => {
                Some(AtReturn::Undo(file_call::shorten(tid, registers, &call, length)?))
            }
            None => None,
        };
        self.at_return.extend(at_return.map(|step| (tid, step)));
        match pending {
            // The scratch files need not be durable. With a second thread, its race with the sync is of interest.
            Some(sync @ PendingCall::Sync { .. }) if self.threads.len() == 1 && is_bound_to_succeed(tid, &call) => {
                self.end(tid, sync, 0)?;
                return self.answer(tid, registers, 0);
            }
            pending => self.pending.extend(pending.map(|call| (tid, call))),
        }
        self.resume(tid, 0)
    }

    fn interfere(&mut self, tid: Tid, call: &Call, pending: Option<&PendingCall>) -> Option<Interference> {
        let interceptor = self.interceptor.as_mut()?;
        let journal = &self.effects.journal;
        let call = file_call::describe(tid, call, pending, journal)?;
        let without_lines = &mut self.without_lines;
        interceptor.intercept(call, &journal.record, &mut || lines(tid, without_lines))
    }

    fn follow_output(&mut self, tid: Tid, call: &Call, fd: i32, pending: Option<&PendingCall>) {
        match pending {
            // An interceptor's check gets all promises, whenever they came.
            _ if self.interceptor.is_some() => {}
            Some(PendingCall::Print) => self.lateness.note_print(tid, &calls::written_text(tid, call)),
            _ if fd == libc::STDOUT_FILENO || fd == libc::STDERR_FILENO => {
                let Ok(destination) = fs::metadata(descriptor(tid, fd)) else { return };
                let is_captured = !destination.is_file() || fd == libc::STDOUT_FILENO && pending.is_none();
                let output = if is_captured { Output::Captured } else { Output::Stored };
                self.lateness.note_output(tid, &destination, output, &calls::written_text(tid, call));
            }
            _ => {}
        }
    }

    /// Skips the call.
    fn answer(&self, tid: Tid, mut registers: Registers, result: i32) -> Result<()> {
        registers.answer(result.into());
        unless_gone(tid.set_registers(registers))?;
        self.resume(tid, 0)
    }

    fn leave(&mut self, tid: Tid) -> Result<()> {
        let Some(mut registers) = unless_gone(tid.registers())? else { return Ok(()) };
        if let Some(call) = self.pending.remove(&tid)
            && let Ok(result) = u64::try_from(registers.result())
        {
            self.end(tid, call, result)?;
        }
        unless_gone(match self.at_return.remove(&tid) {
            Some(AtReturn::Fail(errno)) => {
                registers.set_result((-errno).into());
                tid.set_registers(registers)
            }
            Some(AtReturn::Undo(rewrite)) => rewrite.undo(tid),
            None => Ok(()),
        })?;
        self.resume(tid, 0)
    }

    fn end(&mut self, tid: Tid, call: PendingCall, result: u64) -> Result<()> {
        let Effects { journal, mappings, .. } = &mut self.effects;
        journal.collect_promises()?;
        if matches!(call, PendingCall::Sync { .. } | PendingCall::Write { synced: true, .. }) {
            self.lateness.note_sync(tid);
        }
        if matches!(call, PendingCall::Map(_)) {
            mappings.sweep(journal, &self.threads)?;
        } else if call.runs_alone() && self.interceptor.is_none() {
            journal.source = lines(tid, &mut self.without_lines);
        }
        self.effects.end(tid, call, Some(result))?;
        self.effects.journal.source.clear();
        Ok(())
    }

    /// For a thread that is gone, or has become another program.
    fn abandon(&mut self, tid: Tid) -> Result<()> {
        self.held.retain(|held| *held != tid);
        self.without_lines.remove(&tid);
        self.at_return.remove(&tid);
        self.pending.remove(&tid).map_or(Ok(()), |call| self.effects.end(tid, call, None))
    }

    fn resume(&self, tid: Tid, signal: i32) -> Result<()> {
        let how = if self.awaits_return(tid) { Control::ToSyscall } else { self.pace };
        unless_gone(tid.resume(how, signal))?;
        Ok(())
    }
}

fn lines(tid: Tid, without_lines: &mut HashSet<Tid>) -> Vec<String> {
    let found = (!without_lines.contains(&tid)).then(|| source::lines(tid)).flatten();
    without_lines.extend(found.is_none().then_some(tid));
    found.unwrap_or_default()
}

/// For a sync of something under the root.
fn is_bound_to_succeed(tid: Tid, call: &Call) -> bool {
    call.effects().any(|effect| match effect {
        Effect::Syncs(SyncScope::File(at) | SyncScope::Data(at) | SyncScope::FileSystem(at)) => {
            let fd = call.arguments[at] as i32;
            FdInfo::of(tid.0, fd).is_ok_and(|info| info.flags & libc::O_PATH == 0)
                && fs::metadata(descriptor(tid, fd)).is_ok_and(|it| it.is_file() || it.is_dir())
        }
        _ => false,
    })
}

fn is_entering(tid: Tid) -> Result<bool> {
    let Some(stop) = unless_gone(CallStop::of(tid))? else { return Ok(false) };
    anyhow::ensure!(stop != CallStop::Foreign, "the workload runs a 32-bit program, which cannot be recorded");
    Ok(stop == CallStop::Entry)
}
