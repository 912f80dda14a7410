//! Who sent a signal, and what the program does with it.

use anyhow::Result;
use libc::{SIGCHLD, SIGCONT, SIGURG, SIGWINCH};

use super::thread::Thread;
use crate::mi::Session;

/// The usual causes of death. They stop the program on any target, for a backtrace.
pub const FATAL: &str = "SIGSEGV SIGBUS SIGFPE SIGILL SIGABRT SIGSYS SIGPIPE SIGTERM SIGXCPU SIGXFSZ";
const IGNORED_BY_DEFAULT: [i32; 4] = [SIGCHLD, SIGCONT, SIGURG, SIGWINCH];

/// A signal that a thread has stopped for.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    /// The process that sent it. `None` for the kernel.
    pub sender: Option<i32>,
    pub disposition: Disposition,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Disposition {
    Handled,
    /// Without a tracer it would not even have arrived.
    Ignored,
    Default,
}

fn is_usually_fatal(name: &str) -> bool {
    FATAL.split(' ').chain(["SIGTRAP"]).any(|fatal| fatal == name)
}

/// Whether an instruction raises it.
pub fn is_synchronous(name: &str) -> bool {
    ["SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS"].contains(&name)
}

pub fn never_kills(name: &str) -> bool {
    ["SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU"].contains(&name)
}

impl Arrival {
    /// `None` if the target does not tell. `pid` is the thread's process on its own machine.
    pub fn of(mi: &mut Session, thread: Thread, pid: i32) -> Result<Option<Self>> {
        let Some(number @ 1..=64) = thread.number(mi, "$_siginfo.si_signo")? else { return Ok(None) };
        let code = thread.number(mi, "$_siginfo.si_code")?.map(|code| code as i32);
        let is_sent = code.is_some_and(|code| [libc::SI_USER, libc::SI_QUEUE, libc::SI_TKILL].contains(&code));
        let sender = if is_sent { thread.number(mi, "$_siginfo._sifields._kill.si_pid")? } else { None };
        let Ok(status) = mi.console(&format!("info proc status {pid}"))? else { return Ok(None) };
        let is_in = |set: &str| {
            let mask = status.console.lines().find_map(|line| line.strip_prefix(set))?;
            Some(u128::from_str_radix(mask.trim(), 16).ok()? >> (number - 1) & 1 == 1)
        };
        let disposition = match is_in("SigCgt:").zip(is_in("SigIgn:")) {
            None => return Ok(None),
            Some((true, _)) => Disposition::Handled,
            Some((_, is_ignored)) if is_ignored || IGNORED_BY_DEFAULT.contains(&(number as i32)) => {
                Disposition::Ignored
            }
            Some(_) => Disposition::Default,
        };
        Ok(Some(Self { sender: sender.map(|sender| sender as i32), disposition }))
    }
}

/// The signals that no longer stop this run. A timer can tick faster than GDB reports stops.
#[derive(Default)]
pub struct Passed {
    names: Vec<String>,
    ignored_stops: u32,
}

impl Passed {
    const MOST_IGNORED_STOPS: u32 = 64;

    /// For one of the run's own signals. Gives true if it is passed from now on.
    pub fn note(&mut self, mi: &mut Session, name: &str, disposition: Option<Disposition>) -> Result<bool> {
        // A program may handle SIGCHLD for a while, and ignore it later.
        if is_usually_fatal(name) || ["SIGCHLD", "SIGSTOP", "SIGINT"].contains(&name) {
            return Ok(false);
        }
        let is_ignored = disposition == Some(Disposition::Ignored);
        self.ignored_stops += u32::from(is_ignored);
        if is_ignored && self.ignored_stops < Self::MOST_IGNORED_STOPS {
            return Ok(false);
        }
        let _ = mi.console(&format!("handle {name} nostop noprint"))?;
        self.names.push(name.to_owned());
        Ok(true)
    }

    pub fn has_any(&self) -> bool {
        !self.names.is_empty()
    }

    /// For the next run in this GDB.
    pub fn stop_again(&mut self, mi: &mut Session) -> Result<()> {
        self.names.drain(..).try_for_each(|name| mi.console(&format!("handle {name} stop print")).map(drop))
    }
}
