//! Takes a run to our traps: to a hit, some steps on, or under watchpoints.

use anyhow::{Result, bail, ensure};
use nix::unistd::Pid;

use super::{run::Run, stop::Stop, thread::State};
use crate::{
    arch::Instruction,
    outcome::Ending,
    sys::interrupt,
    tracer::{Event, Memory, Tid, Watchpoint, unless_gone},
};

impl Run {
    /// Runs until it has made `hit` hits, and halts. Gives the ending if the program got there first.
    ///
    /// Within a sweep's code it goes by steps. That is quicker than traps, and a fault that sends it into the middle of
    /// an instruction finds none there.
    pub fn reach_hit(&mut self, hit: u64) -> Result<Option<Ending>> {
        if self.ending.is_none() {
            self.follow_signal_masks(self.tasks.root())?;
        }
        while self.breakpoints.hits() < hit && self.ending.is_none() {
            interrupt::check()?;
            if self.windows.bar_faults() {
                self.skip_to_window()?;
            } else if !self.step_to_hit()? && self.ending.is_none() {
                self.run_to_trap()?;
            }
        }
        Ok(self.ending.clone())
    }

    /// Without traps, which would cost time and count for nothing.
    fn skip_to_window(&mut self) -> Result<()> {
        if self.halt()?.is_none() {
            self.breakpoints.last_stop = None;
            self.breakpoints.lift_all(&self.tasks)?;
            self.tasks.processes().into_iter().for_each(|process| self.breakpoints.spare_none(process));
        }
        self.reach_window().map(drop)
    }

    /// Takes the lone thread from its last hit to a later one, which is so many executions of this address on. The code
    /// has no traps meanwhile. Where it does nothing, [`Self::reach_hit`] has yet to get there.
    pub fn reach_pass(&mut self, address: u64, passes: u64, hit: u64) -> Result<()> {
        let Some((tid, (thread, last))) = self.thread_at_hit().zip(self.breakpoints.last_stop) else { return Ok(()) };
        // One that can be broken off might stop again as it goes on.
        let is_long =
            self.instruction_at(tid, &Memory::open(tid)?, address).is_none_or(|it| it.enters_kernel() || it.repeats());
        // The code may have a trap there, or change on the way.
        let is_patched = !self.patches.is_empty();
        if self.ending.is_some() || is_long || is_patched || tid.watch_execution(Some(address)).is_err() {
            return Ok(());
        }
        let is_there = last == Some(address) && tid.registers()?.pc() == address;
        let goal = self.debug_register_traps + passes + u64::from(is_there);
        while self.debug_register_traps < goal {
            interrupt::check()?;
            match self.advance()? {
                // Thousands of these stops would make the run a hang.
                Stop::Watchpoint(_) if self.debug_register_traps < goal => self.restart_clock(),
                Stop::Ended(_) => return Ok(()),
                _ => {}
            }
        }
        tid.watch_execution(None)?;
        self.breakpoints.skip_to(hit, thread, address);
        self.halt().map(drop)
    }

    /// The thread that is stopped at the last hit, or has been moved on from there.
    pub fn thread_at_hit(&self) -> Option<Tid> {
        // Its process may have ended during the halt.
        Some(self.tasks.numbered(self.breakpoints.last_stop?.0).ok()?.0)
    }

    /// Takes the thread past its last hit, unless a fault has. True if it is then at the next.
    fn step_to_hit(&mut self) -> Result<bool> {
        let is_parked = |tid: &Tid| self.tasks.get(*tid).is_some_and(|thread| thread.state == State::Parked);
        let Some(tid) = self.thread_at_hit().filter(is_parked) else { return Ok(false) };
        let pc = tid.registers()?.pc();
        if self.breakpoints.last_stop.is_some_and(|(_, hit)| hit == Some(pc)) {
            let is_sweep = self.breakpoints.are_of_sweep();
            if is_sweep {
                self.pin.pin_to_tracer(&self.tasks);
            }
            if let Some(long) = self
                .next_instruction(tid, &Memory::open(tid)?)?
                .filter(|it| it.enters_kernel() || (is_sweep && it.repeats()))
            {
                self.breakpoints.spare(self.tasks.process_of(tid), tid, pc..long.end())?;
                return Ok(false);
            }
            if !self.step_past(tid)? {
                return Ok(false);
            }
        }
        self.arrive(tid)
    }

    fn run_to_trap(&mut self) -> Result<()> {
        self.breakpoints.last_stop = None;
        self.breakpoints.set(&self.tasks)?;
        self.restart_clock();
        let tid = loop {
            match self.advance()? {
                // Its parent cannot stop before it has gone on.
                Stop::Breakpoint(tid) if self.tasks.get(tid).is_some_and(|it| it.is_child_of_vfork) => bail!(
                    "injectAt is reached in a child of vfork, which cannot be halted there; choose a place that only \
                     the parent passes, or one in the program that the child executes"
                ),
                Stop::Breakpoint(tid) => break tid,
                Stop::Ended(_) => return Ok(()),
                _ if self.windows.bar_faults() => return Ok(()),
                _ => {}
            }
        };
        let process = self.tasks.process_of(tid);
        self.arrive(tid)?;
        if self.halt()?.is_none() {
            self.breakpoints.lift_all(&self.tasks)?;
            self.breakpoints.spare_none(process);
        }
        Ok(())
    }

