//! Undisturbed and faulty runs, one after another in one GDB.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{
    Gdb,
    debugger::Debugger,
    files::Files,
    modules::Modules,
    names::names,
    run::{CANNOT_INTERRUPT, Ended, Goal, Run},
    view::{Memory, View},
    watch::Local,
};
use crate::{
    disk::ensure_room,
    engine::{Measurement, Plan, Sink, Strategy, Worker, detection::Detector, limits::Limits},
    fault::Site,
    judge::Remains,
    mi::Lost,
    outcome::{Ending, Outcome, Verdict},
    sampling::{Answer, Draw, Moment, OpenTrial, Specification},
    site::{Names, OutOfSight},
    trial::{Finding, Injection, Trial},
};

/// How far past the recent runs' length moments are drawn.
const HORIZON_MARGIN: f64 = 0.1;
/// What a default deadline gains where the wall clock is all there is.
const WALL_CLOCK_SLACK: f64 = 2.0;
/// How far past its moment a stop may be: a share of the run's length, and some seconds.
const OVERSHOOT: (f64, f64) = (0.01, 200e-6);
/// How many new runs one trial spends on moments that it overshot.
const SECOND_TRIES: u32 = 48;
/// After so many stops in a row in calls on files, the few that fall between them are no fair sample.
const MOST_STOPS_IN_CALLS: u32 = 48;
const ONLY_CALLS: &str = "nearly every stop comes in a call on a file, which waits for carolfi under GDB; use engine = \
                          ptrace or an idle machine, set injectAt, or let runs change your files with sharedFiles = /";
/// How often a run is made again, with the same fault, after a mishap of ours.
const RETRIES: u32 = 3;

pub struct GdbWorker<'a> {
    pub(super) engine: &'a Gdb,
    gdb: Option<Debugger>,
    pub(super) files: Files<'a>,
    memory: Memory,
    transcript: String,
    /// The last run had several processes.
    has_forked: bool,
}

impl<'a> GdbWorker<'a> {
    pub fn new(engine: &'a Gdb, scratch: &Path) -> Result<Self> {
        let files = Files::new(&engine.settings, &engine.init, scratch)?;
        Ok(Self { engine, gdb: None, files, memory: Memory::default(), transcript: String::new(), has_forked: false })
    }

    /// Starts a run, lets `body` drive it, and ends it whatever happens.
    pub(super) fn with_run<T>(&mut self, body: impl FnOnce(&mut Run, &mut Memory) -> Result<T>) -> Result<T> {
        let engine = self.engine;
        self.files.clear()?;
        let is_reusable = engine.init.needs_new_gdb.is_none();
        let kept = self.gdb.take().filter(|gdb| is_reusable && gdb.sanitizer_options == engine.sanitizer_options());
        let mut gdb = kept.map_or_else(|| Debugger::new(engine, &self.files), Ok)?;
        let mut is_tidy = false;
        let result = Run::start(engine, &self.files, &mut gdb).and_then(|mut run| {
            let result = body(&mut run, &mut self.memory)?;
            let has_forked = run.gdb.family.has_forked;
            match run.end() {
                // GDB trips over processes that have died unreported. They all go with it, so the result stands.
                Err(error) if has_forked && error.is::<Lost>() => {}
                ended => is_tidy = ended.map(|()| true)?,
            }
            Ok(result)
        });
        self.transcript = gdb.mi.transcript.as_mut().map(std::mem::take).unwrap_or_default();
        self.has_forked = gdb.family.has_forked;
        self.gdb = (is_tidy && gdb.has_same_program()).then_some(gdb);
        let cleaned = engine
            .settings
            .gdb
            .kill_commands
            .iter()
            .try_for_each(|kill| self.files.run_script("killStrs", kill).map(drop));
        self.files.check()?;
        result.and_then(|result| cleaned.map(|()| result))
    }

    pub(super) fn remains(&mut self, Ended { ending, processes }: Ended) -> Result<Remains> {
        if let Some(script) = &self.engine.settings.pos_exec_script {
            self.files.run_script("posExecScript", script)?;
        }
        ensure_room(&self.files.scratch)?;
        self.files.remains(ending, processes)
    }

