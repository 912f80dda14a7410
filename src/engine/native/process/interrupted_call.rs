//! Takes a thread back into a call that a stop has broken off, so that the program does not notice.
//!
//! The kernel restarts most calls itself. It does not restart those that fail with `EINTR` or give a short count, nor
//! does it keep their time limits. While such a thread is stopped its registers and its stack are the program's own, and
//! show a wait. All else is changed at the call's entry, and put back at its exit.

use std::time::Instant;

use libc::{EALREADY, EINPROGRESS, EINTR, SO_TYPE, SOCK_STREAM, SOL_SOCKET, SYS_close, SYS_connect, SYS_getsockopt};
use nix::Result;

use super::{
    timeouts::{self, Length, Limit},
    transfers::{self, Part},
};
use crate::{
    arch::SYSCALL,
    syscalls::{Call, Effect},
    tracer::{Memory, Registers, Rewrite, SignalSets, SyscallRegisters, Tid},
};

const INTERRUPTED: i64 = -(EINTR as i64);

/// What is known of one thread's current call.
#[derive(Clone, Default)]
pub(super) struct CurrentCall {
    /// When it began, if the thread has stopped at every entry since.
    entered: Option<Instant>,
    interrupted: Option<InterruptedCall>,
    /// The program's mask, while ours blocks every signal.
    mask: Option<u64>,
}

#[derive(Clone)]
struct InterruptedCall {
    call: Call,
    /// Just after the system-call instruction.
    pc: u64,
    /// What the program gets if the call goes no further.
    result: i64,
    phase: Phase,
    limit: Option<Limit>,
    /// When the limit began to run.
    since: Instant,
    must_ask_socket_type: bool,
    /// Its own mask blocks signals that the thread's does not. They must not get in before it is made again.
    holds_signals: bool,
}

#[derive(Clone)]
enum Phase {
    /// The kernel makes it again when the thread goes on.
    Restarting,
    Entered {
        attempt: Attempt,
        rewrite: Rewrite,
        is_overdue: bool,
    },
    /// It has its result, unless a stop of ours follows at once.
    Returned,
    /// It has its result.
    Ended,
}

/// What the thread does in the call's place.
#[derive(Clone, Copy)]
enum Attempt {
    Whole,
    Part(Part),
    /// `getsockopt`
    Question(i32),
}

impl CurrentCall {
    /// Whether the thread must stop at the next entry or exit.
    pub fn is_followed(&self) -> bool {
        self.interrupted.is_some()
    }

    /// Call it first at every stop.
    pub fn restore_mask(&mut self, tid: Tid) -> Result<()> {
        self.mask.take().map_or(Ok(()), |mask| tid.set_signal_mask(mask))
    }

    /// `is_traced` says whether the thread will stop at its next call.
    pub fn before_resume(&mut self, tid: Tid, is_traced: bool) -> Result<()> {
        self.entered = self.entered.filter(|_| is_traced);
        if self.interrupted.as_ref().is_some_and(|it| it.holds_signals && matches!(it.phase, Phase::Restarting)) {
            let mask = tid.signal_mask()?;
            let SignalSets { pending, blocked, .. } = SignalSets::of(tid);
            // While the call's own mask is still in force, a signal that it lets in must get its turn.
            if blocked == mask || pending & !blocked == 0 {
                self.mask = Some(mask);
                tid.set_signal_mask(!0)?;
            }
        }
        Ok(())
    }

    /// At a stop that the program would not have had without us. The thread goes back into its call, if that stop has
    /// ended one.
    pub fn resume_call(&mut self, tid: Tid) -> Result<()> {
        let mut registers = tid.registers()?;
        self.catch_up(&mut registers);
        if self.interrupted.is_none() {
            self.interrupted = InterruptedCall::new(tid, &registers, self.entered);
        }
        let Some(it) = &mut self.interrupted else { return Ok(()) };
        match it.phase {
            Phase::Restarting => {}
            Phase::Returned if it.is_unfinished(tid) => {
                it.holds_signals = holds_signals(tid, &it.call)?;
                it.phase = Phase::Restarting;
            }
            _ => return Ok(()),
        }
        registers.repeat(it.call.number);
        tid.set_registers(registers)
    }

    /// At a signal or a group stop of the program's own, which ends the call as it would without us.
    pub fn let_end(&mut self, tid: Tid) -> Result<()> {
        let mut registers = tid.registers()?;
        self.catch_up(&mut registers);
        if self.interrupted.is_none() {
            self.interrupted = InterruptedCall::new(tid, &registers, self.entered);
        }
        let Some(it) = &mut self.interrupted else { return Ok(()) };
        if let Phase::Restarting = std::mem::replace(&mut it.phase, Phase::Ended) {
            registers.set_result(it.result);
            tid.set_registers(registers)?;
        }
        Ok(())
    }

    /// Whether a signal that is about to be delivered may have ended a call.
    pub fn may_have_ended(&self, registers: &Registers) -> bool {
        self.is_followed() || may_be_cut_short(registers)
    }

