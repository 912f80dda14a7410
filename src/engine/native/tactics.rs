//! Decides, from the baseline and a trial of a checkpoint, which shortcuts are sound and pay.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use nix::time::ClockId;
use rand::RngExt;

use super::{Job, inspect, process::Execution, strike::Striker};
use crate::{
    config::Shortcuts,
    engine::{Plan, Strategy},
    seed::Stream,
    site::OutOfSight,
    sys::interrupt,
};

/// Shares of a run's time.
const NOTICEABLE_SLEEP: f64 = 0.01;
const TOO_MUCH_SLEEP: f64 = 0.05;
/// Where the trial run's clocks jump. It is copied at the last of these.
const TRIAL_STOPS: [f64; 4] = [0.05, 0.2, 0.35, 0.5];
/// In seconds.
const SHORTEST_RUN: f64 = 0.01;
const SHORTEST_INTERVAL: f64 = 0.4e-3;
const LARGEST_BATCH: usize = 500;
const FEWEST_INJECTIONS: u64 = 8;
/// A busy machine makes a checkpoint seem costly, so a campaign that can afford it measures again.
const MOST_TRIALS: u64 = 3;
const INJECTIONS_PER_TRIAL: u64 = 10;
const FIRST_PROBES: u32 = 40;
const PROBES: u32 = 1000;

#[derive(Default)]
pub struct Tactics {
    /// See [`Bounds::irregular`](super::process::Bounds::irregular).
    pub irregular: bool,
    pub verdicts: bool,
    pub watch: bool,
    pub deadlocks: bool,
    pub audit: bool,
    /// What copy-on-write adds to a copy's run.
    pub copy_seconds: f64,
    pub checkpoints: bool,
    stops: AtomicU64,
    empty_stops: AtomicU64,
}

impl Tactics {
    pub fn count_stop(&self, was_empty: bool) {
        self.stops.fetch_add(1, Relaxed);
        self.empty_stops.fetch_add(was_empty.into(), Relaxed);
    }

    pub fn share_of_empty_stops(&self) -> f64 {
        self.empty_stops.load(Relaxed) as f64 / (self.stops.load(Relaxed) + 1) as f64
    }
}

/// The seconds that one checkpoint costs.
struct Costs {
    copy: f64,
    all: f64,
    saved: f64,
}

impl Job<'_> {
    pub(super) fn choose_tactics(&self, plan: &Plan) -> Result<(Tactics, Strategy)> {
        let settings = &self.engine.settings;
        let (observed, asleep) = {
            let survey = self.engine.survey();
            (survey.observed.clone(), survey.asleep)
        };
        self.engine.survey().doubts = inspect::check(&settings.population, &observed.modules)?;
        let mut notes = vec![];
        let on = settings.shortcuts != Shortcuts::Off;
        let verdicts = on && settings.pos_exec_script.is_none();
        let mut tactics = Tactics {
            irregular: plan.baseline.threads > 1 || asleep > NOTICEABLE_SLEEP,
            verdicts,
            watch: verdicts && observed.hazard.is_none(),
            deadlocks: on,
            audit: settings.shortcuts == Shortcuts::Audit,
            ..Tactics::default()
        };
        let striker = Striker { job: self, plan, tactics: &tactics };
        striker.check_hits()?;
        let probed = striker.probe()?;

        let costs = match observed.hazard {
            _ if !on => Err("shortcuts = off".into()),
            Some(hazard) => Err(format!("the program {hazard}")),
            _ if plan.checkpoints_failed => Err("one has failed its control in this campaign".into()),
            _ if settings.pre_exec_script.is_some() => Err("preExecScript must run before each run".into()),
            _ if asleep > TOO_MUCH_SLEEP => Err(format!("the program sleeps for {:.0}% of its time", 100.0 * asleep)),
            _ if plan.baseline.seconds < SHORTEST_RUN => Err("the program is too short to gain from them".into()),
            _ if plan.injections < FEWEST_INJECTIONS => Err("too few injections to gain from them".into()),
            _ => striker.costs_that_pay(probed)?,
        };
        notes.push(match &costs {
            Ok(costs) => format!("checkpoints: on, at about {:.1} ms each", 1e3 * costs.all),
            Err(why) => format!("checkpoints: off ({why})"),
        });
        notes.push(match observed.hazard {
            _ if !on => "early verdicts: off (shortcuts = off)".into(),
            _ if !verdicts => "early verdicts: deadlocks only (posExecScript must run after each run)".into(),
            Some(hazard) => format!("early verdicts: unchanged values only (the program {hazard})"),
            None if tactics.audit => "early verdicts: audited, each against its whole run".into(),
            None => "early verdicts: on".into(),
        });
        let length = plan.baseline.seconds;
        let Ok(costs) = costs else {
            return Ok((tactics, Strategy { batch: 1, seconds_each: plan.baseline.wall_seconds, notes }));
        };
        tactics.copy_seconds = costs.copy;
        tactics.checkpoints = true;
        let batch = (((plan.schedule.end - plan.schedule.start) / SHORTEST_INTERVAL) as usize).clamp(25, LARGEST_BATCH);
        let rest = plan.baseline.wall_seconds - plan.schedule.start.midpoint(plan.schedule.end).min(length);
        Ok((tactics, Strategy { batch, seconds_each: rest.max(0.0) + costs.all, notes }))
    }
}

