//! Repairs the system calls that a stop has broken off, so that the program never sees them end early.

use anyhow::{Result, bail, ensure};
use nix::unistd::Pid;
use procfs::process::Process;

use super::{
    debugger::Debugger,
    frames,
    thread::Thread,
    transfers::{self, Rest},
};
use crate::{
    arch::target::convention::{self, Convention},
    mi::{Session, quote},
    site::OutOfSight,
    syscalls::{self, Call, Effect, Timeout},
    tracer::Trap,
};

const INTERRUPTED: i64 = -libc::EINTR as i64;
/// The kernel makes the call again, unless a handler runs first: then it fails with `EINTR`, as it should.
const RESTART_UNLESS_HANDLED: i64 = -514;
/// The kernel's own results for a call that it will make again.
const RESTARTS: [i64; 4] = [-512, -513, RESTART_UNLESS_HANDLED, -516];
/// The C library's names for the waits that fail after a stop.
const WAITS: &str = "epoll_wait epoll_pwait epoll_pwait2 sigtimedwait sigwaitinfo semop semtimedop syscall accept \
                     accept4 connect read readv write writev recv recvfrom recvmsg recvmmsg send sendto sendmsg";

pub struct Calls {
    /// `None` if the target does not show which call a thread is in.
    convention: Option<&'static Convention>,
    is_local: bool,
    /// GDB can take only one thread to an address of its own.
    short: Option<Short>,
    /// While the thread is making the next piece of `short`.
    own_registers: Option<OwnRegisters>,
    /// Why the program cannot go on from this stop as it would have.
    damage: Option<String>,
    /// A wait begins again after this stop, and with it any time limit that it has.
    pub restarts_a_wait: bool,
    /// At any stop so far.
    pub has_renewed_a_time_limit: bool,
    /// `None` unless the calls that send signals are watched.
    pub has_sent_sigkill: Option<bool>,
}

/// A call that has moved only part of its data.
struct Short {
    thread: Thread,
    call: Call,
    moved: i64,
    /// With its length.
    piece: (Call, u64),
    /// The address after the call's instruction.
    end: i64,
}

/// A fault may have changed them since the call began, which the call itself must not notice.
struct OwnRegisters {
    arguments: [u64; 6],
    pc: i64,
    sp: i64,
}

impl Calls {
    pub fn new(gdb: &mut Debugger, is_local: bool, is_emulated: bool) -> Result<Self> {
        let mut convention = convention::of_host().filter(|_| !is_emulated);
        if let Some(own) = convention {
            let reply = gdb.mi.attempt(&format!("-data-evaluate-expression --language c ${}", own.current_call))?;
            convention = convention.filter(|_| reply.is_ok_and(|reply| reply.fields.text("value") != Some("void")));
        }
        Ok(Self {
            convention,
            is_local,
            short: None,
            own_registers: None,
            damage: None,
            restarts_a_wait: false,
            has_renewed_a_time_limit: false,
            has_sent_sigkill: None,
        })
    }

    pub fn can_repair(&self) -> bool {
        self.convention.is_some()
    }

    /// Makes each call that sends a signal stop the program, which slows all its calls.
    pub fn watch_senders(&mut self, mi: &mut Session) -> Result<()> {
        let sends = syscalls::traps(|effect| matches!(effect, Effect::Sends(..))).into_iter();
        let numbers = sends.filter_map(|trap| if let Trap::Always(number) = trap { Some(number) } else { None });
        let numbers = Vec::from_iter(numbers.map(|number| number.to_string())).join(" ");
        if self.can_repair() && mi.console(&format!("catch syscall {numbers}"))?.is_ok() {
            self.has_sent_sigkill = Some(false);
        }
        Ok(())
    }

    /// Whether the run would take longer from here than one that had not stopped, or cannot go on at all.
    pub fn is_disturbed(&self) -> bool {
        self.restarts_a_wait || self.damage.is_some()
    }

