//! An undisturbed run that goes from moment to moment, and gives each trial a run to disturb.
//!
//! With checkpoints that is a fork, and the leader waits while it runs, so there is never more than one. Without them
//! it is the leader itself, and the next trial starts another. With checkpoints at a window, it is such a checkpoint.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};

use super::{
    fault::Action,
    policy::Waits,
    process::{self, Hazard, Run},
    runner::Runner,
    window_start::WindowStart,
};
use crate::{
    engine::{FailedControl, OutsideTrouble},
    outcome::Outcome,
    sampling::{Draw, Moment},
    seed,
    sys::interrupt,
    trial::{LeaderLength, Origin},
};

/// Many JSON readers hold numbers as doubles.
const ID_BITS: u32 = 53;

pub struct Leader<'a> {
    runner: Runner<'a>,
    // Before the run that it is a fork of, to be dropped first.
    checkpoint: Option<Run>,
    run: Option<Run>,
    /// Its runs are checkpoints of that, which the first of them starts.
    window_start: Option<WindowStart>,
    starts_at_window: bool,
    /// Since the last pair, one of those has ended as the baseline did, and may stand for the next.
    has_unused_control: bool,
    /// Of that run, among those of all jobs and resumes.
    id: u64,
    /// With checkpoints, whose moments come in order: all further ones are late.
    has_ended: bool,
    /// At this stop, a checkpoint has met a hazard, or the choice was made on the run itself.
    must_not_fork: bool,
}

impl<'a> Leader<'a> {
    pub fn new(runner: Runner<'a>) -> Self {
        let starts_at_window = runner.policy.forks_at_window.load(Relaxed);
        Self {
            runner,
            checkpoint: None,
            run: None,
            window_start: None,
            starts_at_window,
            has_unused_control: false,
            id: 0,
            has_ended: false,
            must_not_fork: false,
        }
    }

    /// At each of its stops.
    pub fn forks(&self) -> bool {
        self.runner.policy.checkpoints.is_ok() && !self.starts_at_window
    }

    pub fn starts_at_window(&self) -> bool {
        self.starts_at_window
    }

    /// After a checkpoint of the window could not be made, or was dropped. The run that waited there becomes the leader,
    /// and the section's further checkpoints are made at their moments.
    pub fn leave_window(&mut self) -> Result<()> {
        self.runner.policy.forks_at_window.store(false, Relaxed);
        self.starts_at_window = false;
        self.id = new_id();
        self.run = None;
        self.run = self.window_start.take().map(|start| start.run);
        self.discard_checkpoint()
    }

    fn start(&mut self) -> Result<Run> {
        let runner = self.runner;
        let is_first = self.starts_at_window && self.window_start.is_none();
        if is_first {
            self.window_start = WindowStart::reach(runner)?;
        }
        if self.starts_at_window {
            self.has_unused_control |= is_first;
            let checkpoint = |start: &mut WindowStart| {
                if is_first { start.rehearse(runner) } else { Ok(()) }.and_then(|()| start.checkpoint(runner))
            };
            match self.window_start.as_mut().map(checkpoint) {
                Some(Ok(checkpoint)) => return Ok(checkpoint),
                Some(Err(error)) if error.is::<FailedControl>() || error.is::<OutsideTrouble>() => return Err(error),
                _ => interrupt::check()?,
            }
            self.leave_window()?;
        }
        self.run.take().map_or_else(|| self.runner.start(), Ok)
    }

    /// Of the leader itself.
    pub fn origin(&self) -> Origin {
        match self.forks() {
            true => Origin::Leader,
            false if self.starts_at_window => Origin::Checkpoint,
            false => Origin::Start,
        }
    }

    pub fn id(&self) -> Option<u64> {
        self.forks().then_some(self.id)
    }

    /// False if the program ends before the moment.
    pub fn reach(&mut self, moment: Moment) -> Result<bool> {
        let runner = self.runner;
        if self.has_ended {
            return Ok(false);
        }
        // The stop before may have overshot a little, which is no reason for a new leader.
        let is_usable = |run: &Run| !run.is_used_by_choice && (self.forks() || !runner.has_passed(run, moment));
        let usable = self.run.as_ref().is_some_and(is_usable);
        if !usable {
            self.id = new_id();
        }
        let mut run = self.run.take().filter(|_| usable).map_or_else(|| self.start(), Ok)?;
        self.must_not_fork = false;
        // A leader that dies may have died of its waiting, which its control then shows.
        let is_there = if self.origin() != Origin::Start {
            runner.ending_before(&mut run, moment)?.is_none()
        } else {
            runner.reach(&mut run, moment)?
        };
        if !is_there {
            if self.forks() {
                // It has waited longest of all, so it is the best control for whatever grows with the wait.
                self.has_ended = true;
                self.note_length(runner.control(run)??.time);
            } else if self.starts_at_window {
                runner.control(run)??;
                self.has_unused_control = true;
            }
            return Ok(false);
        }
        self.run = Some(run);
        Ok(true)
    }

