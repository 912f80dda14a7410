//! Lets one process be forked while its wrapper, all the other processes of the run, only waits for it.

use std::{
    collections::BTreeSet,
    fs::{self, DirEntry},
    io,
    path::PathBuf,
};

use anyhow::{Result, ensure};
use libc::{__WALL, SIGCHLD, SYS_rt_sigtimedwait, SYS_wait4, WNOHANG};
use nix::{errno::Errno, unistd::Pid};

use super::{
    ancestry::Lineage,
    call_history::locks_description,
    epilogue::{EpilogueWatch, Epilogues},
    hazard::Hazard,
    run::Run,
    sigtrap::SET_SIZE,
};
use crate::{
    outcome::{Ending, FailedExit},
    syscalls::{Call, Effect},
    tracer::{Event, Tid, signal_bit},
};

/// The waits that a child's end ends, and no time does.
const WAITS: [&str; 4] = ["wait4", "waitid", "rt_sigsuspend", "pause"];

impl Run {
    /// For a halted run: the main thread of the process that all others wait for. That may be the only one.
    pub fn innermost_process(&self) -> Result<Tid, Hazard> {
        let line = self.tasks.ancestry.only_line(self.tasks.root().pid()).ok_or(Hazard::Children)?;
        let &innermost = line.last().ok_or(Hazard::Children)?;
        let waits = |tid: Tid| {
            let call = self.tasks.sleeps_in(tid).and_then(|number| Call::new(number, [0; 6]).name());
            line.contains(&tid.pid()) && call.is_some_and(|name| WAITS.contains(&name))
        };
        let is_alone = self.tasks.all().all(|(tid, thread)| thread.process == innermost || waits(tid));
        if is_alone { Ok(innermost.into()) } else { Err(Hazard::Children) }
    }

    /// For a leader: it shows its epilogue from now on. `None` if the process has no wrapper.
    pub fn watch_epilogue(&mut self, wrapped: Tid, known: &Epilogues) -> Option<Lineage> {
        let lineage = self.tasks.ancestry.get(wrapped.pid()).filter(|member| member.parent.is_some())?.lineage.clone();
        self.wrapper.watch = Some(EpilogueWatch::new(wrapped.pid(), lineage.clone(), known.clone()));
        Some(lineage)
    }

    /// For a leader that is about to be forked. Whatever the answer, it shows its epilogue from now on.
    pub(super) fn ensure_idle_wrapper(
        &mut self,
        wrapped: Tid,
        known: &Epilogues,
    ) -> Result<Option<(Lineage, Epilogues)>> {
        let Some(lineage) = self.watch_epilogue(wrapped, known) else { return Ok(None) };
        let read = BTreeSet::from_iter(known.of(&lineage)?.into_iter().flat_map(|epilogue| epilogue.read));
        if !read.is_empty() {
            let of_wrapped = open_files(fs::read_dir(wrapped.proc("fd"))?)?;
            let beside = self.tasks.descriptors_beside(wrapped.pid())?;
            let of_wrapper = open_files(beside.into_iter().map(|(_, entry)| Ok(entry)))?;
            // Two processes that have one file open may share its offset. And a file that an earlier run's wrapper read
            // may since have got an early copy, which the wrapped process can change.
            ensure!(read.is_disjoint(&of_wrapped) && read.is_subset(&of_wrapper), Hazard::Epilogue("read".into()));
        }
        Ok(Some((lineage, known.clone())))
    }

    /// For a leader whose checkpoint is gone: its wrapper loses that child, and the signal that tells of it.
    pub fn reap_checkpoint(&mut self) -> Result<()> {
        let Some((parent, checkpoint)) = self.wrapper.unreaped.take() else { return Ok(()) };
        let unless = |expected: Errno, result: Result<u64>| match result {
            Err(error) if error.downcast_ref() != Some(&expected) => Err(error),
            _ => Ok(()),
        };
        let mut remote = self.tasks.remote(parent)?;
        // A parent that ignores the signal has no ended children.
        unless(Errno::ECHILD, remote.call(SYS_wait4, &[checkpoint.0 as u64, 0, (WNOHANG | __WALL) as u64, 0]))?;
        let signals = remote.place_words(&[signal_bit(SIGCHLD)])?;
        let no_time = remote.place_words(&[0, 0])?;
        unless(Errno::EAGAIN, remote.call(SYS_rt_sigtimedwait, &[signals, 0, no_time, SET_SIZE]))
    }

