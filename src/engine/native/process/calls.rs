//! What is done about each system call that a run stops for.

use anyhow::Result;
use libc::{ESRCH, MAP_ANONYMOUS, SIGKILL};

use super::{
    call_history::{CallHistory, MOST_TIMER_CALLS, sets_interval_timer},
    core_pin::CorePin,
    fast_clocks::{self, FastClocks},
    fork_answers::ForkAnswers,
    guard::{self, Guarded},
    hazard::Hazard,
    observed::Observed,
    signalling::Signalling,
    tasks::Tasks,
    thread::AtReturn,
    trapped_calls::TrappedCalls,
};
use crate::{
    syscalls::{Call, Effect, Inheritance, Question, Use, is_lasting},
    tracer::{Rewrite, SyscallRegisters, Tid},
    workspace::Workspace,
};

#[derive(Default)]
pub(super) struct Calls {
    pub signalling: Signalling,
    pub trapped: TrappedCalls,
    pub history: CallHistory,
    /// While the run's clocks are sped up.
    pub fast_clocks: Option<FastClocks>,
    /// In a checkpoint.
    pub fork: Option<ForkAnswers>,
    /// In a checkpoint whose clocks are trapped.
    pub wall_clock_is_hazard: bool,
}

/// The parts of a run that a call may concern.
pub(super) struct Caller<'a> {
    pub tasks: &'a mut Tasks,
    pub workspace: &'a mut Workspace,
    pub observed: &'a mut Observed,
    pub pin: &'a mut CorePin,
    pub wants_new_code: bool,
}

impl Calls {
    /// The thread is about to make the call.
    pub fn on_trap(&mut self, tid: Tid, caller: Caller) -> Result<()> {
        let Caller { tasks, workspace, observed, pin, wants_new_code } = caller;
        let mut registers = tid.registers()?;
        let call = self.signalling.translate(Call::new(registers.syscall(), registers.arguments()));
        let arguments = call.arguments;
        let reads_clock = self.fast_clocks.is_some() && fast_clocks::reads_clock(&call);
        let mut at_return = reads_clock.then_some(AtReturn::ClockReading);
        let mut is_refused = false;
        self.history.note(tid, &call);
        observed.trapped_calls += 1;
        observed.lasting_calls += u64::from(is_lasting(&call));
        observed.clock_readings += u64::from(reads_clock);
        match self.follow_inheritance(tid, &call, tasks, workspace) {
            Ok(question) => at_return = at_return.or(question.map(AtReturn::Answer)),
            Err(_) if sets_interval_timer(&call) && observed.unlisted_calls < MOST_TIMER_CALLS => {
                observed.unlisted_calls += 1;
            }
            Err(hazard) => {
                observed.unlisted_calls += 1;
                observed.note_hazard(hazard);
                if self.fork.is_some() {
                    return Ok(());
                }
            }
        }
        if call.effects().any(|effect| matches!(effect, Effect::File(_, Use::Opens(_)))) {
            pin.unpin_from_tracer(tasks);
        }
        match guard::classify(&call) {
            Some(Guarded::Signal { signal, by_descriptor }) => {
                match self.signalling.own_receiver(tid, arguments[0] as i32, by_descriptor) {
                    Some(receiver) if signal == SIGKILL => self.signalling.expect_sigkill(tasks, receiver),
                    Some(_) => {}
                    None => is_refused = signal != 0,
                }
            }
            Some(Guarded::KillWithParent) => self.signalling.expect_sigkill(tasks, tid.0),
            Some(Guarded::HiddenClone) => observed.traces_itself = true,
            Some(Guarded::Code) => {
                let maps_file = arguments[3] as i32 & MAP_ANONYMOUS == 0;
                at_return = (maps_file && wants_new_code).then_some(AtReturn::NewCode);
            }
            Some(Guarded::Affinity) => pin.unpin(tasks),
            None => {}
        }
        let rewrite = if is_refused {
            registers.answer(-i64::from(ESRCH));
            tid.set_registers(registers).map(|()| None)?
        } else if arguments != registers.arguments() {
            Some(Rewrite::make(tid, registers, &[], |old, _| *old = arguments)?)
        } else if let Some(wait) =
            self.fast_clocks.as_ref().map_or(Ok(None), |fast| fast.correct_wait(tid, registers))?
        {
            Some(wait)
        } else {
            workspace.redirect_call(tid, registers)?
        };
        if let Some(thread) = tasks.get_mut(tid) {
            thread.rewrite = rewrite;
            thread.at_return = at_return;
        }
        self.trapped.on_entry(tid, call.number);
        Ok(())
    }

    /// At the return from a checkpoint's call. An answer that cannot be corrected must not reach the program.
    pub fn correct_answer(&mut self, tid: Tid, question: Question, observed: &mut Observed) {
        let corrected = self.fork.as_mut().map(|fork| fork.on_return(tid, question, &self.signalling));
        // A thread without registers has died meanwhile.
        if let (Some(Err(_)), Ok(registers)) = (corrected, tid.registers()) {
            observed.note_hazard(Hazard::Call(Call::new(registers.syscall(), registers.arguments())));
        }
    }

    /// Gives the question whose answer a checkpoint needs corrected.
    fn follow_inheritance(
        &mut self,
        tid: Tid,
        call: &Call,
        tasks: &mut Tasks,
        workspace: &Workspace,
    ) -> Result<Option<Question>, Hazard> {
        match (&mut self.fork, Inheritance::of(call)) {
            _ if self.wall_clock_is_hazard && fast_clocks::reads_wall_clock(call) => return Err(Hazard::Clock),
            (Some(fork), _) => return fork.on_trap(tid, call, tasks, &self.signalling, workspace),
            (None, Inheritance::Unlisted) => return Err(Hazard::Call(*call)),
            (None, Inheritance::Asks(Question::ExitWord)) => {
                tasks.get_mut(tid).into_iter().for_each(|thread| thread.clear_tid = call.arguments[0]);
            }
            (None, _) => {}
        }
        Ok(None)
    }
}

/// At the entry to or the exit from a call: undoes our changes, and gives what else its return needs.
pub(super) fn on_syscall(tasks: &mut Tasks, tid: Tid) -> Result<Option<AtReturn>> {
    let Some(thread) = tasks.get_mut(tid) else { return Ok(None) };
    if let Some(rewrite) = thread.rewrite.take() {
        rewrite.undo(tid)?;
    }
    Ok(thread.at_return.take())
}
