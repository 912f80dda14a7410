//! Lets a run go on, or halts it.

use std::time::Instant;

use anyhow::Result;

use super::{
    bounds::{Bounds, Role},
    breakpoints::Breakpoints,
    code_patches::{End, Patch},
    job::Job,
    places::Places,
    run::Run,
    stop::Stop,
    tasks::{Tasks, Tracing},
    thread::{State, Thread},
};
use crate::{
    arch::Flow,
    engine::{OutsideTrouble, clock::Activity},
    outcome::Ending,
    sys::interrupt,
    tracer::{Control, Event, Memory, Tid, Tracer, signal_name},
    workspace::Workspace,
};

impl Run {
    /// Takes over a program that is stopped at its `exec`.
    pub fn begin(
        tracer: Tracer,
        files: Workspace,
        role: Role,
        bounds: Bounds,
        job: Job,
        places: Option<Places>,
    ) -> Result<Self> {
        let root = tracer.root();
        let mut run = Self::new(Tasks::new(tracer), files, role, bounds, Breakpoints::new(places));
        run.job = job;
        run.calls.signalling.add(root);
        run.dispatch(root, Event::Exec { former: root })?;
        run.restart_clock();
        Ok(run)
    }

    /// Lets every thread run until something of interest happens.
    pub fn advance(&mut self) -> Result<Stop> {
        loop {
            self.ensure_untouched()?;
            let debug_register_traps = self.debug_register_traps;
            if let Some(grace) = self.deadline.take_grace() {
                self.reconsider_hang(|run| run.takes_grace(grace))?;
            }
            if self.deadline.may_be_writing_report() {
                self.reconsider_hang(|run| run.deadline.is_writing_report(&run.clock, &run.tasks))?;
            }
            if self.ending.is_none() {
                self.end_expired_faults()?;
                self.restore_trap_handlers()?;
                self.limit_held_stops();
            }
            if self.ending.is_none() && self.buffers.has_new() {
                self.clock.discount(self.calls.trapped.stop_cost);
                // A timer that fires meanwhile is lost.
                if self.halt()?.is_none() {
                    return Ok(Stop::Timer);
                }
            }
            if let Some(ending) = &self.ending {
                return Ok(Stop::Ended(ending.clone()));
            }
            // One that came during a halt may be the one that the caller is counting up to.
            if self.debug_register_traps != debug_register_traps {
                return Ok(Stop::Timer);
            }
            self.tasks.resume(|state| matches!(state, State::Parked | State::Held(_)), self.tracing(), false)?;
            let Some(stop) = self.wait()? else { continue };
            // The CPU time of a thread that runs may be a scheduler tick old, which is much for a window.
            if matches!(stop, Stop::Window { has_others_running: true }) && self.halt()?.is_none() {
                self.windows.date_last_change(self.totals());
                self.restart_clock();
            }
            return Ok(stop);
        }
    }

    /// Runs until a window is open, and halts. Gives the ending if the program got there first.
    pub fn reach_window(&mut self) -> Result<Option<Ending>> {
        while !self.windows.are_open() && self.ending.is_none() {
            self.unpin();
            self.restart_clock();
            while !self.windows.are_open() && !matches!(self.advance()?, Stop::Ended(_)) {}
            self.halt()?;
        }
        Ok(self.ending.clone())
    }

    pub fn run_to_end(&mut self) -> Result<Ending> {
        self.unpin();
        loop {
            match self.advance()? {
                Stop::Ended(ending @ Ending::Broken(_)) => return self.deadline.ensure_untouched().map(|()| ending),
                Stop::Ended(ending) => return Ok(ending),
                _ => {}
            }
        }
    }

    /// Parks every thread, and samples the clock. Gives the ending if the program got there first.
    pub fn halt(&mut self) -> Result<Option<Ending>> {
        self.ensure_untouched()?;
        let mut was_interrupted = false;
        while self.ending.is_none() {
            // A parent in `vfork` cannot stop before its child has gone on.
            let can_halt = !self.tasks.all().any(|(_, thread)| thread.in_vfork);
            if can_halt && !was_interrupted {
                self.tasks.interrupt()?;
            }
            was_interrupted = can_halt;
            let goes_on = |state| matches!(state, State::Held(_)) || (state == State::Parked && !can_halt);
            self.tasks.resume(goes_on, self.tracing(), can_halt)?;
            let root_lives = self.tasks.processes().contains(&self.tasks.root().pid());
            let is_busy = self.tasks.unfinished().any(|(_, it)| matches!(it.state, State::Running | State::Exiting));
            if root_lives && !is_busy {
                let running = self.tasks.living().filter(|(_, thread)| !thread.waiting).count();
                self.sample_clock(Some(Activity::with_running(running)));
                self.watch_new_buffers()?;
                break;
            }
            let stop = self.wait()?;
            self.unreported_stops +=
                u64::from(stop.is_some_and(|stop| !matches!(stop, Stop::Tick(_) | Stop::Timer | Stop::Window { .. })));
        }
        Ok(self.ending.clone())
    }

