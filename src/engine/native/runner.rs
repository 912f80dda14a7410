//! What trials, calibration and replay all do with an undisturbed run.

use std::{collections::BTreeSet, sync::atomic::Ordering::Relaxed};

use anyhow::{Result, bail, ensure};
use nix::unistd::Pid;

use super::{
    fault::{self, Action, Change, Chosen},
    inspect::{self, Inspector},
    policy::Policy,
    process::{self, Bounds, Run, checkpoint},
    spawner::Spawner,
    stuck,
};
use crate::{
    engine::{FailedControl, Plan, limits::Limits},
    fault::{Fault, Selection, Site},
    outcome::{Ending, Verdict},
    sampling::{Moment, scatter},
    seed::Rng,
    site::{Choice, OutOfSight},
};

const STOPPED_BY_SIGNAL: &str = "a process that takes faults was stopped by a signal such as SIGSTOP; leave it out with \
                                 skipPrograms, or that time with initSignal and endSignal";

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub spawner: &'a Spawner<'a>,
    pub plan: &'a Plan<'a>,
    pub policy: &'a Policy,
}

/// What an unfaulted run has taken by its end.
pub(super) struct Control {
    pub seconds: f64,
    /// The part of those in which faults may fall.
    pub time: f64,
    pub page_faults: Option<u64>,
}

pub(super) struct Preview {
    pub fault: Option<Fault>,
    /// A real choice would have run an instruction, and might have found otherwise.
    pub lacks_a_step: bool,
}

