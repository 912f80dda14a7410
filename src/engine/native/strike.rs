//! One fault: chosen on a halted run, written, and followed to its verdict.

use anyhow::{Context, Result};

use super::{
    Job,
    inspect::{self, Home, Target, View},
    point,
    process::{Bounds, Execution, Stop},
    proof::{self, Likeness, Watch},
    tactics::Tactics,
};
use crate::{
    engine::{Draft, FailedControl, Plan, limits::Limits},
    fault::{Fault, Site},
    outcome::{Ending, Outcome, Shortcut, Verdict},
    seed::Rng,
    tracer::Tid,
};

pub struct Striker<'a> {
    pub job: &'a Job<'a>,
    pub plan: &'a Plan<'a>,
    pub tactics: &'a Tactics,
}

/// A fault that is chosen and not yet written.
pub struct Aimed {
    pub target: Target,
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    pub fault: Fault,
}

impl Striker<'_> {
    pub fn start(&self) -> Result<Execution> {
        let limits = Some(Limits::new(self.plan.baseline));
        let bounds = Bounds { deadline: self.plan.schedule.deadline, limits, irregular: self.tactics.irregular };
        self.job.start(bounds, &self.job.engine.filter)
    }

    pub fn counts_hits(&self) -> bool {
        self.job.engine.settings.inject_at.is_some()
    }

    fn site(&self) -> Site {
        self.job.engine.settings.population.site
    }

    /// The time, or the hit of `injectAt`, that a drawn fraction stands for.
    pub fn goal(&self, fraction: f64, horizon: f64) -> f64 {
        match (self.plan.baseline.hits, self.job.engine.settings.inject_hit) {
            (Some(_), Some(hit)) => hit as f64,
            (Some(hits), None) => 1.0 + (fraction * hits as f64).floor(),
            (None, _) => self.plan.schedule.moment(fraction, horizon),
        }
    }

    pub fn position(&self, run: &Execution) -> f64 {
        if self.counts_hits() { run.hits as f64 } else { run.clock.seconds }
    }

    /// Takes an undisturbed run to the goal. False if it ended first, as it should.
    pub fn reach(&self, run: &mut Execution, goal: f64) -> Result<bool> {
        match if self.counts_hits() { run.reach_hit(goal as u64) } else { run.reach_time(goal) }? {
            None => Ok(true),
            Some(Ending::Exited(_)) => Ok(false),
            Some(Ending::Signalled(signal)) => anyhow::bail!("the program was killed by {signal} before its fault"),
            Some(Ending::Hung(why) | Ending::Detected(why) | Ending::OverLimit(why) | Ending::Broken(why)) => {
                anyhow::bail!("the program did not get to its fault: {why}")
            }
        }
    }

    fn with_view<T>(&self, run: &mut Execution, look: impl FnOnce(&mut View) -> Result<T>) -> Result<T> {
        let threads: Vec<_> = run
            .threads()
            .map(|(tid, thread)| inspect::Thread {
                number: thread.number,
                pid: thread.process,
                tid,
                in_syscall: thread.in_syscall,
                stack_top: run.stack_top(tid),
            })
            .collect();
        let system_libraries = self.job.engine.settings.population.system_libraries;
        let mut step = |tid| run.step(tid);
        let mut view = View::new(&threads, system_libraries, &mut step)?;
        view.includes_launchers = crate::site::runs_only_launchers(&self.job.engine.survey().observed.modules);
        look(&mut view)
    }

    /// `None` if nothing qualifies at this stop. For `operand`, the run must be one that will not be used again.
    pub fn choose(&self, run: &mut Execution, rng: &mut Rng) -> Result<Option<Aimed>> {
        if !self.can_choose_again() {
            // The instruction to decode may lie under one.
            run.remove_breakpoints()?;
        }
        let choice = self.with_view(run, |view| self.job.engine.selector.choose(view, rng))?;
        Ok(choice.map(|choice| Aimed {
            target: choice.value.target(),
            before: choice.before,
            after: choice.after,
            fault: choice.fault,
        }))
    }

    /// Whether a run is still as it was after a choice.
    pub fn can_choose_again(&self) -> bool {
        self.site() != Site::Operand
    }

    pub fn copy(&self, leader: &mut Execution) -> Result<Execution> {
        let mut copy = leader.fork()?;
        copy.bounds.deadline += 2.0 * self.tactics.copy_seconds;
        Ok(copy)
    }

    /// A proof that needs no run.
    pub fn foresee(&self, run: &Execution, aimed: &Aimed) -> Result<Option<Shortcut>> {
        if !self.tactics.verdicts {
            return Ok(None);
        }
        if aimed.before == aimed.after {
            return Ok(Some(Shortcut::Unchanged));
        }
        Ok(proof::dead_register(thread_of(run, aimed)?, aimed).filter(|_| run.observed.hazard.is_none()))
    }

    /// The trial of a fault that is masked unless its run says otherwise.
    pub fn masked(&self, iteration: u64, run: &Execution, aimed: &Aimed, shortcut: Option<Shortcut>) -> Draft {
        Draft {
            fault: Some(aimed.fault.clone()),
            time: Some(run.clock.seconds),
            hit: self.counts_hits().then_some(run.hits),
            shortcut,
            point: if self.counts_hits() { None } else { point::record(run, &aimed.target) },
            ..Draft::new(iteration, Verdict::new(Outcome::Masked))
        }
    }

    /// Writes the fault and lets the run go on. `trial` is from [`Self::masked`], and `leader` is the undisturbed run
    /// that this one is a copy of.
    pub fn strike(
        &self,
        mut run: Execution,
        aimed: &Aimed,
        mut trial: Draft,
        leader: Option<&Execution>,
    ) -> Result<Draft> {
        if trial.shortcut.is_some() && !self.tactics.audit {
            return Ok(trial);
        }
        run.remove_breakpoints()?;
        let tid = thread_of(&run, aimed)?;
        let may_prove = self.tactics.watch && run.observed.hazard.is_none() && trial.shortcut.is_none();
        let twin = leader.filter(|_| may_prove).and_then(|leader| self.twin(leader, tid, aimed));
        let mut corrupted = proof::watchpoint(&aimed.target).filter(|_| may_prove);
        aimed.target.write(tid, &aimed.after)?;
        run.note_fault(tid);
        let seconds = self.plan.baseline.seconds;
        match twin.and_then(|twin| proof::converge(tid, twin, seconds - run.clock.seconds)) {
            Some(Likeness::Same) if !self.tactics.audit => {
                return Ok(Draft { shortcut: Some(Shortcut::Converged), ..trial });
            }
            Some(Likeness::Same) => trial.shortcut = Some(Shortcut::Converged),
            Some(Likeness::ApartIn(point)) => corrupted = Some(point),
            None => {}
        }
        let mut watch = corrupted.and_then(|point| Watch::arm(&mut run, tid, point, seconds));
        self.release(&mut run)?;
        let ending = self.follow(&mut run, &mut trial, &mut watch)?;

        let seconds = run.clock.seconds;
        let is_whole = ending.is_some();
        let is_undisturbed = watch.as_ref().is_some_and(Watch::saw_no_read);
        trial.shortcut = trial.shortcut.or(is_undisturbed.then_some(Shortcut::NeverRead));
        if twin.is_some() && is_undisturbed {
            trial.shortcut = Some(Shortcut::Converged);
        }
        trial.transcript = run.transcript.take().unwrap_or_default();
        if let Some(ending) = ending {
            let (remains, _) = self.job.finish(run, ending)?;
            trial.verdict = self.plan.judge.verdict(&remains)?;
            trial.stderr = remains.stderr;
        }
        if is_whole && !self.tactics.checkpoints {
            self.plan.schedule.observe(trial.verdict.outcome, seconds);
        }
        if let Some(shortcut) = trial.shortcut {
            let foreseen = if shortcut == Shortcut::Deadlock { Outcome::Hang } else { Outcome::Masked };
            trial.audited = self.tactics.audit.then_some((shortcut, foreseen));
            trial.shortcut = trial.shortcut.filter(|_| trial.verdict.outcome == foreseen);
        }
        Ok(trial)
    }

    /// Readies a run for what follows its fault.
    pub fn release(&self, run: &mut Execution) -> Result<()> {
        run.detect(self.job.engine.detector.as_ref())?;
        run.unpin();
        run.restart_clock();
        Ok(())
    }

    /// Runs an unfaulted run to its end, so that later moments are drawn from a span that fits its length.
    pub fn time_to_end(&self, mut run: Execution) -> Result<()> {
        if !self.counts_hits() {
            self.release(&mut run)?;
            if let Ending::Exited(_) = run.run_to_end()? {
                self.plan.schedule.observe(Outcome::Masked, run.clock.seconds);
            }
        }
        Ok(())
    }

    /// The leader's thread, if it can be stepped beside a corrupted register. At a breakpoint it must stay where it is.
    fn twin(&self, leader: &Execution, copy: Tid, aimed: &Aimed) -> Option<Tid> {
        let (twin, thread) = leader.threads().find(|(_, thread)| thread.number == aimed.target.thread)?;
        let in_registers = aimed.target.pieces.iter().all(|piece| matches!(piece.home, Home::Register(_)));
        (in_registers && !thread.waiting && !self.counts_hits() && proof::align(copy, twin)).then_some(twin)
    }

    /// Gives the ending, or `None` if the fault is proven masked before then.
    fn follow(&self, run: &mut Execution, trial: &mut Draft, watch: &mut Option<Watch>) -> Result<Option<Ending>> {
        loop {
            let stop = run.advance()?;
            if let Some(watch) = watch
                && watch.observe(run, &stop)?
            {
                trial.shortcut = Some(Shortcut::Overwritten);
                if !self.tactics.audit {
                    return Ok(None);
                }
            }
            match stop {
                Stop::Ended(ending) => return Ok(Some(ending)),
                Stop::Deadlock if self.tactics.deadlocks => {
                    trial.shortcut = Some(Shortcut::Deadlock);
                    if !self.tactics.audit {
                        return Ok(Some(Ending::Hung("every thread waits, and nothing can wake one".into())));
                    }
                }
                _ => {}
            }
        }
    }

    /// Runs an undisturbed run or copy to its end, and gives its length. Fails unless its result is the baseline's.
    pub fn control(&self, mut run: Execution) -> Result<Result<f64, FailedControl>> {
        run.remove_breakpoints()?;
        self.release(&mut run)?;
        let ending = run.run_to_end()?;
        let seconds = run.clock.seconds;
        let (remains, _) = self.job.finish(run, ending)?;
        let verdict = self.plan.judge.verdict(&remains)?;
        Ok(if verdict.outcome == Outcome::Masked { Ok(seconds) } else { Err(FailedControl(Box::new(verdict))) })
    }
}

pub fn thread_of(run: &Execution, aimed: &Aimed) -> Result<Tid> {
    let thread = run.threads().find(|(_, thread)| thread.number == aimed.target.thread);
    thread.map(|(tid, _)| tid).context("the chosen thread is gone")
}
