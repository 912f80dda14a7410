//! A family of processes under ptrace. It knows nothing of faults.
//!
//! A tracer belongs to the thread that made it. A tracee can die at any moment, so every request can fail with
//! `ESRCH`; [`unless_gone`] turns that into `None`, and the death arrives as an event.

mod amend;
mod event;
mod filter;
mod guest;
mod id;
mod memory;
mod program;
mod remote;
mod tid;
mod x86;

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use nix::{
    errno::Errno,
    sys::{
        ptrace::{self, Options},
        signal::{Signal, kill},
    },
    unistd::Pid,
};

pub use self::{
    amend::Amendment,
    event::{Event, Spawn},
    filter::{Filter, OWN_CONVENTION, PASS, Trap},
    id::Tid,
    memory::Memory,
    program::Program,
    remote::{Remote, syscall_instruction, vdso},
    tid::{signal_name, unless_gone},
    x86::{Registers, SyscallRegisters, Watchpoint, general},
};
pub use crate::sys::ptrace::Control;
use crate::sys::{self, alarm::Alarm};

/// How long killed tracees may take to go. One that is stuck in a dead mount never does.
const PATIENCE: Duration = Duration::from_secs(30);

const REFUSED: &str = "ptrace is refused; allow it (kernel.yama.ptrace_scope at most 1, or the container's SYS_PTRACE \
                       capability), and do not run carolfi under another tracer";

const OPTIONS: Options = Options::PTRACE_O_EXITKILL
    .union(Options::PTRACE_O_TRACESYSGOOD)
    .union(Options::PTRACE_O_TRACESECCOMP)
    .union(Options::PTRACE_O_TRACECLONE)
    .union(Options::PTRACE_O_TRACEFORK)
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACEVFORKDONE)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACEEXIT);

/// Dropping it kills every member, and so does the death of its thread, unless it came from [`Tracer::visit`].
pub struct Tracer {
    root: Tid,
    /// Each living thread, and the process that it belongs to.
    members: BTreeMap<Tid, Pid>,
    /// Statuses of threads that their parents have not announced yet.
    strangers: Vec<(Tid, i32)>,
    announced: VecDeque<(Tid, i32)>,
    alarm: Alarm,
    spares_members: bool,
}

impl Tracer {
    /// Starts tracing a running, single-threaded process, and leaves it running.
    pub fn attach(pid: Pid) -> Result<Self> {
        ptrace::seize(pid, OPTIONS).context(REFUSED)?;
        Self::adopt(pid.into())
    }

    /// Takes over a new process that this thread traces already, such as one from [`Remote::clone_task`].
    pub fn adopt(root: Tid) -> Result<Self> {
        let members = BTreeMap::from([(root, root.pid())]);
        let alarm = Alarm::for_this_thread()?;
        Ok(Self { root, members, strangers: vec![], announced: VecDeque::new(), alarm, spares_members: false })
    }

    /// Takes over a further thread of the root process.
    pub fn adopt_thread(&mut self, thread: Tid) {
        self.members.insert(thread, self.root.pid());
    }

    pub fn root(&self) -> Tid {
        self.root
    }

    /// Whether every member has ended.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The process of a living member.
    pub fn process_of(&self, tid: Tid) -> Option<Pid> {
        self.members.get(&tid).copied()
    }

    /// The next event, after which that thread is stopped or dead. `None` when the time is up, or earlier on a signal.
    ///
    /// A new thread's first event is [`Event::Paused`], and comes after its parent's [`Event::Spawned`].
    pub fn wait(&mut self, limit: Duration) -> Result<Option<(Tid, Event)>> {
        loop {
            let Some((tid, status)) = self.announced.pop_front().map_or_else(|| self.status(limit), |s| Ok(Some(s)))?
            else {
                return Ok(None);
            };
            if !self.members.contains_key(&tid) {
                self.strangers.push((tid, status));
            } else if let Some(event) = unless_gone(Event::decode(tid, status))? {
                self.note(tid, event);
                return Ok(Some((tid, event)));
            }
        }
    }

    fn status(&mut self, limit: Duration) -> Result<Option<(Tid, i32)>> {
        let status = match sys::ptrace::wait(-1, false) {
            Ok(None) => self.alarm.limit(limit, || sys::ptrace::wait(-1, true))?,
            ready => ready,
        };
        match status {
            Err(Errno::EINTR) => Ok(None),
            status => Ok(status.context("cannot wait for the program")?.map(|(tid, status)| (Tid(tid), status))),
        }
    }

    fn note(&mut self, tid: Tid, event: Event) {
        match event {
            Event::Exited(_) | Event::Killed(_) => drop(self.members.remove(&tid)),
            Event::Exec { former } if former != tid => drop(self.members.remove(&former)),
            Event::Spawned { child, kind, .. } => {
                let process = if kind == Spawn::Thread { self.process_of(tid) } else { None };
                self.members.insert(child, process.unwrap_or(child.pid()));
                self.announced.extend(self.strangers.extract_if(.., |(stranger, _)| *stranger == child));
            }
            _ => {}
        }
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        if self.spares_members {
            return;
        }
        let mut unheard: Vec<_> = self.strangers.drain(..).chain(self.announced.drain(..)).collect();
        // Another tracer of this thread may have reaped a member, whose id is then no longer ours to signal.
        self.members.retain(|tid, _| match sys::ptrace::wait(tid.0, false) {
            Ok(status) => {
                unheard.extend(status.map(|(_, status)| (*tid, status)));
                true
            }
            Err(_) => false,
        });
        unheard.into_iter().for_each(|(tid, status)| bury(&mut self.members, tid, status));
        self.members.keys().for_each(|&tid| end(tid));
        let start = Instant::now();
        while !self.members.is_empty() && start.elapsed() < PATIENCE {
            match self.status(PATIENCE) {
                Ok(Some((tid, status))) => bury(&mut self.members, tid, status),
                Ok(None) => {}
                Err(_) => break,
            }
        }
    }
}

/// Forgets a dead thread, or hastens a living one's end.
fn bury(members: &mut BTreeMap<Tid, Pid>, tid: Tid, status: i32) {
    if libc::WIFSTOPPED(status) {
        members.entry(tid).or_insert(tid.pid());
        if let Ok(Event::Spawned { child, .. }) = Event::decode(tid, status) {
            // Its death may have been reaped already.
            if let Ok(None) = sys::ptrace::wait(child.0, false).map(|s| s.filter(|s| !libc::WIFSTOPPED(s.1))) {
                members.insert(child, child.pid());
                end(child);
            }
        }
        end(tid);
    } else {
        members.remove(&tid);
    }
}

fn end(tid: Tid) {
    let _ = kill(tid.pid(), Signal::SIGKILL);
    // A thread that is stopped on its way out takes no notice of the signal.
    let _ = tid.resume(Control::Continue, 0);
}
