//! A recorded run, and how it ended.

use std::{fmt, time::Duration};

use anyhow::{Result, bail};
use nix::sys::signal::{Signal, kill};

use super::session::Session;
use crate::{
    storage::{record::Record, stopwatch::Stopwatch},
    tracer::{Event, Tracer, signal_name},
};

/// Those that a process brings on itself.
const CRASH_SIGNALS: [i32; 6] = [libc::SIGSEGV, libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];

#[derive(Clone, Copy)]
pub struct TimeLimits {
    pub whole: Option<Duration>,
    /// How long children may outlive the first process.
    pub children: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Killed(i32),
    Overdue(Duration),
    LeftChildren(Duration),
}

pub struct Run {
    pub record: Record,
    pub ending: Ending,
    /// The signal of each process that crashed.
    pub crashes: Vec<i32>,
    /// The end of its standard error.
    pub errors: String,
}

impl Run {
    /// Such as `exited with status 3`, and what it said.
    pub fn failure(&self) -> Option<String> {
        let hint = if self.record.was_refused_io_uring {
            " (it was told that the kernel has no io_uring, whose operations cannot be recorded)"
        } else {
            ""
        };
        (self.ending != Ending::Exited(0)).then(|| format!("{}{hint}", self.ending))
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with status {code}"),
            Self::Killed(signal) => write!(f, "was killed by {}", signal_name(*signal)),
            Self::Overdue(limit) => write!(f, "did not end within {limit:.0?} (see --timeout)"),
            Self::LeftChildren(limit) => write!(
                f,
                "left a process running for more than {limit:?} (make it stop what it starts, or raise --timeout)"
            ),
        }
    }
}

/// Returns when all have ended. Once the first process is killed or the time is up, it kills the rest.
pub fn follow(mut session: Session, tracer: &mut Tracer, limits: TimeLimits) -> Result<Run> {
    let mut stopwatch = Stopwatch::start();
    let mut exit: Option<(i32, Duration)> = None;
    let mut failure = None;
    let mut crashes = Vec::new();
    while !tracer.is_empty() {
        match session.step(tracer)? {
            Some((_, Event::Killed(libc::SIGSYS))) => {
                bail!("the workload runs a 32-bit program, which cannot be recorded")
            }
            Some((tid, Event::Exited(code))) if tid == tracer.root() => exit = Some((code, stopwatch.elapsed())),
            Some((tid, Event::Killed(signal))) if tid == tracer.root() => {
                failure = failure.or(Some(Ending::Killed(signal)))
            }
            Some((_, Event::Killed(signal))) if CRASH_SIGNALS.contains(&signal) => crashes.push(signal),
            _ => {}
        }
        session.refusal.take().map_or(Ok(()), Err)?;
        let now = stopwatch.elapsed();
        let overdue = match exit {
            Some((_, end)) if now < end + limits.children => None,
            Some((0, _)) => Some(Ending::LeftChildren(limits.children)),
            Some((code, _)) => Some(Ending::Exited(code)),
            None => limits.whole.filter(|&limit| now >= limit).map(Ending::Overdue),
        };
        failure = failure.or(overdue);
        if failure.is_some() {
            for process in
                session.threads().filter_map(|tid| tracer.process_of(tid)).chain(tracer.process_of(tracer.root()))
            {
                let _ = kill(process, Signal::SIGKILL);
            }
        }
    }
    Ok(Run {
        record: session.finish()?,
        ending: failure.unwrap_or(Ending::Exited(exit.map_or(0, |(code, _)| code))),
        crashes,
        errors: String::new(),
    })
}
