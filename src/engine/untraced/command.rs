//! Runs one command in namespaces of its own, to its end or to a limit.

use std::{
    collections::BTreeMap,
    ffi::{CString, OsStr, OsString},
    fs::File,
    io,
    os::unix::ffi::OsStrExt,
    os::unix::fs::MetadataExt,
    path::Path,
    process,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use nix::{
    errno::Errno,
    sys::ptrace::{self, Options},
    unistd::{Pid, getegid, geteuid},
};
use walkdir::WalkDir;

use super::mounts::text;
use crate::{
    engine::{interface::OutsideTrouble, limits::Limits},
    outcome::Ending,
    sys::{
        self, interrupt,
        namespace::{Action, Namespace, News, Step},
        spawn::Image,
    },
    tracer::{Control, Filter, Tid, signal_name},
};

const TICK: Duration = Duration::from_millis(50);
/// A longer time between two looks means that we were suspended.
const LONGEST_TICK: Duration = Duration::from_secs(2);
/// Waiting for a core or a disk is no hang. It may take this long, and this many times the deadline.
const PATIENCE: Duration = Duration::from_secs(120);
const MOST_LOAD: f64 = 8.0;

/// Is called for a thread that is stopped at its `exec`.
pub type AtExec = fn(Tid) -> Result<()>;

pub struct Command<'a> {
    pub path: &'a Path,
    pub arguments: &'a [OsString],
    pub environment: &'a [(OsString, OsString)],
    pub directory: &'a Path,
    pub streams: [&'a File; 3],
    pub steps: Vec<Step>,
    /// For a process that is watched.
    pub filter: Option<&'a Filter>,
    /// Only the program has them, and fixed addresses.
    pub limits: Option<Limits>,
    /// Seconds asleep, or of CPU time for each thread.
    pub deadline: f64,
    /// All that it writes is below this.
    pub scratch: &'a Path,
}

pub struct Started {
    namespace: Namespace,
    /// Its first process, which waits before its `exec`.
    pub pid: Pid,
    start: Instant,
    last_look: Instant,
    asleep: Duration,
    most_threads: usize,
    /// What our copies and mounts took, before it began.
    own_bytes: u64,
    own_cpu_seconds: f64,
    pub was_suspended: bool,
}

impl Command<'_> {
    pub fn start(&self) -> Result<Started> {
        let string = |text: &OsStr| CString::new(text.as_bytes());
        let pair = |(name, value): &(OsString, OsString)| string(&[name.as_os_str(), value].join("=".as_ref()));
        let image = Image {
            path: &text(self.path),
            arguments: &self.arguments.iter().map(|argument| string(argument)).collect::<Result<Vec<_>, _>>()?,
            environment: &self.environment.iter().map(pair).collect::<Result<Vec<_>, _>>()?,
            directory: &text(self.directory),
            streams: self.streams,
            filter: self.filter.map_or(&[], |filter| &filter.0),
            file_size_limit: self.limits.map(|limits| limits.written_bytes),
            fixed_addresses: self.limits.is_some(),
        };
        // Without a user namespace, every file keeps its owner.
        let mut steps = self.all_steps(false);
        let mut namespace = Namespace::start(&steps, &image, false)
            .or_else(|_| {
                steps = self.all_steps(true);
                Namespace::start(&steps, &image, true)
            })
            .context("this host allows no new namespaces")?;
        let start = Instant::now();
        loop {
            interrupt::check()?;
            match news(&mut namespace)? {
                Some(News::Ready(pid)) => {
                    return Ok(Started {
                        own_bytes: bytes_in(self.scratch),
                        own_cpu_seconds: Usage::of(namespace.first).cpu_seconds,
                        namespace,
                        pid,
                        start: Instant::now(),
                        last_look: Instant::now(),
                        asleep: Duration::ZERO,
                        most_threads: 1,
                        was_suspended: false,
                    });
                }
                Some(News::Failed(step, errno)) => return Err(failure(steps.get(step), errno)),
                _ if start.elapsed() > PATIENCE => bail!("its mounts took over {} s", PATIENCE.as_secs()),
                _ => {}
            }
        }
    }

    fn all_steps(&self, has_own_users: bool) -> Vec<Step> {
        let write = |file, text, tolerated| Step { action: Action::Write { file, text }, tolerated };
        let ids = [
            write(c"/proc/self/setgroups", "deny".into(), &[]),
            write(c"/proc/self/uid_map", format!("{0} {0} 1", geteuid()), &[]),
            write(c"/proc/self/gid_map", format!("{0} {0} 1", getegid()), &[]),
        ];
        // The program's parent gets our id, which a traced run sees.
        let unsupported = &[Errno::ENOENT, Errno::EPERM, Errno::EACCES, Errno::EINVAL, Errno::EROFS];
        let parent = write(c"/proc/sys/kernel/ns_last_pid", (process::id() - 1).to_string(), unsupported);
        ids.into_iter().filter(|_| has_own_users).chain(self.steps.iter().cloned()).chain([parent]).collect()
    }
}