    /// After each stop. `handling` is the thread that is about to run a signal's handler, which ends its call by right.
    pub fn examine(&mut self, gdb: &mut Debugger, handling: Option<Thread>) -> Result<()> {
        self.restarts_a_wait = false;
        let threads = gdb.inferiors.threads();
        match self.convention {
            Some(convention) => {
                let continued = self.short.take().zip(self.own_registers.take());
                if let Some((short, own)) = &continued {
                    self.end_piece(&mut gdb.mi, convention, short, own)?;
                }
                for &(thread, pid) in threads.iter().filter(|(thread, _)| Some(*thread) != handling) {
                    let begun = continued.as_ref().map(|(short, _)| short).filter(|short| short.thread == thread);
                    self.repair(&mut gdb.mi, convention, thread, self.is_local.then_some(Pid::from_raw(pid)), begun)?;
                }
            }
            None => {
                for &(thread, _) in threads.iter().filter(|(thread, _)| Some(*thread) != handling) {
                    self.damage = self.damage.take().or(failed_wait(&mut gdb.mi, thread)?);
                }
            }
        }
        if threads.len() > 1 { gdb.select_stopped() } else { Ok(()) }
    }

    /// `begun` is the call of which the thread has just made a piece.
    fn repair(
        &mut self,
        mi: &mut Session,
        convention: &Convention,
        thread: Thread,
        pid: Option<Pid>,
        begun: Option<&Short>,
    ) -> Result<()> {
        let Some(number @ 0..) = thread.register(mi, convention.current_call)? else { return Ok(()) };
        let result = thread.register(mi, convention.number_and_result)?.unwrap_or(0);
        if self.has_sent_sigkill == Some(false) {
            let call = Call::new(number, arguments(mi, convention, thread)?);
            let kills = |effect| matches!(effect, Effect::Sends(at, _) if call.arguments[at] as i32 == libc::SIGKILL);
            self.has_sent_sigkill = Some(call.effects().any(kills));
        }
        if result <= 0 && result != INTERRUPTED {
            return Ok(());
        }
        let call = match begun {
            Some(short) => short.call,
            None => Call::new(number, arguments(mi, convention, thread)?),
        };
        let can_repeat = || match call.name() {
            Some("connect") => transfers::can_connect_again(&call, pid),
            _ => call.has(Effect::FailsAfterStop),
        };
        let rest = match result {
            INTERRUPTED if can_repeat() => {
                self.restarts_a_wait = true;
                self.has_renewed_a_time_limit |= has_time_limit(&call);
                return thread.set_register(mi, convention.number_and_result, RESTART_UNLESS_HANDLED);
            }
            INTERRUPTED => Rest::Unknown,
            moved => transfers::rest_of(&call, moved as u64, pid),
        };
        match rest {
            Rest::Nothing => {}
            Rest::Piece(piece, length) if self.short.is_none() && pid.is_some_and(takes_breakpoints) => {
                let end = begun.map_or_else(|| place(mi, thread).map(|[pc, _]| pc), |short| Ok(short.end))?;
                self.short = Some(Short { thread, call, moved: result, piece: (piece, length), end });
            }
            Rest::Piece(..) | Rest::Unknown => self.damage = Some(call.to_string()),
        }
        Ok(())
    }

    /// Leaves the thread at the end of its own call, with all that it has moved as the result.
    fn end_piece(
        &mut self,
        mi: &mut Session,
        convention: &Convention,
        short: &Short,
        own: &OwnRegisters,
    ) -> Result<()> {
        let &Short { thread, end, .. } = short;
        let Some(result) = thread.register(mi, convention.number_and_result)? else { return Ok(()) };
        let was_in_call = thread.register(mi, convention.current_call)?.is_some_and(|number| number >= 0);
        let here = place(mi, thread)?;
        let (more, goes_on) = if here == [end - convention.instruction_bytes as i64, own.sp] {
            (0, true)
        } else if here == [end, own.sp] {
            let is_broken_off = result > 0 || result == INTERRUPTED || RESTARTS.contains(&result);
            (result.max(0), result as u64 == short.piece.1 || was_in_call && is_broken_off)
        } else {
            // It is in a handler, which would return into the piece.
            self.damage = Some(short.call.to_string());
            return Ok(());
        };
        thread.set_register(mi, "pc", own.pc)?;
        set_arguments(mi, convention, thread, own.arguments)?;
        thread.set_register(mi, convention.number_and_result, short.moved + more)?;
        thread.set_register(mi, convention.current_call, if goes_on { short.call.number } else { -1 })
    }