impl Striker<'_> {
    fn check_hits(&self) -> Result<()> {
        let Some(hits) = self.plan.baseline.hits else { return Ok(()) };
        ensure!(
            hits > 0,
            "the program never reaches injectAt; check the name of the function, or that FILE:LINE has code, and build with -g"
        );
        let wanted = self.job.engine.settings.inject_hit.unwrap_or(hits);
        ensure!(wanted <= hits, "injectHit is {wanted}, but the program reaches injectAt {hits} times; lower it");
        Ok(())
    }

    fn probe_goals(&self, count: u32, offset: f64) -> Vec<f64> {
        if !self.counts_hits() {
            return self.plan.schedule.grid(count, offset).collect();
        }
        let fractions = (0..count).map(|index| (f64::from(index) + offset) / f64::from(count));
        fractions.map(|fraction| self.goal(fraction, self.plan.schedule.end)).collect()
    }

    /// Finds a moment at which something qualifies. Gives the run, if it is still undisturbed.
    fn probe(&self) -> Result<Option<Execution>> {
        let mut rng = Stream::new(self.plan.seed, self.plan.section, 0).draw(0).1;
        let finest = ((self.plan.schedule.end - self.plan.schedule.start) / SHORTEST_INTERVAL) as u32;
        let mut probes = 0;
        let mut count = FIRST_PROBES;
        let mut out_of_sight = None;
        while probes < PROBES {
            let mut run = self.start()?;
            let offset = rng.random::<f64>();
            let moments = self.plan.baseline.hits.map_or(finest, |hits| hits as u32).clamp(1, count);
            for goal in self.probe_goals(moments, offset) {
                interrupt::check()?;
                if !self.reach(&mut run, goal)? {
                    break;
                }
                match self.choose(&mut run, &mut rng) {
                    Ok(Some(_)) => return Ok(self.can_choose_again().then_some(run)),
                    Ok(None) => {}
                    Err(error) if error.is::<OutOfSight>() => out_of_sight = Some(error),
                    Err(error) => return Err(error),
                }
                if self.counts_hits() && !self.can_choose_again() {
                    break;
                }
            }
            probes += moments.max(FIRST_PROBES);
            count = PROBES;
        }
        if let Some(error) = out_of_sight {
            return Err(error);
        }
        bail!(
            "nothing qualified for a fault at any of the moments tried, spread over the window; widen the window or the only… \
             and skip… filters, use injectAt for code that runs briefly, or set systemLibraries = true if the time \
             goes into libraries"
        )
    }

    /// The inner error says why checkpoints will not do.
    fn costs_that_pay(&self, mut probed: Option<Execution>) -> Result<Result<Costs, String>> {
        let mut least = f64::INFINITY;
        for _ in 0..(self.plan.injections / INJECTIONS_PER_TRIAL).clamp(1, MOST_TRIALS) {
            match self.try_checkpoint(probed.take())? {
                Ok(costs) if costs.all >= 0.75 * costs.saved => least = least.min(costs.all),
                settled => return Ok(settled),
            }
        }
        Ok(Err(format!("copying its memory and files costs {:.0} ms, about as much as it saves", 1e3 * least)))
    }

    /// Runs one unfaulted copy, and then its leader, to the end. The inner error says why they are unsound.
    fn try_checkpoint(&self, probed: Option<Execution>) -> Result<Result<Costs, String>> {
        const MINDS_THE_CLOCK: &str = "the program goes by the wall clock, which would jump for its copies";
        let goal = |fraction: f64| self.goal(fraction, self.plan.schedule.end);
        let batch = self.plan.injections.min(LARGEST_BATCH as u64);
        let longest_wait = (batch as f64 * self.plan.baseline.seconds).min(1e8) as u32 + 2;
        let mut leader =
            probed.filter(|run| self.position(run) <= goal(TRIAL_STOPS[1])).map_or_else(|| self.start(), Ok)?;
        for (jumps, fraction) in (1..).zip(TRIAL_STOPS) {
            if !self.reach(&mut leader, goal(fraction)).or_else(|_| interrupt::check().map(|()| false))? {
                return Ok(Err(MINDS_THE_CLOCK.into()));
            }
            if let Err(why) = leader.set_clocks_ahead(jumps * longest_wait) {
                return Ok(Err(format!("its use of the clock cannot be tested: {why:#}")));
            }
        }
        let stop = leader.clock.seconds;
        let before = busy_seconds(&leader);
        let copy = match self.copy(&mut leader) {
            Ok(copy) => copy,
            Err(why) => return Ok(Err(format!("the program cannot be copied: {why:#}"))),
        };
        let forking = busy_seconds(&leader) - before;
        let copy_length = self.control(copy)?;
        let before = busy_seconds(&leader);
        if let Err(why) = leader.reclaim_pages() {
            return Ok(Err(why.to_string()));
        }
        let reclaiming = busy_seconds(&leader) - before;
        let rest = self.plan.baseline.seconds - stop;
        let Some(length) = self.control(leader)?.ok().filter(|length| length - stop > 0.2 * rest || self.counts_hits())
        else {
            return Ok(Err(MINDS_THE_CLOCK.into()));
        };
        let Ok(copy_length) = copy_length else { return Ok(Err("an unfaulted copy differed from the gold".into())) };
        let copy = (copy_length - length).max(0.0);
        Ok(Ok(Costs { copy, all: forking + reclaiming + copy, saved: stop }))
    }
}

/// The CPU time of this thread and of the run, which the machine's load does not change.
fn busy_seconds(run: &Execution) -> f64 {
    let process = run.threads().next().and_then(|(_, thread)| ClockId::pid_cpu_clock_id(thread.process).ok());
    let clocks = process.into_iter().chain([ClockId::CLOCK_THREAD_CPUTIME_ID]);
    clocks.filter_map(|clock| clock.now().ok()).map(|time| Duration::from(time).as_secs_f64()).sum()
}
