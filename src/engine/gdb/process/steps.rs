//! Takes one thread of a run on by single instructions, while the others stand still. That takes no time on its clock.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::{
    breakpoints::Purpose,
    code,
    debugger::{PATIENCE, Stop},
    endings,
    modules::Modules,
    run::{Goal, Run},
    signals,
    thread::Thread,
};
use crate::{
    arch::target::{Class, Decoded, Encoding, ThumbStatus},
    mi::Lost,
    outcome::Ending,
    sampling::scatter,
};

const NO_STEP: &str = "the target did not stop after one instruction";

pub enum Stepped {
    To(u64),
    /// The instruction has raised a signal, which the thread gets as the run goes on.
    Faulted,
    Ended(Ending),
}

impl Run<'_> {
    pub fn encoding(&mut self) -> Result<&'static dyn Encoding> {
        if let Some(&encoding) = self.setup.encoding.get() {
            return Ok(encoding);
        }
        let encoding = code::encoding(&Modules::new(&mut self.gdb.mi)?)?;
        Ok(*self.setup.encoding.get_or_init(|| encoding))
    }

    /// As it is in memory now.
    pub fn instruction_at(&mut self, thread: Thread, address: u64) -> Result<Option<Decoded>> {
        let encoding = self.encoding()?;
        Ok(encoding.decode(&code::read(&mut self.gdb.mi, thread, address, encoding.longest())?, address))
    }

    pub(super) fn is_in_it_block(&mut self, thread: Thread) -> Result<bool> {
        let encoding = self.encoding()?;
        Ok(code::thumb_status(&mut self.gdb.mi, encoding, thread)?.is_some_and(ThumbStatus::is_in_it_block))
    }

    /// For a thread at `pc`, whose instruction [is one step](Decoded::is_one_step).
    pub fn step(&mut self, thread: Thread, pc: u64) -> Result<Stepped> {
        self.breakpoints.set_entries(&mut self.gdb.mi, &BTreeSet::new())?;
        loop {
            self.gdb.mi.call(&format!("-exec-step-instruction --thread {}", thread.0))?;
            let stop = self.gdb.stop(PATIENCE)?.ok_or_else(|| Lost(NO_STEP.to_owned()))?;
            if matches!(stop, Stop::Signal { .. }) {
                self.undo_stop(&stop, Goal::End)?;
            }
            match stop {
                Stop::Ended(ending) => return endings::note_end(self.gdb, &ending).map(|()| Stepped::Ended(ending)),
                Stop::ChildEnded(ending) => endings::note_end(self.gdb, &ending)?,
                Stop::Signal { name, thread: signalled } => {
                    let is_synchronous = signals::is_synchronous(&name);
                    self.has_pending_trap = name == "SIGTRAP";
                    endings::note_signal(self.gdb, name, signalled, self.meter.clock.seconds)?;
                    if is_synchronous {
                        self.has_pending_signal = true;
                        return Ok(Stepped::Faulted);
                    }
                    // It came first, and a step would only lead into its handler.
                    if self.has_pending_signal
                        && let Some(ending) = self.run_until_at(thread, pc)?
                    {
                        return Ok(Stepped::Ended(ending));
                    }
                }
                Stop::Breakpoint(number) => {
                    match self.breakpoints.purpose(number) {
                        Some(Purpose::Detection(name)) => return Ok(Stepped::Ended(Ending::Detected(name.clone()))),
                        Some(Purpose::Place) => self.hits = self.breakpoints.note_hit(&mut self.gdb.mi)?,
                        _ => {}
                    }
                    return self.stopped_pc(thread).map(Stepped::To);
                }
                Stop::Library | Stop::Vfork | Stop::Exec | Stop::Other => {
                    return self.stopped_pc(thread).map(Stepped::To);
                }
            }
        }
    }

    pub(super) fn stopped_pc(&mut self, thread: Thread) -> Result<u64> {
        let reported = self.gdb.stopped_at.filter(|_| self.gdb.stopped_thread == Some(thread.0));
        reported.map_or_else(|| thread.pc(&mut self.gdb.mi), Ok)
    }

    /// The same for a step whose end does not stand, so that no breakpoint there may count.
    pub fn step_unseen(&mut self, thread: Thread, pc: u64) -> Result<Stepped> {
        self.breakpoints.set_enabled(&mut self.gdb.mi, false)?;
        let stepped = self.step(thread, pc)?;
        self.breakpoints.set_enabled(&mut self.gdb.mi, true).map(|()| stepped)
    }

    /// All threads run, until this one gets to the address.
    pub fn run_until_at(&mut self, thread: Thread, address: u64) -> Result<Option<Ending>> {
        self.breakpoints.set_entries(&mut self.gdb.mi, &BTreeSet::new())?;
        self.breakpoints.add(&mut self.gdb.mi, &format!("-p {} *{address:#x}", thread.0), Purpose::Pause)?;
        // This goal keeps the hits of `injectAt` counted.
        let counts = self.setup.place.is_some();
        let ending = self.run_to(if counts { Goal::Hit(u64::MAX) } else { Goal::End })?;
        if counts && ending.is_none() {
            self.hits = self.breakpoints.count_hits(&mut self.gdb.mi)?;
            self.breakpoints.skip_hits(&mut self.gdb.mi, Some(0))?;
        }
        self.breakpoints.remove(&mut self.gdb.mi, |purpose| *purpose == Purpose::Pause).map(|()| ending)
    }

    /// [Scatters](scatter) a timed stop. Gives the threads whose steps would have led into a system call, and those that
    /// wait in one which GDB cannot see.
    pub fn scatter(&mut self) -> Result<Result<Vec<Thread>, Ending>> {
        let mut entering_calls = vec![];
        let only_awake = self.meter.emulator.as_ref().and(self.gdb.stopped_thread);
        for (thread, _) in self.gdb.inferiors.threads() {
            if only_awake.is_some_and(|awake| awake != thread.0) {
                entering_calls.push(thread);
                continue;
            }
            if self.gdb.inferiors.process_of(thread.0) != self.gdb.inferiors.first
                || thread.is_in_system_call(&mut self.gdb.mi)?
            {
                continue;
            }
            let mut pc = thread.pc(&mut self.gdb.mi)?;
            for _ in 0..scatter() {
                if self.instruction_at(thread, pc)?.is_some_and(|it| it.class == Class::EntersKernel) {
                    entering_calls.push(thread);
                    break;
                }
                match self.step(thread, pc)? {
                    Stepped::To(next) => pc = next,
                    Stepped::Faulted => {
                        return Ok(Ok(self.gdb.inferiors.threads().into_iter().map(|it| it.0).collect()));
                    }
                    Stepped::Ended(ending) => return Ok(Err(ending)),
                }
            }
        }
        Ok(Ok(entering_calls))
    }

    /// GDB hides the inlined calls that begin where a step ends, but not those at a breakpoint.
    pub(super) fn stop_at_breakpoint(&mut self, thread: Thread, pc: u64) -> Result<()> {
        self.breakpoints.set_entries(&mut self.gdb.mi, &BTreeSet::from([pc]))?;
        self.gdb.mi.call(&format!("-exec-jump --thread {} *{pc:#x}", thread.0))?;
        let stop = self.gdb.stop(PATIENCE)?;
        let Some(stop @ Stop::Breakpoint(_)) = stop.filter(|_| self.gdb.stopped_at == Some(pc)) else {
            bail!(Lost("the target did not stop at a breakpoint on its next instruction".to_owned()))
        };
        self.undo_stop(&stop, Goal::End)
    }
}