    /// It fails from then on, so a caller that drops one error cannot go on to a verdict.
    fn ensure_untouched(&self) -> Result<()> {
        if let Some(hazard) = self.observed.hazard.as_ref().filter(|_| self.calls.fork.is_some()) {
            return Err(hazard.clone().into());
        }
        self.deaths.ensure_untouched()?;
        let Some(signal) = self.outside_signal else { return Ok(()) };
        Err(OutsideTrouble(format!("a process outside the run sent it {}", signal_name(signal))).into())
    }

    /// Takes a thread that is parked before a `syscall` instruction into the call, and parks it there.
    pub fn enter_syscall(&mut self, tid: Tid) -> Result<()> {
        tid.resume(Control::ToSyscall, 0)?;
        self.tasks.set_state(tid, State::Running);
        while self.tasks.get(tid).is_some_and(|thread| thread.is_running()) {
            self.wait()?;
        }
        self.halt().map(drop)
    }

    fn tracing(&self) -> Tracing {
        let is_watching = self.is_watching();
        let wrapped = self.wrapper.watch.as_ref().map(|watch| watch.wrapped);
        Tracing { at_syscalls: is_watching || self.entry_stops.are_on(self.clock.seconds), is_watching, wrapped }
    }

    fn tick(&mut self) -> Result<Stop> {
        interrupt::check()?;
        let activity = self.tasks.activity();
        self.sample_clock(Some(activity));
        self.schedule_tick();
        self.unpin_after_held_stops();
        if self.ending.is_none() {
            let late = self.deadline.check(&self.clock, self.tasks.working().count());
            self.ending = late.or_else(|| self.usage.check(&self.tasks, &self.workspace, &mut self.observed));
        }
        Ok(Stop::Tick(activity))
    }

    fn takes_grace(&mut self, grace: f64) -> bool {
        let loops = |(tid, thread): (Tid, &Thread)| {
            let Some(pc) = tid.registers().ok().map(|registers| registers.pc()).filter(|_| !thread.in_syscall) else {
                return false;
            };
            let instruction = Memory::open(tid).ok().and_then(|memory| self.instruction_at(tid, &memory, pc));
            // Another program may have code at the same address.
            (self.usual_addresses.contains(&pc) && self.breakpoints.cover(thread.process, pc))
                || instruction.is_some_and(|instruction| instruction.flow() == Flow::Jump(pc))
        };
        let is_looping = self.tasks.working().all(loops);
        if !is_looping {
            self.deadline.grant(grace);
        }
        !is_looping
    }

    /// Halts a run that is past its deadline, and takes back its ending if it `goes_on`.
    fn reconsider_hang(&mut self, goes_on: impl FnOnce(&mut Self) -> bool) -> Result<()> {
        let hung = self.ending.take();
        let deadline = std::mem::replace(&mut self.deadline.seconds, f64::INFINITY);
        let has_ended = self.halt()?.is_some();
        self.deadline.seconds = deadline;
        if !has_ended && !goes_on(self) {
            self.ending = hung;
        }
        self.restart_clock();
        Ok(())
    }

    fn wait(&mut self) -> Result<Option<Stop>> {
        let Some(until_tick) = self.next_tick.checked_duration_since(Instant::now()) else {
            return self.tick().map(Some);
        };
        let until_limit = self.tasks.enforce_limits()?.map(|end| end.saturating_duration_since(Instant::now()));
        let longest = until_limit.map_or(until_tick, |until_limit| until_limit.min(until_tick));
        let Some((tid, event)) = self.tasks.wait(longest)? else { return Ok(None) };
        let stop = self.dispatch_unless_gone(tid, event)?;
        self.ensure_untouched().map(|()| stop)
    }

    fn end_expired_faults(&mut self) -> Result<()> {
        if self.next_fault_end().is_none_or(|end| end > self.clock.seconds) || self.halt()?.is_some() {
            return Ok(());
        }
        let now = self.clock.seconds;
        self.stuck_bits.release(&self.tasks, now)?;
        let were_set = self.breakpoints.lift_all(&self.tasks)?;
        let is_due = |patch: &Patch| matches!(patch.end, End::Time(end) if end <= now);
        self.patches.restore(&self.tasks, &mut self.breakpoints, is_due)?;
        if were_set {
            self.breakpoints.set(&self.tasks)?;
        }
        self.restart_clock();
        Ok(())
    }

    /// Before the parked threads go on. Any of them may have met a trap, or been stepped.
    fn restore_trap_handlers(&mut self) -> Result<()> {
        if !self.has_lost_trap_handler() {
            return Ok(());
        }
        // Setting `SIG_IGN` would discard the traps that are on their way in other threads.
        if self.halt()?.is_some() {
            return Ok(());
        }
        self.set_lost_trap_handlers()?;
        self.restart_clock();
        Ok(())
    }
}