    /// In a checkpoint: whether the call concerns its wrapper, or what the two would share: a process group, or the lock
    /// of an inherited descriptor, which outlasts its closing.
    pub(super) fn reaches_for_wrapper(&self, call: &Call) -> bool {
        let is_own = |id: u64| id as i32 > 0 && self.calls.signalling.has_had(Tid(id as i32));
        let signals_another =
            call.effects().any(|effect| matches!(effect, Effect::Sends(..))) && !is_own(call.arguments[0]);
        self.wrapper.left_behind.is_some()
            && (signals_another || locks_description(call) || matches!(call.name(), Some("getpgrp" | "getpgid")))
    }

    /// At the entry to a call.
    pub(super) fn follow_epilogue(&mut self, tid: Tid, call: &Call) {
        let process = self.tasks.process_of(tid);
        let Some(watch) = self.wrapper.watch.as_mut().filter(|watch| watch.wrapped != process) else { return };
        if let Err(hazard) = watch.on_call(tid, call, &self.workspace) {
            self.finish_epilogue(Err(hazard));
        }
    }

    /// At a thread's death, before `tasks` forgets it. Gives the run's ending in place of `ending`.
    pub(super) fn end_wrapped(&mut self, tid: Tid, event: Event, ending: Option<Ending>) -> Option<Ending> {
        if self.tasks.ancestry.get(tid.pid()).is_some() {
            self.note_end_in_leader(tid.pid(), event);
        }
        let Some((lineage, known)) = &self.wrapper.left_behind else { return ending };
        match (ending, event) {
            (Some(Ending::Exited(status)), _) => match known.after(lineage, status) {
                Ok(epilogue) => {
                    epilogue.failed_exits.into_iter().for_each(|exit| self.deaths.note_failed_exit(exit));
                    Some(Ending::Exited(epilogue.exit_code))
                }
                Err(hazard) => {
                    self.observed.note_hazard(hazard);
                    None
                }
            },
            (Some(Ending::Signalled(_)), _) if self.wrapper.death_is_hazard => {
                self.observed.note_hazard(Hazard::DeathBehindWrapper);
                None
            }
            // No undisturbed run has this death, so it decides the outcome whatever follows.
            (Some(Ending::Signalled(_)), Event::Killed(signal)) => Some(Ending::Exited(128 + signal)),
            (ending, _) => ending,
        }
    }

    fn note_end_in_leader(&mut self, process: Pid, event: Event) {
        let Some(watch) = &mut self.wrapper.watch else { return };
        let Event::Exited(status) = event else { return self.wrapper.watch = None };
        // A fault could keep the wrapped process from sending it.
        let was_signalled = self.tasks.ancestry.get(process).is_some_and(|member| member.was_signalled);
        if process == watch.wrapped {
            watch.status = Some(status);
        } else if was_signalled {
            return self.finish_epilogue(Err(Hazard::SignalledWrapper));
        } else if process == self.tasks.root().pid() {
            return self.finish_epilogue(Ok(status));
        }
        let program = self.tasks.program(process).filter(|_| status != 0);
        watch.so_far.failed_exits.extend(program.map(|program| FailedExit { program: program.into(), status }));
    }

    fn finish_epilogue(&mut self, end: Result<i32, Hazard>) {
        self.wrapper.watch.take().into_iter().for_each(|watch| watch.finish(end.clone()));
    }
}

fn open_files(descriptors: impl Iterator<Item = io::Result<DirEntry>>) -> io::Result<BTreeSet<PathBuf>> {
    descriptors.map(|entry| fs::read_link(entry?.path())).collect()
}