    /// Where choosing needs a checkpoint, it is worth a look at the leader first.
    pub fn offers_nothing(&mut self, Draw { selection, rng, .. }: &Draw) -> bool {
        let would_fork = self.runner.choosing_steps() && self.forks();
        let Some(run) = self.run.as_mut().filter(|_| would_fork) else { return false };
        let preview = self.runner.preview(run, *selection, seed::duplicate(rng));
        preview.is_ok_and(|preview| preview.fault.is_none() && !preview.lacks_a_step)
    }

    /// The leader itself where choosing leaves it as it is, since a proof may then save the checkpoint.
    pub fn run_to_choose_on(&mut self) -> Result<&mut Run> {
        if self.runner.choosing_steps() {
            self.checkpoint = self.fork();
            self.must_not_fork |= self.checkpoint.is_none();
            ensure!(self.checkpoint.is_some() || !self.shows_its_waits(), Hazard::LeaderHasWaited);
        }
        self.checkpoint.as_mut().or(self.run.as_mut()).context("no run is at the moment")
    }

    /// With the leader, if it is a checkpoint. Where none can be made the leader takes the fault itself: choosing
    /// anew would favour the faults that need no run.
    pub fn run_to_disturb(&mut self, fault: &dyn Action) -> Result<(Run, Option<&Run>)> {
        // A checkpoint has no wrapper.
        self.must_not_fork |= self.run.as_ref().is_some_and(|run| {
            let thread = run.tasks.numbered(fault.chosen().change.target.thread).ok();
            thread.map(|(_, thread)| thread.process.into()) != run.innermost_process().ok()
        });
        let checkpoint = self.checkpoint.take().or_else(|| self.fork());
        ensure!(checkpoint.is_some() || !self.shows_its_waits(), Hazard::LeaderHasWaited);
        let run = checkpoint.or_else(|| self.run.take());
        Ok((run.context("no run is at the moment")?, self.run.as_ref()))
    }

    /// Its clocks are trapped from its first fork on, where a success may depend on them.
    fn shows_its_waits(&self) -> bool {
        self.run.as_ref().is_some_and(Run::has_trapped_clocks)
    }

    fn fork(&mut self) -> Option<Run> {
        let may_fork = self.forks() && !self.must_not_fork && self.runner.policy.waits == Waits::Anywhere;
        self.runner.checkpoint(self.run.as_mut().filter(|_| may_fork)?).ok()
    }

    /// After its checkpoint has met a hazard. It is still at the same stop, so it can take the very same fault.
    /// So can a new run at a sweep's hit, which stands in for one whose waits would show.
    pub fn take_fault_itself(&mut self) -> Result<()> {
        self.discard_checkpoint()?;
        if let Some(moment) = self.run.take_if(|run| run.has_trapped_clocks()).map(|run| self.runner.moment(&run)) {
            self.reach(moment)?;
            let run = self
                .run
                .as_mut()
                .context("an undisturbed run ended before an instruction that another had executed")?;
            if let Ok(wrapped) = run.innermost_process() {
                run.watch_epilogue(wrapped, &self.runner.policy.epilogues);
            }
        }
        self.must_not_fork = true;
        Ok(())
    }

    /// Runs an unfaulted checkpoint of this stop, which must end as the baseline did. False if there can be none.
    pub fn pair(&mut self) -> Result<bool> {
        if self.starts_at_window && std::mem::take(&mut self.has_unused_control) {
            return Ok(true);
        }
        let of_window = self.window_start.as_mut().and_then(|start| start.checkpoint(self.runner).ok());
        let Some(unfaulted) = of_window.or_else(|| self.fork()) else { return Ok(false) };
        match self.runner.control(unfaulted) {
            Err(error) if error.is::<Hazard>() => Ok(false),
            ended => Ok(ended?.map(|_| true)?),
        }
    }

    /// The next trial gets another.
    pub fn end_run(&mut self) {
        self.run = None;
    }

    /// Call it after each draw.
    pub fn discard_checkpoint(&mut self) -> Result<()> {
        self.checkpoint = None;
        // Page faults on a sweep's clock move none of its moments.
        let is_sweep = self.runner.spawner.setup.settings.is_sweep;
        self.run.as_mut().map_or(Ok(()), if is_sweep { Run::reap_checkpoint } else { process::reclaim_pages })
    }

    /// Call it when a draw has broken down.
    pub fn rule_out_outside_trouble(&mut self) -> Result<()> {
        let at_window = self.window_start.as_mut().map(|start| &mut start.run);
        self.checkpoint.iter_mut().chain(&mut self.run).chain(at_window).try_for_each(process::rule_out_outside_trouble)
    }

    /// Its length places its stops within the run, and fits the span of later moments to the machine's speed.
    pub fn time_to_end(&mut self) -> Result<()> {
        if let Some(seconds) = self.run.take().map(|run| self.runner.time_to_end(run)).transpose()?.flatten() {
            self.note_length(seconds);
        }
        Ok(())
    }

    fn note_length(&self, seconds: f64) {
        let schedule = self.runner.plan.schedule;
        match self.id() {
            Some(leader) => schedule.observe_leader(LeaderLength { leader, seconds }),
            None => schedule.observe(Outcome::Masked, seconds),
        }
    }
}

fn new_id() -> u64 {
    rand::random::<u64>() >> (u64::BITS - ID_BITS)
}