    /// Forgets a call that the thread has left. If the kernel has wound the thread back already, winds it forward again.
    fn catch_up(&mut self, registers: &mut Registers) {
        self.interrupted.take_if(|it| match it.phase {
            Phase::Restarting if registers.pc() == it.pc - SYSCALL.len() as u64 => {
                registers.set_pc(it.pc);
                registers.repeat(it.call.number);
                false
            }
            _ => registers.pc() != it.pc || registers.syscall() != it.call.number,
        });
    }

    /// At a seccomp stop, which comes after the entry's.
    pub fn on_trap(&mut self) {
        self.entered.get_or_insert_with(Instant::now);
    }

    pub fn on_entry(&mut self, tid: Tid, registers: Registers) -> Result<()> {
        self.entered = Some(Instant::now());
        self.interrupted.take_if(|it| {
            !matches!(it.phase, Phase::Restarting) || (registers.pc(), registers.syscall()) != (it.pc, it.call.number)
        });
        self.interrupted.as_mut().map_or(Ok(()), |it| it.enter(tid, registers))
    }

    /// Whether the next system-call stop is an exit, whatever the registers show.
    pub fn is_entered(&self) -> bool {
        self.interrupted.as_ref().is_some_and(|it| matches!(it.phase, Phase::Entered { .. }))
    }

    pub fn on_exit(&mut self, tid: Tid, registers: Registers) -> Result<()> {
        let call = Call::new(registers.syscall(), registers.arguments());
        let goes_on = match &mut self.interrupted {
            Some(it) => it.exit(tid, registers.result())?,
            None => registers.result() == INTERRUPTED && only_signals_interrupt(tid, &call),
        };
        // A call is restarted only from a stop. Another thread may take the signal that would have brought one.
        if goes_on { tid.interrupt() } else { Ok(()) }
    }

    /// Interrupts a wait that has reached its limit. Otherwise gives the time at which it will.
    pub fn enforce_limit(&mut self, tid: Tid, now: Instant) -> Result<Option<Instant>> {
        let Some(it) = &mut self.interrupted else { return Ok(None) };
        let (Some(Limit { length: Length::Known(length), .. }), Phase::Entered { attempt, is_overdue, .. }) =
            (it.limit, &mut it.phase)
        else {
            return Ok(None);
        };
        match it.since.checked_add(length).filter(|_| !matches!(attempt, Attempt::Question(_))) {
            Some(end) if end <= now => {
                *is_overdue = true;
                tid.interrupt().map(|()| None)
            }
            end => Ok(end),
        }
    }
}

impl InterruptedCall {
    /// `None` if the stop has done no harm.
    fn new(tid: Tid, registers: &Registers, entered: Option<Instant>) -> Option<Self> {
        let call = Call::new(registers.syscall(), registers.arguments());
        let result = registers.result();
        // Once the kernel has wound a thread back, the call's number stands in the result's place.
        if !may_be_cut_short(registers) || (result == call.number && tid.has_code_at(registers.pc(), SYSCALL)) {
            return None;
        }
        let mut it = Self {
            call,
            pc: registers.pc(),
            result,
            phase: Phase::Returned,
            limit: None,
            since: entered.unwrap_or_else(Instant::now),
            must_ask_socket_type: transfers::needs_stream(&call),
            holds_signals: false,
        };
        if !it.is_unfinished(tid) {
            return None;
        }
        it.limit = timeouts::limit_of(tid, &call);
        if result > 0 {
            it.note_progress();
        }
        Some(it)
    }

    fn is_unfinished(&self, tid: Tid) -> bool {
        self.result < 0 || self.next_part(tid).is_some()
    }

    fn next_part(&self, tid: Tid) -> Option<Part> {
        transfers::next_part(tid, &self.call, u64::try_from(self.result).ok().filter(|done| *done > 0)?)
    }

    /// A socket may start its limit anew whenever it has moved something. True if this is one.
    fn note_progress(&mut self) -> bool {
        let is_on_socket = timeouts::is_of_socket(&self.call);
        if is_on_socket {
            self.since = Instant::now();
        }
        is_on_socket
    }

    fn enter(&mut self, tid: Tid, mut registers: Registers) -> Result<()> {
        let question = match self.limit {
            Some(Limit { length: Length::InSocket { descriptor, option }, .. }) => Some((descriptor, option)),
            _ => (self.must_ask_socket_type && self.result > 0).then_some((self.call.arguments[0], SO_TYPE)),
        };
        let (attempt, rewrite) = if let Some((descriptor, option)) = question {
            // Room for the answer, and then its size.
            let room = [&[0; 16][..], &16u32.to_ne_bytes()].concat();
            replace_call(&mut registers, SYS_getsockopt);
            let rewrite = Rewrite::make(tid, registers, &room, |arguments, room| {
                *arguments = [descriptor, SOL_SOCKET as u64, option as u64, room, room + 16, 0];
            })?;
            (Attempt::Question(option), rewrite)
        } else {
            let (attempt, call) = match self.next_part(tid) {
                Some(part) => (Attempt::Part(part), part.call),
                None if self.result < 0 => (Attempt::Whole, self.call),
                // Its buffers or its descriptor have changed meanwhile. This call does nothing.
                None => (Attempt::Part(Part { call: self.call, whole: 0, count_at: None }), Call::new(-1, [0; 6])),
            };
            replace_call(&mut registers, call.number);
            (attempt, Rewrite::make(tid, registers, &[], |arguments, _| *arguments = call.arguments)?)
        };
        self.phase = Phase::Entered { attempt, rewrite, is_overdue: false };
        Ok(())
    }