    /// When several processes stop or end at once, GDB now and then loses one; and a signal can break off a call that
    /// waits for us. Neither is a fault's doing.
    fn with_retries<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        for _ in 0..RETRIES {
            match attempt(self) {
                Err(error) if (self.has_forked || self.files.has_lost_a_call()) && error.is::<Lost>() => {}
                result => return result,
            }
        }
        attempt(self)
    }

    /// Against every name that a whole run shows. Gives the program's process, if it is on this machine.
    fn check_patterns(&mut self) -> Result<Option<Local>> {
        let engine = self.engine;
        let settings = &self.engine.settings;
        self.with_run(|run, memory| {
            let mut view = View::new(run.gdb, run.watch.local, memory)?;
            let registers = (settings.population.site == Site::Register).then(|| view.register_names()).transpose()?;
            let at_start = Modules::new(&mut run.gdb.mi)?;
            // By its end, it has loaded all its libraries.
            run.advance(Goal::End)?;
            let names = Names { registers, ..names(run.gdb, &at_start, &settings.population)? };
            let _ = engine.population_doubts.set(engine.selector.check(&names)?);
            Ok(run.watch.local)
        })
    }

    /// Otherwise every moment would seem to lie past the program's end.
    fn can_interrupt(&mut self) -> Result<bool> {
        self.with_run(|run, _| Ok(run.advance(Goal::Time(0.0))?.is_none()))
    }

    /// A mishap that outlasts the retries fails the trial, which keeps what is known of its fault.
    fn trial(&mut self, plan: &Plan, specification: &dyn Specification) -> Result<Trial> {
        let mut draws = Draws::new(self.engine, plan, specification);
        let made = self.with_retries(|worker| {
            draws = Draws::new(worker.engine, plan, specification);
            worker.draw_until_closed(&mut draws)
        });
        let reason = match made {
            Ok(trial) => return Ok(trial),
            Err(error) if error.is::<OutOfSight>() => error.to_string(),
            Err(error) => error.downcast::<Lost>()?.0,
        };
        let finding = Finding::new(Verdict::failed(reason), draws.injections);
        draws.open.answer_next(Answer::Found(Box::new(finding))).context("a trial was closed twice")
    }

    fn draw_until_closed(&mut self, draws: &mut Draws) -> Result<Trial> {
        loop {
            let Some((ended, seconds)) = self.with_run(|run, memory| draws.one_run(run, memory))? else {
                match draws.exhausted.take() {
                    Some(trial) => return Ok(trial),
                    None => continue,
                }
            };
            let remains = self.remains(ended)?;
            let verdict = draws.plan.judge.verdict(&remains)?;
            draws.plan.schedule.observe(verdict.outcome, seconds);
            let finding = Finding { stderr: remains.stderr, ..Finding::new(verdict, draws.injections.clone()) };
            return draws.open.answer_next(Answer::Found(Box::new(finding))).context("a trial was closed twice");
        }
    }
}

impl Worker for GdbWorker<'_> {
    fn undisturbed(&mut self) -> Result<(Measurement, Remains)> {
        match self.engine.control_bounds.get() {
            Some(&bounds) => self.with_retries(|worker| worker.control(bounds)),
            None => self.with_retries(Self::survey),
        }
    }

    fn with_fast_clocks(&mut self, plan: &Plan) -> Result<Option<Remains>> {
        self.with_retries(|worker| worker.run_with_fast_clocks(plan))
    }

    fn prepare(&mut self, plan: &Plan) -> Result<Strategy> {
        let engine = self.engine;
        plan.schedule.check_hits()?;
        // A replay has no baseline of its own.
        if engine.is_surveyed.get().is_none() {
            self.with_retries(Self::survey)?;
        }
        engine.detector.as_deref().map_or(Ok(()), Detector::check)?;
        let local = self.with_retries(Self::check_patterns)?;
        let mut notes = vec![];
        if local.is_none() && !self.can_interrupt()? {
            engine.ignores_interrupts.get_or_init(|| ());
            ensure!(
                plan.schedule.counts_hits() || self.can_interrupt()?,
                "{CANNOT_INTERRUPT}, or give the program more work"
            );
        }
        notes.push(match &engine.init.needs_new_gdb {
            Some(command) => format!("each run gets a new GDB, because of `{command}`"),
            None => "each job keeps one GDB for all its runs".to_owned(),
        });
        notes.push(
            match local.map(Local::is_emulator) {
                Some(false) => "times are on the program's own clock",
                Some(true) => "times are on the emulator's own clock",
                None => "times are on the wall clock",
            }
            .to_owned(),
        );
        engine.control_bounds.get_or_init(|| (plan.schedule.control_deadline(), Limits::new(plan.baseline)));
        Ok(Strategy { batch: 1, seconds_each: plan.baseline.wall_seconds, notes })
    }

    fn inject(&mut self, plan: &Plan, batch: &[Box<dyn Specification + '_>], done: Sink) -> Result<()> {
        for specification in batch {
            let mut trial = self.trial(plan, specification.as_ref())?;
            trial.finding.transcript = std::mem::take(&mut self.transcript);
            done(trial)?;
        }
        Ok(())
    }
}