    /// Before the program goes on. Gives the command to resume it with, if a plain one will not do.
    pub fn prepare_resumption(&mut self, mi: &mut Session, can_steer: bool) -> Result<Option<String>> {
        if let Some(call) = &self.damage {
            bail!(refusal(call));
        }
        let Some((short, convention)) = self.short.as_ref().zip(self.convention) else { return Ok(None) };
        ensure!(can_steer, refusal(&short.call.to_string()));
        let &Short { thread, piece: (piece, _), end, .. } = short;
        let [pc, sp] = place(mi, thread)?;
        self.own_registers = Some(OwnRegisters { arguments: arguments(mi, convention, thread)?, pc, sp });
        set_arguments(mi, convention, thread, piece.arguments)?;
        thread.set_register(mi, convention.number_and_result, piece.number)?;
        thread.set_register(mi, "pc", end - convention.instruction_bytes as i64)?;
        // Unlike a breakpoint at an address, this one stays out of the programs that children execute.
        let advance = quote(&format!("advance *{end:#x}&"));
        Ok(Some(format!("-interpreter-exec --thread {} --frame 0 --language c console {advance}", thread.0)))
    }
}

/// For a call that a stop has failed.
fn has_time_limit(call: &Call) -> bool {
    call.effects().any(|effect| match effect {
        Effect::TimesOut(Timeout::Milliseconds(at), _) => call.arguments[at] as i32 >= 0,
        Effect::TimesOut(Timeout::Time(at), _) => call.arguments[at] != 0,
        Effect::TimesOut(..) => true,
        _ => false,
    })
}

fn refusal(call: &str) -> OutOfSight {
    OutOfSight(format!(
        "a stop broke off the program's call of {call}, which GDB cannot resume here; use engine = ptrace, or set \
         injectAt to a place that is passed while no thread waits in it"
    ))
}

fn place(mi: &mut Session, thread: Thread) -> Result<[i64; 2]> {
    Ok([thread.register(mi, "pc")?.unwrap_or(0), thread.register(mi, "sp")?.unwrap_or(0)])
}

fn arguments(mi: &mut Session, convention: &Convention, thread: Thread) -> Result<[u64; 6]> {
    let mut values = [0; 6];
    for (value, name) in values.iter_mut().zip(convention.arguments) {
        *value = thread.register(mi, name)?.unwrap_or(0) as u64;
    }
    Ok(values)
}

fn set_arguments(mi: &mut Session, convention: &Convention, thread: Thread, values: [u64; 6]) -> Result<()> {
    convention.arguments.iter().zip(values).try_for_each(|(name, value)| thread.set_register(mi, name, value as i64))
}

/// A breakpoint unblocks SIGTRAP and resets its handler, if the thread blocks it or the process ignores it.
fn takes_breakpoints(process: Pid) -> bool {
    let tasks = Process::new(process.as_raw()).and_then(|process| process.tasks()).into_iter().flatten().flatten();
    let mut statuses = tasks.filter_map(|task| task.status().ok());
    statuses.all(|status| (status.sigblk | status.sigign) >> (libc::SIGTRAP - 1) & 1 == 0)
}

/// Where only the C library's names show it: the wait that a thread is leaving with `EINTR`.
fn failed_wait(mi: &mut Session, thread: Thread) -> Result<Option<String>> {
    let names = frames::list(mi, thread.0, 3, None)?.into_iter().filter(|frame| frame.function.is_some());
    let plain = |name: String| name.trim_start_matches("__GI_").trim_start_matches('_').replace("libc_", "");
    // A C library may make its calls in a function that all of them share.
    let mut names = names.filter_map(|frame| frame.function.map(plain));
    let wait = names.find(|name| !name.contains("syscall_c")).filter(|name| WAITS.split(' ').any(|wait| wait == name));
    if wait.is_none() {
        return Ok(None);
    }
    let listed = mi.attempt(&format!("-data-list-register-values --thread {} --frame 0 d", thread.0))?;
    let has_failed = listed.is_ok_and(|reply| {
        let values = reply.fields.list("register-values").iter().filter_map(|register| register.text("value"));
        values.filter_map(|value| value.parse().ok()).any(|value: i64| value == INTERRUPTED)
    });
    Ok(wait.filter(|_| has_failed))
}
