//! Private files for processes that we cannot trace, because GDB does.
//!
//! Seccomp tells us of their calls. We cannot change those, so we make them ourselves and pass the result on.

use std::{
    fs, mem,
    os::unix::net::UnixStream,
    process::Command,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGSYS, SIGTERM, SIGTRAP, SIGXCPU, SIGXFSZ};
use nix::{
    errno::Errno,
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::process::Process;

use super::{
    Workspace,
    calls::memory_of,
    decision::{Decision, Moved},
    emulate::{Emulated, can_emulate, emulate},
    handling::{Handling, traps},
    messages,
};
use crate::{
    arch,
    child::ProcessTree,
    sys::listener::{Listener, Request},
    syscalls::{self, Access, Call, Effect, Mark},
    tracer::{Filter, Tid},
};

const TICK: Duration = Duration::from_millis(100);

pub const WINDOWS_NEED_PTRACE: &str = "the program marks windows, to which only the ptrace engine keeps its faults; use \
                                       that, or remove the marks (in C, by -DCAROLFI_DISABLE) and set onlyFunctions";

/// A workspace, and the threads that serve it to processes.
#[derive(Clone)]
pub struct Supervisor(Arc<Mutex<Workspace>>);

/// Whose files a process works on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Party {
    Run,
    /// What the process itself reads and writes is no input or output of the run. What its children do is.
    Debugger,
}

impl Supervisor {
    pub fn new(workspace: Workspace) -> Self {
        Self(Arc::new(Mutex::new(workspace)))
    }

    /// Every supervised process waits at its next trapped call while this is held.
    pub fn workspace(&self) -> MutexGuard<'_, Workspace> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why a call could not be made as it should, if one could not since the workspace was new.
    pub fn failure(&self) -> Option<String> {
        self.workspace().supervision.failure.clone()
    }

    /// Whether a signal may have made a call fail with `EINTR`, which it does if it comes before we hear of the call.
    /// A run that [must restart](Self::must_restart) counts too.
    pub fn has_lost_a_call(&self) -> bool {
        self.must_restart() || self.workspace().supervision.has_lost_a_call
    }

    /// Whether the run has met a `Restart`.
    pub fn must_restart(&self) -> bool {
        self.workspace().check().is_err()
    }

    /// Whether the call with this number names a file, and is one that we would make in the caller's place.
    pub fn serves(&self, number: i64) -> bool {
        // No such call depends on its arguments for that.
        let call = Call::new(number, [0; 6]);
        !self.workspace().view.shared.is_everything()
            && Handling::of(&call) == Some(Handling::Redirect)
            && can_emulate(&call)
    }

    /// How many calls have waited for us since the workspace was new, without GDB's own.
    pub fn calls(&self) -> u64 {
        self.workspace().supervision.calls
    }

    /// Starts a process that sees the workspace, as do all its descendants.
    pub fn spawn(&self, command: Command, party: Party) -> Result<ProcessTree> {
        if self.workspace().view.shared.is_everything() {
            return ProcessTree::spawn(command);
        }
        let (ours, theirs) = UnixStream::pair()?;
        let supervisor = self.clone();
        let traps_messages = self.workspace().view.traps_messages;
        let traps = traps().chain(syscalls::traps(|effect| effect == Effect::Marks));
        let filter = Filter::notifying(traps.chain(messages::TRAPS.into_iter().filter(|_| traps_messages)))?;
        // It ends with the last of those processes.
        thread::Builder::new().name("files".into()).spawn(move || {
            if let Some(Err(error)) =
                Listener::receive(&ours).map(|listener| supervisor.serve(listener, party, traps_messages))
            {
                supervisor.fail(&error.context("cannot hear of the run's system calls"));
            }
        })?;
        ProcessTree::spawn_filtered(command, filter.0, theirs)
    }

    fn serve(&self, listener: Listener, party: Party, traps_messages: bool) -> Result<()> {
        let listener = Arc::new(listener);
        let mut first_process = None;
        let mut last_id = None;
        while let Some(request) = listener.next_request()? {
            let first = *first_process.get_or_insert(request.pid);
            let is_debugger = party == Party::Debugger
                && (request.pid == first || fs::exists(format!("/proc/{first}/task/{}", request.pid)).unwrap_or(false));
            if party == Party::Debugger && !traps_messages && self.workspace().view.traps_messages {
                // A filter lasts as long as its process.
                self.workspace().view.exposures.ask_for_restart("an earlier run bound a datagram socket".into());
                let _ = kill(Pid::from_raw(request.pid as i32), Signal::SIGKILL);
            }
            // The kernel numbers the calls. Whoever lost one is the most likely to make the next.
            let has_gap = last_id.replace(request.id).is_some_and(|last| request.id != last.wrapping_add(1));
            if has_gap && !is_debugger && handles_timers_or_children(request.pid as i32) {
                self.workspace().supervision.has_lost_a_call = true;
            }
            if let Err(error) = self.handle(&listener, request, is_debugger) {
                self.refuse(&listener, &request, &error);
            }
        }
        Ok(())
    }

