//! What a wrapper does once the process that it waits for has exited.
//!
//! A checkpoint is a fork of that process alone, so nothing runs after it. That is sound where the wrapper has been seen
//! to do nothing but exit. What it does then depends on the exit status alone, since it looks at nothing else.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use libc::*;
use nix::unistd::Pid;

use super::{ancestry::Lineage, hazard::Hazard};
use crate::{outcome::FailedExit, syscalls::Call, tracer::Tid, workspace::Workspace};

/// The calls that neither change nor show anything outside their process.
const SELF_CONTAINED: &str = "wait4 waitid exit exit_group rt_sigreturn rt_sigprocmask rt_sigaction rt_sigsuspend pause \
                              sigaltstack close dup dup2 dup3 brk munmap getpid";

/// One that only exits.
#[derive(Clone, Default, PartialEq)]
pub struct Epilogue {
    /// Of the run's first process.
    pub exit_code: i32,
    pub failed_exits: Vec<FailedExit>,
    /// Real files, such as the script.
    pub read: BTreeSet<PathBuf>,
}

#[derive(Default)]
struct Seen {
    /// The wrapped process's in undisturbed runs.
    usual_status: Option<i32>,
    by_status: BTreeMap<i32, Result<Epilogue, Hazard>>,
    /// Those that only checkpoints have exited with. If that was chance, dropping more of them would thin it out.
    awaited: BTreeSet<i32>,
}

/// Those that a section's runs have shown, by the process that they follow.
#[derive(Clone, Default)]
pub struct Epilogues(Arc<Mutex<BTreeMap<Lineage, Seen>>>);

impl Epilogues {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Lineage, Seen>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a checkpoint that has exited.
    pub(super) fn after(&self, lineage: &Lineage, status: i32) -> Result<Epilogue, Hazard> {
        let mut all = self.lock();
        let seen = all.entry(lineage.clone()).or_default();
        seen.by_status.get(&status).cloned().unwrap_or_else(|| {
            seen.awaited.insert(status);
            Err(Hazard::UnseenEpilogue)
        })
    }

    /// Fails unless an undisturbed run's only exits, and none is awaited. Gives those for every status that do.
    pub(super) fn of(&self, lineage: &Lineage) -> Result<Vec<Epilogue>, Hazard> {
        let all = self.lock();
        let seen = all.get(lineage).filter(|seen| seen.usual_status.is_some() && seen.awaited.is_empty());
        let seen = seen.ok_or(Hazard::UnseenEpilogue)?;
        let kept = seen.by_status.iter().filter(|(status, it)| it.is_ok() || Some(**status) == seen.usual_status);
        kept.map(|(_, epilogue)| epilogue.clone()).collect()
    }

    fn note(&self, lineage: &Lineage, status: i32, is_undisturbed: bool, epilogue: Result<Epilogue, Hazard>) {
        let mut all = self.lock();
        let seen = all.entry(lineage.clone()).or_default();
        seen.usual_status = seen.usual_status.or(is_undisturbed.then_some(status));
        seen.awaited.remove(&status);
        let known = seen.by_status.entry(status).or_insert_with(|| epilogue.clone());
        if known.is_ok() && *known != epilogue {
            *known = epilogue.and(Err(Hazard::UnsteadyEpilogue));
        }
    }
}

/// Follows a leader's wrapper, which stops at every call meanwhile.
pub(super) struct EpilogueWatch {
    pub wrapped: Pid,
    pub is_undisturbed: bool,
    /// The wrapped process's, once it has exited.
    pub status: Option<i32>,
    pub so_far: Epilogue,
    lineage: Lineage,
    known: Epilogues,
}

impl EpilogueWatch {
    pub fn new(wrapped: Pid, lineage: Lineage, known: Epilogues) -> Self {
        Self { wrapped, is_undisturbed: true, status: None, so_far: Epilogue::default(), lineage, known }
    }

    /// A thread of the wrapper is about to make the call. Fails if that is more than a way to its exit.
    pub fn on_call(&mut self, tid: Tid, call: &Call, workspace: &Workspace) -> Result<(), Hazard> {
        let [descriptor, command, ..] = call.arguments.map(|argument| argument as c_int);
        let is_idle = match call.name().unwrap_or_default() {
            "fcntl" => [F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD].contains(&command),
            "ioctl" => command == TIOCGWINSZ as c_int,
            "mmap" => call.arguments[3] as c_int == MAP_PRIVATE | MAP_ANONYMOUS,
            "read" | "lseek" => {
                let is_constant =
                    |path: &PathBuf| path.is_file() && !workspace.holds(path) && !workspace.stays_real(path);
                let file = fs::read_link(tid.proc(format_args!("fd/{descriptor}"))).ok().filter(is_constant);
                file.map(|file| self.so_far.read.insert(file)).is_some()
            }
            name => SELF_CONTAINED.split_whitespace().any(|known| known == name),
        };
        if is_idle { Ok(()) } else { Err(Hazard::Epilogue(call.to_string())) }
    }

    /// With the run's exit code, or with what else the wrapper has done.
    pub fn finish(self, end: Result<i32, Hazard>) {
        if let Some(status) = self.status {
            let epilogue = end.map(|exit_code| Epilogue { exit_code, ..self.so_far });
            self.known.note(&self.lineage, status, self.is_undisturbed, epilogue);
        }
    }
}
