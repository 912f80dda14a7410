//! Tells a run's [`Job`](super::job::Job) of the programs that start, and of the ranks that fail.

use anyhow::Result;
use libc::{
    SIGABRT, SIGBUS, SIGCONT, SIGFPE, SIGILL, SIGKILL, SIGPIPE, SIGSEGV, SIGTERM, WEXITSTATUS, WIFEXITED, WTERMSIG,
};
use nix::{sys::ptrace, unistd::Pid};

use super::{bounds::Role, provenance::Provenance, run::Run};
use crate::{
    dwarf::Loaded,
    engine::{clock, cores, native::inspect},
    outcome::{Death, Ending, FailedExit, JobFailure},
    site::{Identity, is_mpi_command},
    syscalls::{Call, Effect},
    tracer::{Event, SignalSets, SyscallRegisters, Tid, signal_bit, signal_name},
};

/// In seconds. Open MPI gives the ranks of a failed job one to end, twice, while they go on spinning.
const TIME_TO_END_RANKS: f64 = 10.0;

impl Run {
    pub fn identity(&self, process: Pid) -> Option<&Identity> {
        self.tasks.provenance(process).map(|provenance| &provenance.identity)
    }

    pub(super) fn takes_faults(&self, process: Pid) -> bool {
        self.identity(process).is_some_and(|identity| self.job.filter.keeps(identity))
    }

    /// Before its image is replaced.
    pub(super) fn identify(&mut self, tid: Tid) -> Provenance {
        self.charge(tid.pid());
        let former = self.tasks.provenance(tid.pid());
        let mut provenance = Provenance::read(tid, former);
        let refusal = provenance.refusal(tid, former);
        if self.is_golden() {
            provenance.entry = Some(self.job.census.enter(former.and_then(|it| it.entry), &provenance.identity));
        }
        if provenance.identity.rank.is_some() {
            self.job.ranked_programs.insert(provenance.identity.program.clone());
        }
        if provenance.starts_rank {
            self.deadline.has_ranks = true;
            self.job.size = self.job.size.max(provenance.job_size.unwrap_or(0));
            self.job.bound_cores.extend(cores::binding_of(tid.pid()));
            self.job.lease.iter().for_each(|lease| lease.move_in(tid.pid()));
        }
        self.job.segments.add_creator(tid.pid());
        self.end(refusal.map(Ending::Broken));
        provenance
    }

    pub(super) fn note_loaded(&mut self, process: Pid, loaded: &Loaded) {
        if let Some(entry) = self.tasks.provenance(process).and_then(|provenance| provenance.entry) {
            self.job.census.note_module(entry, &loaded.path);
        }
    }

    /// For a run that has ended.
    pub fn charge_survivors(&mut self) {
        self.tasks.processes().into_iter().for_each(|process| self.charge(process));
    }

    /// Adds its CPU time since the last call to the census.
    fn charge(&mut self, process: Pid) {
        if let Some(entry) = self.tasks.provenance(process).and_then(|provenance| provenance.entry)
            && let Some(now) = clock::cpu_seconds(process)
        {
            self.job.census.charge(entry, now - self.job.charged.insert(process, now).unwrap_or(0.0));
        }
    }

    /// Before any other part of the run hears of the event.
    pub(super) fn follow_job(&mut self, tid: Tid, event: Event) -> Result<()> {
        let process = self.tasks.process_of(tid);
        let Some(provenance) = self.tasks.provenance(process).filter(|_| self.role == Role::Program) else {
            return Ok(());
        };
        match event {
            Event::Spawned { child, .. } => self.job.segments.add_creator(child.pid()),
            Event::Trapped if provenance.is_mpi_launcher() => self.note_launchers_call(tid)?,
            Event::Signal(signal @ (SIGSEGV | SIGBUS | SIGFPE | SIGILL | SIGABRT))
                if provenance.is_rank(process.into()) && SignalSets::of(tid).caught & signal_bit(signal) != 0 =>
            {
                self.job.caught.insert(process, (signal, inspect::backtrace(tid).unwrap_or_default()));
            }
            Event::Exiting => {
                self.charge(process);
                match ptrace::getevent(tid.pid())? as i32 {
                    0 if tid.pid() == process => self.note_abandoned_ranks(process),
                    0 => {}
                    status => self.note_exit(process, status),
                }
            }
            Event::Exited(_) | Event::Killed(_) => {
                self.job.charged.remove(&tid.pid());
                self.job.segments.note_end(tid.pid());
                // The verdict is settled, and the other ranks would spin until the launcher gets round to them.
                if let Some((dead, JobFailure::Death(_, death))) = &self.job.failure
                    && *dead == tid.pid()
                    && self.job.ranks_end_well
                {
                    self.end(Some(Ending::Signalled(death.signal.clone())));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn note_launchers_call(&mut self, tid: Tid) -> Result<()> {
        let registers = tid.registers()?;
        let call = Call::new(registers.syscall(), registers.arguments());
        let is_of_rank = |id: u64| {
            self.identity(Pid::from_raw((id as i32).wrapping_abs())).is_some_and(|identity| identity.rank.is_some())
        };
        for effect in call.effects() {
            // Open MPI begins with SIGCONT.
            if let Effect::Sends(at, _) = effect
                && let SIGCONT | SIGTERM | SIGKILL = call.arguments[at] as i32
                && is_of_rank(call.arguments[0])
            {
                self.allow_for_ending();
                self.job.is_being_ended = true;
                break;
            }
        }
        Ok(())
    }

    /// On an abort MPICH's command exits with the rank's code, even 0, and only then does its proxy kill the ranks.
    fn note_abandoned_ranks(&mut self, command: Pid) {
        if self.job.failure.is_some() || !self.tasks.program(command).is_some_and(is_mpi_command) {
            return;
        }
        let is_its_rank = |process: Pid| {
            self.tasks.provenance(process).is_some_and(|provenance| provenance.is_rank(process.into()))
                && self.tasks.ancestry.descends_from(process, command)
        };
        if self.tasks.processes().into_iter().any(is_its_rank) {
            self.allow_for_ending();
            self.job.is_being_ended = true;
            self.job.failure = Some((command, JobFailure::Killed));
        }
    }

    /// `status` is as `wait` gives it.
    fn note_exit(&mut self, process: Pid, status: i32) {
        let Some(provenance) = self.tasks.provenance(process).filter(|_| self.job.failure.is_none()) else {
            return;
        };
        let Identity { rank, program, .. } = provenance.identity.clone();
        let is_ended = self.job.is_being_ended;
        let exit = FailedExit { program: program.clone(), status: WEXITSTATUS(status) };
        let failure = match rank.filter(|_| provenance.is_rank(process.into())) {
            Some(rank) if WIFEXITED(status) && !is_ended => JobFailure::Exit(Some(rank), exit),
            None if WIFEXITED(status) && is_mpi_command(&program) => JobFailure::Exit(None, exit),
            Some(rank) if !WIFEXITED(status) => match WTERMSIG(status) {
                SIGKILL | SIGPIPE => return,
                SIGTERM if is_ended => return,
                signal => JobFailure::Death(rank, Death { program, signal: signal_name(signal) }),
            },
            _ => return,
        };
        self.allow_for_ending();
        self.job.failure = Some((process, failure));
        self.job.deaths_before_failure = self.deaths.count();
    }

    fn allow_for_ending(&mut self) {
        if !self.job.has_failed() {
            self.deadline.extend(TIME_TO_END_RANKS);
        }
    }
}
