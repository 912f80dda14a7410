//! The processes and threads that one tracer follows.

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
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

use super::{
    event::{Event, Spawn},
    status::Status,
    tid::{Tid, unless_gone},
};
use crate::{
    arch,
    sys::{alarm::Alarm, ptrace::Control},
};

/// How long killed tracees may take to go. One that is stuck in a dead mount never does.
const KILL_TIMEOUT: Duration = Duration::from_secs(30);

const REFUSED: &str = "ptrace is refused; allow it (kernel.yama.ptrace_scope at most 1, or the container's SYS_PTRACE \
                       capability), and do not run carolfi under another tracer";

const VISIT_REFUSED: &str = "ptrace is refused; a process that carolfi did not start must be yours and have no other \
                             tracer, and takes kernel.yama.ptrace_scope = 0 or the SYS_PTRACE capability";

const OPTIONS: Options = Options::PTRACE_O_EXITKILL
    .union(Options::PTRACE_O_TRACESYSGOOD)
    .union(Options::PTRACE_O_TRACESECCOMP)
    .union(Options::PTRACE_O_TRACECLONE)
    .union(Options::PTRACE_O_TRACEFORK)
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACEVFORKDONE)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACEEXIT);

/// For a process that is not ours, and must outlive the tracer.
const VISIT_OPTIONS: Options = Options::PTRACE_O_TRACESYSGOOD
    .union(Options::PTRACE_O_TRACECLONE)
    .union(Options::PTRACE_O_TRACEFORK)
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACEEXEC);

/// Dropping it kills every member, and so does the death of its thread, unless it came from [`Tracer::visit`].
pub struct Tracer {
    root: Tid,
    /// Each living thread, and the process that it belongs to.
    members: BTreeMap<Tid, Pid>,
    /// Statuses of threads that their parents have not announced yet.
    unannounced: Vec<(Tid, Status)>,
    announced: VecDeque<(Tid, Status)>,
    alarm: Alarm,
    leaves_members_alive: bool,
    /// How long to poll for an event before sleeping. It pays while a core is idle, since waking that takes longer.
    pub polls_for: Duration,
}

impl Tracer {
    /// Starts tracing a running, single-threaded process, and leaves it running.
    pub fn attach(pid: Pid) -> Result<Self> {
        arch::ensure_ported("tracing")?;
        ptrace::seize(pid, OPTIONS).context(REFUSED)?;
        Self::adopt(pid.into())
    }

    /// Starts tracing a running process, and returns its threads, each of which was asked to stop.
    ///
    /// Nothing is killed with this tracer. The kernel lets go of the members when the tracing thread ends.
    pub fn visit(pid: Pid) -> Result<(Self, Vec<Tid>)> {
        arch::ensure_ported("tracing")?;
        let mut tracer = Self::adopt(pid.into())?;
        tracer.leaves_members_alive = true;
        let mut seized = Vec::new();
        loop {
            let known = seized.len();
            for entry in fs::read_dir(format!("/proc/{pid}/task"))? {
                let tid = Tid(entry?.file_name().to_string_lossy().parse()?);
                match ptrace::seize(tid.pid(), VISIT_OPTIONS) {
                    Ok(()) => {
                        tracer.adopt_thread(tid);
                        unless_gone(tid.interrupt())?;
                        seized.push(tid);
                    }
                    // It has ended or is ours already, as is any that a seized thread starts.
                    Err(Errno::EPERM | Errno::ESRCH) if !seized.is_empty() => {}
                    Err(error) => return Err(error).context(VISIT_REFUSED),
                }
            }
            if seized.len() == known {
                return Ok((tracer, seized));
            }
        }
    }

    /// Takes over a new process that this thread traces already, such as one from `Remote::clone_task`.
    pub fn adopt(root: Tid) -> Result<Self> {
        let members = BTreeMap::from([(root, root.pid())]);
        let alarm = Alarm::for_this_thread()?;
        Ok(Self {
            root,
            members,
            unannounced: vec![],
            announced: VecDeque::new(),
            alarm,
            leaves_members_alive: false,
            polls_for: Duration::ZERO,
        })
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
                self.unannounced.push((tid, status));
            } else if let Some(event) = unless_gone(Event::decode(tid, status))? {
                self.note(tid, event);
                return Ok(Some((tid, event)));
            }
        }
    }

    fn status(&mut self, limit: Duration) -> Result<Option<(Tid, Status)>> {
        let start = Instant::now();
        let mut status = Status::wait(-1, false);
        while matches!(status, Ok(None)) && start.elapsed() < self.polls_for {
            status = Status::wait(-1, false);
        }
        let status = match status {
            Ok(None) => self.alarm.limit(limit, || Status::wait(-1, true))?,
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
                self.announced.extend(self.unannounced.extract_if(.., |(tid, _)| *tid == child));
            }
            _ => {}
        }
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        if self.leaves_members_alive {
            return;
        }
        let mut unhandled: Vec<_> = self.unannounced.drain(..).chain(self.announced.drain(..)).collect();
        // Another tracer of this thread may have reaped a member, whose id is then no longer ours to signal.
        self.members.retain(|tid, _| match Status::wait(tid.0, false) {
            Ok(status) => {
                unhandled.extend(status.map(|(_, status)| (*tid, status)));
                true
            }
            Err(_) => false,
        });
        unhandled.into_iter().for_each(|(tid, status)| reap_or_kill(&mut self.members, tid, status));
        self.members.keys().for_each(|&tid| end(tid));
        let start = Instant::now();
        while !self.members.is_empty() && start.elapsed() < KILL_TIMEOUT {
            match self.status(KILL_TIMEOUT) {
                Ok(Some((tid, status))) => reap_or_kill(&mut self.members, tid, status),
                Ok(None) => {}
                Err(_) => break,
            }
        }
    }
}

/// Forgets a dead thread, or hastens a living one's end.
fn reap_or_kill(members: &mut BTreeMap<Tid, Pid>, tid: Tid, status: Status) {
    if !status.is_death() {
        members.entry(tid).or_insert(tid.pid());
        if let Ok(Event::Spawned { child, .. }) = Event::decode(tid, status) {
            // Its death may have been reaped already.
            if let Ok(None) = Status::wait(child.0, false).map(|s| s.filter(|s| s.1.is_death())) {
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