    fn arrive(&mut self, tid: Tid) -> Result<bool> {
        let pc = tid.registers()?.pc();
        let Some(thread) = self.tasks.get(tid).map(|thread| (thread.process, thread.number)) else { return Ok(false) };
        let is_in_window = self.is_in_window(thread.0);
        Ok(!self.is_detected_at(tid, pc) && self.breakpoints.arrive(thread, pc, is_in_window))
    }

    /// Of a parked thread.
    fn next_instruction(&self, tid: Tid, memory: &Memory) -> Result<Option<Instruction>> {
        Ok(self.instruction_at(tid, memory, tid.registers()?.pc()))
    }

    /// Runs one instruction of a parked thread, which makes no system call. False if that would not be the whole story.
    pub fn step_thread(&mut self, tid: Tid) -> Result<bool> {
        if self.is_detected_at(tid, tid.registers()?.pc()) {
            return Ok(false);
        }
        let signal = tid.step()?;
        self.restore_stuck_bits(tid)?;
        if let Some(signal) = signal {
            self.dispatch(tid, Event::Signal(signal))?;
        }
        Ok(signal.is_none())
    }

    /// The same within a trial. It is off the run's clock, and no watchpoint reports it.
    pub fn step_unseen(&mut self, tid: Tid) -> Result<bool> {
        self.unreported_stops += 1;
        let has_stepped = self.step_thread(tid);
        self.restart_clock();
        has_stepped
    }

    /// A step runs only one round of a repeated string instruction, which would meet its breakpoint again.
    fn step_past(&mut self, tid: Tid) -> Result<bool> {
        let pc = tid.registers()?.pc();
        while self.step_thread(tid)? {
            interrupt::check()?;
            if tid.registers()?.pc() != pc
                || !self.next_instruction(tid, &Memory::open(tid)?)?.is_some_and(|instruction| instruction.repeats())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes a parked thread so many instructions on, or into the system call that comes first, and halts.
    pub fn step_on(&mut self, tid: Tid, steps: u32) -> Result<Option<Ending>> {
        let memory = Memory::open(tid)?;
        for _ in 0..steps {
            if self.next_instruction(tid, &memory)?.is_some_and(|instruction| instruction.enters_kernel()) {
                self.restart_clock();
                self.enter_syscall(tid)?;
                break;
            }
            if !self.step_thread(tid)? {
                self.restart_clock();
                return self.halt();
            }
        }
        Ok(self.ending.clone())
    }

    /// Before a later fault. The last may have left a thread with a signal, or at the start of a function that `detectFunction` matches.
    pub fn settle(&mut self) -> Result<Option<Ending>> {
        if self.tasks.living().any(|(tid, _)| self.tasks.pending_signal(tid).is_some()) {
            self.restart_clock();
            self.halt()?;
        }
        for tid in Vec::from_iter(self.tasks.living().filter(|(_, it)| !it.in_syscall).map(|(tid, _)| tid)) {
            if self.detection.are_wanted() && self.ending.is_none() {
                self.is_detected_at(tid, tid.registers()?.pc());
            }
        }
        Ok(self.ending.clone())
    }

    /// Replaces the watchpoints of every thread, each in one process. While there is one, all system calls stop too.
    pub fn watch(&mut self, slots: &[Option<(Pid, Watchpoint)>]) -> Result<()> {
        self.stops_at_syscalls = slots.iter().any(Option::is_some);
        if self.tasks.living().any(|(_, thread)| thread.is_running()) && self.halt()?.is_some() {
            return Ok(());
        }
        for (tid, thread) in self.tasks.living() {
            let own =
                slots.iter().map(|slot| slot.filter(|(process, _)| *process == thread.process).map(|(_, point)| point));
            unless_gone(tid.watch(&Vec::from_iter(own)))?;
        }
        Ok(())
    }

    /// Replaces a debugger's watchpoints in one process of a halted run.
    pub fn watch_beside_stuck_bits(&mut self, process: Pid, points: &[Watchpoint]) -> Result<()> {
        ensure!(points.len() + self.stuck_bits.slots <= Watchpoint::SLOTS, "too many watchpoints");
        let slots = Vec::from_iter(points.iter().copied().map(Some));
        self.stuck_bits.shares_slots = true;
        let watched = self.tasks.threads_of(process).try_for_each(|(tid, _)| tid.watch(&slots));
        self.stuck_bits.rearm(&self.tasks, process).and(Ok(watched?))
    }
}