    /// Gives the thread the result so far. True if the call must go on even if no signal has ended this attempt.
    fn exit(&mut self, tid: Tid, result: i64) -> Result<bool> {
        let Phase::Entered { attempt, rewrite, is_overdue } = std::mem::replace(&mut self.phase, Phase::Returned)
        else {
            return Ok(false);
        };
        let mut registers = tid.registers()?;
        let was_interrupted = result == INTERRUPTED || registers.is_waiting();
        // `None` ends the call.
        let goes_on = match attempt {
            Attempt::Question(option) => {
                let answer = Memory::open(tid).and_then(|memory| memory.words(registers.arguments()[3]));
                self.take_answer(option, answer.ok().filter(|_| result == 0)).then_some(true)
            }
            Attempt::Whole if was_interrupted && is_overdue => {
                self.result = self.limit.map_or(result, |limit| limit.result);
                None
            }
            Attempt::Whole if was_interrupted => {
                self.result = result;
                Some(result == INTERRUPTED && only_signals_interrupt(tid, &self.call))
            }
            Attempt::Whole => {
                // The first attempt began the connection.
                let is_own_connection = self.call.number == SYS_connect && result == -i64::from(EALREADY);
                self.result = if is_own_connection { -i64::from(EINPROGRESS) } else { result };
                (result > 0 && (self.note_progress() || !is_overdue)).then_some(is_overdue)
            }
            Attempt::Part(_) if was_interrupted => (!is_overdue).then_some(true),
            Attempt::Part(part) if result > 0 => {
                match part.count_at {
                    Some(address) => add_to_count(tid, address, result),
                    None => self.result += result,
                }
                (self.note_progress() || !is_overdue).then_some(is_overdue || result as u64 == part.whole)
            }
            Attempt::Part(_) => None,
        };
        if goes_on.is_none() {
            self.phase = Phase::Ended;
        }
        registers.repeat(self.call.number);
        registers.set_result(self.result);
        tid.set_registers(registers)?;
        rewrite.undo(tid)?;
        Ok(goes_on == Some(true) && self.is_unfinished(tid))
    }

    /// False if the call was complete after all.
    fn take_answer(&mut self, option: i32, answer: Option<[u64; 2]>) -> bool {
        if option == SO_TYPE {
            self.must_ask_socket_type = false;
            return answer.is_some_and(|[word, _]| word.to_ne_bytes().starts_with(&SOCK_STREAM.to_ne_bytes()));
        }
        let length = answer.and_then(timeouts::socket_length);
        self.limit = self.limit.zip(length).map(|(limit, length)| Limit { length: Length::Known(length), ..limit });
        true
    }
}

/// By the registers alone. `close` has given its descriptor up, whatever it says.
fn may_be_cut_short(registers: &Registers) -> bool {
    let call = Call::new(registers.syscall(), registers.arguments());
    call.number >= 0
        && match registers.result() {
            INTERRUPTED => call.number != SYS_close,
            1.. => call.effects().any(|effect| matches!(effect, Effect::Transfers(_))),
            _ => registers.is_waiting() && call.has(Effect::SwapsSignalMask),
        }
}

/// A file system or a driver may give `EINTR` for reasons of its own, and again each time.
fn only_signals_interrupt(tid: Tid, call: &Call) -> bool {
    call.has(Effect::FailsAfterStop) && (!timeouts::is_of_socket(call) || timeouts::limit_of(tid, call).is_some())
}

/// At the first stop after the call, when its own mask is still in force.
fn holds_signals(tid: Tid, call: &Call) -> Result<bool> {
    Ok(call.has(Effect::SwapsSignalMask) && SignalSets::of(tid).blocked & !tid.signal_mask()? != 0)
}

/// At an entry.
fn replace_call(registers: &mut Registers, number: i64) {
    let result = registers.result();
    registers.repeat(number);
    registers.set_result(result);
}

fn add_to_count(tid: Tid, address: u64, more: i64) {
    let mut count = [0; 4];
    // The kernel has just written there, so this fails only if the thread has died.
    let _ = Memory::open(tid).and_then(|memory| {
        memory.read(address, &mut count)?;
        memory.write(address, &u32::from_ne_bytes(count).wrapping_add(more as u32).to_ne_bytes())
    });
}