/// One trial's moments, drawn until one qualifies.
struct Draws<'a> {
    engine: &'a Gdb,
    plan: &'a Plan<'a>,
    open: OpenTrial<'a>,
    /// The failed trial, once it has no draws left.
    exhausted: Option<Trial>,
    injections: Vec<Injection>,
    second_tries: u32,
    stops_in_calls: u32,
}

impl<'a> Draws<'a> {
    fn new(engine: &'a Gdb, plan: &'a Plan<'a>, specification: &'a dyn Specification) -> Self {
        let open = OpenTrial::new(specification);
        Self { engine, plan, open, exhausted: None, injections: vec![], second_tries: 0, stops_in_calls: 0 }
    }

    /// The ending and length of the run, once it has taken the fault. `None` if the next draw needs a new run.
    fn one_run(&mut self, run: &mut Run, memory: &mut Memory) -> Result<Option<(Ended, f64)>> {
        let settings = &self.engine.settings;
        let plan = self.plan;
        let is_rough = run.watch.local.is_none() && settings.max_wait_time.is_none();
        let deadline = plan.schedule.deadline + if is_rough { WALL_CLOCK_SLACK } else { 0.0 };
        run.deadline = 2.0 * deadline;
        run.limits = Some(Limits::new(plan.baseline));
        for visit in 0.. {
            let Draw { moment, mut rng } =
                self.open.draw(self.open.next_index(), plan.schedule.horizon(HORIZON_MARGIN));
            let goal = moment.hit().map_or(Goal::Time(moment.position()), Goal::Hit);
            if self.open.is_closed() || (visit > 0 && run.has_passed(goal)) {
                break;
            }
            let ending = run.advance(goal)?;
            if self.aims_again(run, goal)? {
                break;
            }
            match ending {
                None => {}
                Some(Ending::Exited(_)) => {
                    self.exhausted = self.open.answer_next(Answer::Late);
                    break;
                }
                Some(
                    Ending::Signalled(why)
                    | Ending::Detected(why)
                    | Ending::Hung(why)
                    | Ending::OverLimit(why)
                    | Ending::Broken(why),
                ) => {
                    bail!(Lost(format!("the program ended before any fault: {why}")))
                }
            }
            // Nearly all of such a call's time is the wait for us, which is none of the program's.
            if matches!(goal, Goal::Time(_)) && run.is_in_call_on_file() {
                self.stops_in_calls += 1;
                ensure!(self.stops_in_calls < MOST_STOPS_IN_CALLS, OutOfSight(ONLY_CALLS.to_owned()));
                self.exhausted = self.open.answer_next(Answer::Empty);
                continue;
            }
            self.stops_in_calls = 0;
            let mut view = View::new(run.gdb, run.watch.local, memory)?;
            view.is_at_place = plan.baseline.hits.is_some();
            let Some(choice) = self.engine.selector.choose(&mut view, &mut rng)? else {
                self.exhausted = self.open.answer_next(Answer::Empty);
                if matches!(moment, Moment::Time(_)) && self.open.wants_timing() {
                    if let Some(Ending::Exited(_)) = run.advance(Goal::End)? {
                        plan.schedule.observe(Outcome::Masked, run.seconds());
                    }
                    break;
                }
                continue;
            };
            view.write(&choice.value, &choice.after)?;
            let time = run.seconds();
            let hit = plan.baseline.hits.map(|_| run.hits);
            self.injections.push(Injection { fault: choice.fault, time, hit, point: None });
            // The hits that were counted have slowed the run so far by an amount that varies.
            run.deadline = deadline + hit.map_or(0.0, |_| time);
            return Ok(Some((run.finish(time)?, run.seconds())));
        }
        Ok(None)
    }

    /// On a busy machine the program runs on while we wait for a core. Faults would drift towards its end.
    fn aims_again(&mut self, run: &Run, goal: Goal) -> Result<bool> {
        let (Goal::Time(moment), Some(local)) = (goal, run.watch.local) else { return Ok(false) };
        // It widens, for a target whose stops are always a little late.
        let widening = 1.0 + f64::from(self.second_tries) / 16.0;
        if run.seconds() - moment <= widening * (OVERSHOOT.0 * self.plan.baseline.seconds + OVERSHOOT.1) {
            return Ok(false);
        }
        let too_late = "every stop came well after the moment that was drawn; use fewer jobs or an idle machine, or \
                        give the program more work";
        let if_blocked = if local.is_emulator() { "; if it blocks SIGINT, set injectAt" } else { "" };
        ensure!(self.second_tries < SECOND_TRIES, OutOfSight(format!("{too_late}{if_blocked}")));
        self.second_tries += 1;
        Ok(true)
    }
}