    fn handle(&self, listener: &Arc<Listener>, request: Request, is_debugger: bool) -> Result<()> {
        let tid = Tid(request.pid as i32);
        anyhow::ensure!(
            request.data.arch == arch::AUDIT_ARCH,
            "the files of a 32-bit program cannot be kept private; run it under qemu-user, or set sharedFiles = /"
        );
        let mut workspace = self.workspace();
        // It may belong to a run that has been killed since, and must leave nothing in the next one's files.
        if !listener.is_waiting(&request) {
            return Ok(());
        }
        workspace.supervision.calls += u64::from(!is_debugger);
        let call = Call::new(request.data.nr.into(), request.data.args);
        if let Some(mark) = Mark::of(&call) {
            anyhow::ensure!(mark != Mark::WindowBegin, WINDOWS_NEED_PTRACE);
            listener.reply(&request, Some(0));
            return Ok(());
        }
        let decision = workspace.decide(tid, call, is_debugger);
        if workspace.check().is_err() && !mem::replace(&mut workspace.supervision.awaits_restart, true) {
            let supervisor = self.clone();
            thread::Builder::new().spawn(move || supervisor.end_run_when_due()).context("cannot start a thread")?;
        }
        let result = match decision? {
            Decision::Allow => None,
            Decision::Answer(result) => Some(result),
            Decision::Move(moved) => match emulate(tid, &memory_of(tid)?, &moved) {
                Some(Emulated::Result(result)) => Some(result),
                Some(Emulated::Opened { file, close_on_exec }) => {
                    Some(listener.hand_over(&request, file, close_on_exec))
                }
                None => {
                    let name = workspace.view.name_of(&moved.paths[0]);
                    return self.leave_to_caller(Arc::clone(listener), request, moved, name.display().to_string());
                }
            },
        };
        listener.reply(&request, result);
        Ok(())
    }

    /// A run that is to be made again may never end by itself.
    fn end_run_when_due(&self) {
        while Arc::strong_count(&self.0) > 1 {
            let workspace = self.workspace();
            if !workspace.supervision.awaits_restart {
                return;
            }
            if workspace.is_restart_due() {
                workspace.callers.kill();
            }
            drop(workspace);
            thread::sleep(TICK);
        }
    }

    /// On a thread of its own, since the call may wait for another process.
    fn leave_to_caller(&self, listener: Arc<Listener>, request: Request, moved: Moved, name: String) -> Result<()> {
        let supervisor = self.clone();
        let make = move || {
            // A shared folder may hold the result, which would then not be judged.
            let (action, remedy) = match moved.call.files().find_map(|(_, usage)| usage.usual_access()) {
                Some(Access::Execute) => ("execute", "make it in setupScript"),
                _ if moved.call.number == libc::SYS_chdir => ("enter", "make it in setupScript"),
                _ => ("use", "name it in sharedFiles"),
            };
            let reply = |result| listener.reply(&request, Some(result));
            if !arch::IS_PORTED || moved.make_in_caller(Tid(request.pid as i32), reply).is_err() {
                let error = anyhow!(
                    "under GDB the program cannot {action} {name}, which exists only among the run's private files; \
                     use engine = ptrace, or {remedy}"
                );
                supervisor.refuse(&listener, &request, &error);
            }
        };
        thread::Builder::new().spawn(make).map(drop).context("cannot start a thread")
    }

    fn refuse(&self, listener: &Listener, request: &Request, error: &anyhow::Error) {
        if listener.is_waiting(request) && error.downcast_ref() != Some(&Errno::ESRCH) {
            self.fail(error);
            // It would go on from a failure that is not its own.
            let _ = kill(Pid::from_raw(request.pid as i32), Signal::SIGKILL);
        }
        listener.reply(request, Some(-i64::from(libc::EPERM)));
    }

    fn fail(&self, error: &anyhow::Error) {
        let mut workspace = self.workspace();
        let reason = format!("{error:#}");
        let _ = workspace.view.tell(&reason);
        workspace.supervision.failure.get_or_insert(reason);
    }
}

/// A call that a stop breaks off is made again unseen. Only a handler can make it fail.
fn handles_timers_or_children(thread: i32) -> bool {
    // Faults, and requests to end.
    let others =
        [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS, SIGXCPU, SIGXFSZ, SIGINT, SIGTERM, SIGQUIT];
    let others: u64 = others.iter().map(|signal| 1 << (signal - 1)).sum();
    let status = Process::new(thread).and_then(|thread| thread.status());
    status.is_ok_and(|status| status.sigcgt & !others != 0 && status.name != "gdbserver")
}

/// Whether the thread waits for a supervisor. That looks like sleep, but the time is ours.
pub fn waits_for_supervisor(thread: Pid) -> bool {
    fs::read(Tid::from(thread).proc("wchan")).is_ok_and(|place| memchr::memmem::find(&place, b"seccomp").is_some())
}
