//! What is done about each system call that a run stops for.

use std::fs;

use anyhow::Result;
use libc::{ESRCH, MAP_ANONYMOUS, MAP_SHARED, PROT_EXEC, PROT_WRITE, SIGKILL};

use super::{
    core_pin::CorePin,
    fast_clocks::{self, FastClocks},
    guard::{self, Guarded, Hazard},
    observed::Observed,
    signalling::Signalling,
    tasks::Tasks,
    thread::AtReturn,
    trapped_calls::TrappedCalls,
};
use crate::{
    syscalls::Call,
    tracer::{Rewrite, SyscallRegisters, Tid},
    workspace::Workspace,
};

#[derive(Default)]
pub(super) struct Calls {
    pub signalling: Signalling,
    pub trapped: TrappedCalls,
    /// While the run's clocks are sped up.
    pub fast_clocks: Option<FastClocks>,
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
        let guarded = guard::classify(&call);
        observed.trapped_calls += u64::from(!matches!(guarded, Some(Guarded::OwnId)));
        match guarded {
            Some(Guarded::Hazard(hazard)) => observed.note_hazard(hazard),
            Some(Guarded::Signal { signal, by_descriptor }) => {
                observed.note_hazard(Hazard::Signals);
                match self.signalling.own_receiver(tid, arguments[0] as i32, by_descriptor) {
                    Some(receiver) if signal == SIGKILL => self.signalling.expect_sigkill(tasks, receiver),
                    Some(_) => {}
                    None => is_refused = signal != 0,
                }
            }
            Some(Guarded::KillWithParent) => self.signalling.expect_sigkill(tasks, tid.0),
            Some(Guarded::HiddenClone) => observed.traces_itself = true,
            Some(Guarded::Mapping) => {
                let maps_code = note_mapping(tid, arguments, workspace, observed);
                at_return = (maps_code && wants_new_code).then_some(AtReturn::NewCode);
            }
            Some(Guarded::OwnId) => observed.getpid_calls += 1,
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
        self.trapped.begin(tid, call.number);
        Ok(())
    }
}

/// At the entry to or the exit from a call: undoes our changes, and gives what else its return needs.
pub(super) fn on_syscall(tasks: &mut Tasks, tid: Tid) -> Result<Option<AtReturn>> {
    let Some(thread) = tasks.get_mut(tid) else { return Ok(None) };
    // A transfer that is taken up again stops at its entry first.
    let is_entry = tid.registers()?.is_at_entry();
    if let Some(rewrite) = thread.rewrite.take_if(|rewrite| rewrite.moved_before.is_none() || !is_entry) {
        rewrite.undo(tid)?;
    }
    Ok(thread.at_return.take())
}

/// True if it maps a file's code.
fn note_mapping(tid: Tid, arguments: [u64; 6], workspace: &Workspace, observed: &mut Observed) -> bool {
    let [_, _, protection, flags, descriptor, _] = arguments.map(|argument| argument as i32);
    let file = fs::read_link(tid.proc(format!("fd/{descriptor}"))).ok().filter(|_| flags & MAP_ANONYMOUS == 0);
    let is_constant = protection & PROT_WRITE == 0 && file.as_ref().is_some_and(|file| !workspace.holds(file));
    if flags & MAP_SHARED != 0 && !is_constant {
        observed.note_hazard(Hazard::SharedMemory);
    }
    file.is_some() && protection & PROT_EXEC != 0
}