impl Started {
    /// Lets it go. With `at_exec` it is traced until just before its first instruction.
    pub fn release(&mut self, at_exec: Option<AtExec>) -> Result<()> {
        let Some(at_exec) = at_exec else { return Ok(self.namespace.release()?) };
        let tid = Tid::from(self.pid);
        ptrace::seize(self.pid, Options::PTRACE_O_TRACEEXEC).context("its stack cannot be put in place")?;
        let released = self.namespace.release();
        // Its parent learns of its end only once we have.
        loop {
            match sys::ptrace::wait(tid.0, true) {
                Ok(Some((_, status))) if !libc::WIFSTOPPED(status) => return Ok(released?),
                Ok(Some((_, status))) if status >> 16 == libc::PTRACE_EVENT_EXEC => {
                    let placed = at_exec(tid);
                    if tid.resume(Control::Detach, 0).is_ok() {
                        return placed;
                    }
                }
                Ok(Some(_)) => drop(tid.resume(Control::Continue, 0)),
                Ok(None) | Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
    }

    pub fn wait(&mut self, command: &Command) -> Result<Ending> {
        loop {
            if let Some(ending) = self.look(command)? {
                return Ok(ending);
            }
        }
    }

    fn look(&mut self, command: &Command) -> Result<Option<Ending>> {
        let news = news(&mut self.namespace)?;
        interrupt::check()?;
        let tick = self.last_look.elapsed();
        self.was_suspended |= tick > LONGEST_TICK;
        match news {
            Some(News::Ended(status)) if libc::WIFEXITED(status) => Ok(Some(Ending::Exited(libc::WEXITSTATUS(status)))),
            Some(News::Ended(status)) => Ok(Some(Ending::Signalled(signal_name(libc::WTERMSIG(status))))),
            Some(News::Failed(_, errno)) => Err(errno).context(format!("{} cannot start", command.path.display())),
            _ => {
                self.last_look = Instant::now();
                self.check(command, tick.min(2 * TICK))
            }
        }
    }

    fn check(&mut self, command: &Command, tick: Duration) -> Result<Option<Ending>> {
        let usage = Usage::of(self.namespace.first);
        self.was_suspended |= usage.states.contains(&'T');
        self.most_threads = self.most_threads.max(usage.states.len());
        if usage.states.iter().all(|state| "SZ".contains(*state)) {
            self.asleep += tick;
        }
        let deadline = command.deadline;
        // Threads that spin on a lock burn time while its holder waits for a core.
        let cores = if self.most_threads > 1 { MOST_LOAD * self.most_threads as f64 } else { 1.0 };
        if self.asleep.as_secs_f64() + (usage.cpu_seconds - self.own_cpu_seconds) / cores > deadline {
            return Ok(Some(Ending::Hung(format!("it ran past its deadline of {deadline:.3} s"))));
        }
        let seconds = self.start.elapsed().as_secs_f64();
        if seconds > PATIENCE.as_secs_f64() + MOST_LOAD * deadline {
            bail!("it had neither ended nor reached its deadline after {seconds:.0} s");
        }
        let Some(limits) = command.limits else { return Ok(None) };
        let written = bytes_in(command.scratch).saturating_sub(self.own_bytes);
        Ok(((written > limits.written_bytes).then(|| limits.wrote_too_much()))
            .or_else(|| limits.check_memory(usage.largest_bytes))
            .or_else(|| limits.check_threads(usage.states.len())))
    }
}

fn bytes_in(folder: &Path) -> u64 {
    let files = WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.path().symlink_metadata().ok());
    let sizes: BTreeMap<_, _> = files.filter(|file| file.is_file()).map(|file| (file.ino(), file.len())).collect();
    sizes.values().sum()
}

/// Of the processes in a namespace, but for our two.
#[derive(Default)]
struct Usage {
    /// Of each thread.
    states: Vec<char>,
    cpu_seconds: f64,
    largest_bytes: u64,
}

impl Usage {
    fn of(first: Pid) -> Self {
        let mut usage = Self::default();
        let processes = procfs::process::all_processes_with_root(format!("/proc/{first}/root/proc"));
        let mut has_met_parent = false;
        for process in processes.into_iter().flatten().flatten() {
            let Ok(stat) = process.stat() else { continue };
            let ticks = stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
            usage.cpu_seconds += ticks as f64 / procfs::ticks_per_second() as f64;
            // Ids ascend, so the program's parent is the first child.
            if stat.ppid == 0 || (stat.ppid == 1 && !std::mem::replace(&mut has_met_parent, true)) {
                continue;
            }
            usage.largest_bytes = usage.largest_bytes.max(stat.rss * procfs::page_size());
            let threads = process.tasks().into_iter().flatten().flatten();
            usage.states.extend(threads.filter_map(|thread| thread.stat().ok()).map(|stat| stat.state));
        }
        usage
    }
}

fn news(namespace: &mut Namespace) -> Result<Option<News>> {
    namespace.news(TICK).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => OutsideTrouble("the untraced run was killed from outside".into()).into(),
        _ => error.into(),
    })
}

fn failure(step: Option<&Step>, errno: Errno) -> anyhow::Error {
    let what = match step.map(|step| &step.action) {
        Some(Action::Mount { target, .. }) => format!("this host allows no mount on {}", target.to_string_lossy()),
        Some(Action::MountProc) => "this host allows no new /proc".to_owned(),
        Some(Action::Write { file, .. }) => format!("this host allows no write to {}", file.to_string_lossy()),
        Some(Action::ChangeRoot) => "this host allows no new root folder".to_owned(),
        Some(Action::Enter(file) | Action::Open { file, .. }) => format!("{} cannot be opened", file.to_string_lossy()),
        None => "no process can be started in a namespace".to_owned(),
    };
    anyhow!(io::Error::from(errno)).context(what)
}