impl Runner<'_> {
    pub fn start(&self) -> Result<Run> {
        let limits = Some(Limits::new(self.plan.baseline));
        let bounds =
            Bounds { deadline: self.plan.schedule.deadline, limits, needs_fine_ticks: self.policy.needs_fine_ticks };
        let mut run = self.spawner.start(bounds, self.spawner.setup.program_filter())?;
        run.buffers.watch.clone_from(&self.spawner.setup.buffer_watch);
        Ok(run)
    }

    /// Where a halted run is.
    pub fn moment(&self, run: &Run) -> Moment {
        if self.plan.schedule.counts_hits() { Moment::Hit(run.breakpoints.hits()) } else { Moment::Time(run.time()) }
    }

    pub(super) fn has_passed(&self, run: &Run, moment: Moment) -> bool {
        self.moment(run).position() > moment.position()
    }

    /// Takes an undisturbed run to the moment. False if it ended first, as it should.
    pub fn reach(&self, run: &mut Run, moment: Moment) -> Result<bool> {
        match self.ending_before(run, moment)? {
            None => Ok(true),
            Some(Ending::Exited(_)) => Ok(false),
            Some(Ending::Signalled(signal)) => bail!("the program was killed by {signal} before its fault"),
            Some(Ending::Hung(why) | Ending::Detected(why) | Ending::OverLimit(why) | Ending::Broken(why)) => {
                bail!("the program did not get to its fault: {why}")
            }
        }
    }

    /// The same, but gives any ending that comes first.
    pub fn ending_before(&self, run: &mut Run, moment: Moment) -> Result<Option<Ending>> {
        let ending = match moment {
            Moment::Time(seconds) => match process::reach_time(run, seconds) {
                Ok(None) if self.spawner.setup.settings.population.goes_by_instruction() => self.scatter(run),
                ending => ending,
            },
            Moment::Hit(hit) => run.reach_hit(hit),
        };
        let ending = if matches!(ending, Ok(None)) { run.step_out_of_stubs() } else { ending };
        if matches!(ending, Ok(Some(_))) && stuck::reconsider_hang(self.spawner, self.plan, run)? {
            return self.ending_before(run, moment);
        }
        if !matches!(ending, Ok(None)) {
            process::rule_out_outside_trouble(run)?;
        }
        ending
    }

    fn scatter(&self, run: &mut Run) -> Result<Option<Ending>> {
        let filter = self.spawner.setup.process_filter();
        let kept = run.tasks.living().filter(|(_, it)| run.identity(it.process).is_some_and(|it| filter.keeps(it)));
        for number in Vec::from_iter(kept.map(|(_, thread)| thread.number)) {
            let running =
                run.tasks.numbered(number).ok().filter(|(_, it)| !it.in_syscall && !it.is_stopped_by_signal());
            if let Some((tid, _)) = running
                && let Some(ending) = run.step_on(tid, scatter())?
            {
                return Ok(Some(ending));
            }
        }
        Ok(None)
    }

    /// Choosing an operand may run an instruction.
    pub(super) fn choosing_steps(&self) -> bool {
        self.spawner.setup.settings.population.site == Site::Operand
    }

    /// The fault for this stop. `None` if nothing qualifies. Nothing is written yet.
    pub fn choose(&self, run: &mut Run, selection: Option<Selection>, rng: &mut Rng) -> Result<Option<Chosen>> {
        let at_hit = Self::number_at_hit(run);
        let selector = &self.spawner.setup.selector;
        let choice = self.with_inspector(run, |inspector| selector.select(inspector, (selection, at_hit), rng))?;
        Ok(choice.map(|Choice { value, before, after, fault }| Chosen {
            change: Change { target: value.target(), before, after },
            fault,
        }))
    }

    /// The same without a step, so that the run stays where it is.
    pub(super) fn preview(&self, run: &mut Run, selection: Option<Selection>, mut rng: Rng) -> Result<Preview> {
        let at_hit = Self::number_at_hit(run);
        self.with_inspector(run, |inspector| {
            inspector.only_looks = true;
            let choice = self.spawner.setup.selector.select(inspector, (selection, at_hit), &mut rng)?;
            Ok(Preview { fault: choice.map(|choice| choice.fault), lacks_a_step: inspector.has_left_out_a_step })
        })
    }

    pub fn action(&self, chosen: Chosen) -> Box<dyn Action> {
        fault::action(&self.spawner.setup.settings.population, chosen)
    }

    pub(super) fn number_at_hit(run: &Run) -> Option<u32> {
        let tid = run.thread_at_hit()?;
        run.tasks.living().find(|(other, _)| *other == tid).map(|(_, thread)| thread.number)
    }

    /// Those of a halted run that may take a fault now.
    pub(super) fn offered_processes(&self, run: &Run) -> BTreeSet<Pid> {
        let filter = self.spawner.setup.process_filter();
        // The other processes are anywhere but at `injectAt`.
        let at_hit = run.thread_at_hit().map(|tid| run.tasks.process_of(tid));
        let mut processes = BTreeSet::from_iter(run.tasks.living().map(|(_, thread)| thread.process));
        processes.retain(|&process| {
            at_hit.is_none_or(|at_hit| at_hit == process)
                && run.identity(process).is_some_and(|it| filter.keeps(it))
                && run.is_in_window(process)
        });
        processes
    }

    pub(super) fn with_inspector<T>(&self, run: &mut Run, look: impl FnOnce(&mut Inspector) -> Result<T>) -> Result<T> {
        let setup = self.spawner.setup;
        let processes = self.offered_processes(run);
        let kept = Vec::from_iter(run.tasks.living().filter(|(_, thread)| processes.contains(&thread.process)));
        ensure!(!kept.iter().any(|(_, thread)| thread.is_stopped_by_signal()), OutOfSight(STOPPED_BY_SIGNAL.into()));
        let threads: Vec<_> = kept
            .into_iter()
            .map(|(tid, thread)| inspect::Thread {
                number: thread.number,
                pid: thread.process,
                tid,
                in_syscall: thread.in_syscall,
                stack_top: run.tasks.stack_top(tid),
            })
            .collect();
        let ranks = threads.iter().filter_map(|it| Some((it.number, run.identity(it.pid)?.rank?))).collect();
        let buffers = threads.iter().filter_map(|it| Some((it.pid, run.buffers.of(it.pid)?))).collect();
        let on_stacks = threads.iter().filter_map(|it| Some((it.pid, run.buffers.on_stacks(it.pid)?))).collect();
        if let Some(why) = threads.iter().find_map(|it| run.buffers.unwatched(it.pid)) {
            bail!(OutOfSight(why.clone()));
        }
        let hidden = run.hidden_by_detection();
        let mut step = |tid| {
            run.is_used_by_choice = true;
            run.step_thread(tid)
        };
        let mut inspector = Inspector::new(&threads, setup.settings.population.system_libraries, &mut step)?;
        inspector.ranks = ranks;
        inspector.buffers = buffers;
        inspector.on_stacks = on_stacks;
        inspector.hidden = hidden;
        look(&mut inspector)
    }

    pub(super) fn checkpoint(&self, leader: &mut Run) -> Result<Run> {
        ensure!(leader.time() >= self.policy.first_checkpoint, "a checkpoint this early would be dropped");
        ensure!(!self.policy.meets_hazards_by_chance.load(Relaxed), "dropped checkpoints would bias the rates");
        ensure!(!self.may_need_wrapper(leader), "a later fault may fall on a process that a checkpoint leaves behind");
        let mut copy = checkpoint::fork(leader, &self.policy.epilogues, self.policy.extra_hazards)?;
        copy.deadline.seconds += 2.0 * self.policy.checkpoint_seconds;
        Ok(copy)
    }

    fn may_need_wrapper(&self, leader: &Run) -> bool {
        let setup = self.spawner.setup;
        let takes_faults = |&process: &_| leader.identity(process).is_some_and(|it| setup.process_filter().keeps(it));
        setup.settings.population.count > 1 && leader.tasks.processes().into_iter().filter(takes_faults).count() > 1
    }

    /// Readies a halted run for what follows its last stop.
    pub fn release(&self, run: &mut Run) -> Result<()> {
        run.detect(self.spawner.setup.detector.as_ref())?;
        if !self.spawner.setup.settings.is_sweep {
            run.unpin();
        }
        run.restart_clock();
        Ok(())
    }

    /// Gives the verdict of a run that has ended, and the end of its standard error.
    pub fn judge(&self, run: Run, ending: Ending) -> Result<(Verdict, String)> {
        let (result, _) = self.spawner.finish(run, ending)?;
        Ok((self.plan.judge.verdict(&result)?, result.stderr))
    }

    /// Runs an unfaulted run to its end, and gives its length. Where moments are hits, that is of no use.
    pub(super) fn time_to_end(&self, mut run: Run) -> Result<Option<f64>> {
        if self.plan.schedule.counts_hits() {
            return Ok(None);
        }
        self.release(&mut run)?;
        Ok(matches!(run.run_to_end()?, Ending::Exited(_)).then_some(run.time()))
    }

    /// Runs an unfaulted leader or checkpoint to its end. Its result must be the baseline's.
    pub(super) fn control(&self, mut run: Run) -> Result<Result<Control, FailedControl>> {
        run.remove_breakpoints()?;
        self.release(&mut run)?;
        let ending = run.run_to_end()?;
        let control = Control { seconds: run.clock.seconds, time: run.time(), page_faults: run.observed.page_faults };
        let (verdict, _) = self.judge(run, ending)?;
        Ok(if verdict.is_as_baseline() { Ok(control) } else { Err(FailedControl(Box::new(verdict))) })
    }
}
