//! One trial: reach a moment, apply the fault, run to the end, and build the verdict from the evidence.

use anyhow::{Context, Result, bail, ensure};

use super::{
    delivery::Delivery,
    inspect::Cache,
    process::{
        endings::Ended,
        outside,
        run::{Goal, Run},
    },
    runner::Runner,
    timing,
};
use crate::{
    doubt::Doubt,
    engine::{OutsideTrouble, Plan},
    mi::Lost,
    outcome::{Ending, Outcome, Verdict},
    sampling::{Answer, Draw, Moment, OpenTrial, PlannedFault},
    site::OutOfSight,
    trial::{Finding, Trial},
};

/// How far past the recent runs' length moments are drawn.
const HORIZON_MARGIN: f64 = 0.1;
/// How many new runs one trial spends on moments that it overshot.
const MOST_OVERSHOOTS: u32 = 48;
/// After so many stops in a row in calls on files, the few that fall between them are no fair sample.
const MOST_STOPS_IN_CALLS: u32 = 48;
const ONLY_CALLS: &str = "nearly every stop comes in a call on a file, which waits for carolfi under GDB; use engine = \
                          ptrace or an idle machine, set injectAt, or let runs change your files with sharedFiles = /";
const RENEWED_TIME_LIMIT: &str = "a stop made a wait's time limit begin again, which changes a result that depends on \
                                  when that wait ends; use engine = ptrace";

/// A mishap that outlasts the retries fails the trial, which keeps what is known of its fault.
pub fn make(runner: &mut Runner, plan: &Plan, open: &OpenTrial) -> Result<Trial> {
    let mut attempt = Attempt::new(plan, open);
    let made = runner.with_retries(|runner| {
        attempt = Attempt::new(plan, open);
        attempt.make(runner)
    });
    let reason = match made {
        Ok(trial) => return Ok(trial),
        Err(error) if error.is::<OutOfSight>() => error.to_string(),
        Err(error) => error.downcast::<Lost>()?.0,
    };
    attempt.close(Verdict::failed(reason), String::new())
}

/// How a faulty run ended. There is no verdict without it.
struct Evidence {
    ended: Ended,
    seconds: f64,
    cpu_seconds: Option<f64>,
    has_renewed_a_time_limit: bool,
}

/// What has come of one run.
enum Progress {
    Ended(Box<Evidence>),
    NeedsNewRun,
    /// Nothing qualified at any draw.
    Exhausted(Box<Trial>),
}

/// Where a run is that was sent to a moment.
enum Arrival {
    AtMoment,
    /// The stop came too long after it.
    Overshot,
    /// The program ended before it.
    Late,
    /// Nearly all of such a call's time is the wait for us, which is none of the program's.
    InCallOnFile,
}

/// A trial's draws from the first on, each in the last one's run if that has yet to pass its moment.
struct Attempt<'a> {
    plan: &'a Plan<'a>,
    open: OpenTrial<'a>,
    delivery: Delivery<'a>,
    overshoots: u32,
    stops_in_calls: u32,
}

impl<'a> Attempt<'a> {
    fn new(plan: &'a Plan<'a>, open: &OpenTrial<'a>) -> Self {
        let open = open.anew();
        Self { plan, open, delivery: Delivery::new(plan), overshoots: 0, stops_in_calls: 0 }
    }

    fn make(&mut self, runner: &mut Runner) -> Result<Trial> {
        loop {
            match runner.with_run(|run, cache| self.try_draws(run, cache))? {
                Progress::Ended(evidence) => return self.conclude(runner, *evidence),
                Progress::Exhausted(trial) => return Ok(*trial),
                Progress::NeedsNewRun => {}
            }
        }
    }

    fn try_draws(&mut self, run: &mut Run, cache: &mut Cache) -> Result<Progress> {
        timing::bound_before_fault(run, self.plan);
        let plan = self.plan;
        let horizon = || plan.schedule.horizon(HORIZON_MARGIN);
        let mut draw = self.open.draw(self.open.next_index(), horizon());
        loop {
            let Draw { moment, mut rng, selection, gate, later } = draw;
            let arrival = self.reach(run, moment)?;
            let answer = match arrival {
                Arrival::AtMoment => match self.delivery.inject_if_kept(run, cache, (selection, &gate), &mut rng) {
                    Ok(Ok(())) => return self.run_to_end(run, cache, &later).map(Box::new).map(Progress::Ended),
                    Ok(Err(answer)) => answer,
                    // GDB may report one thread's stop while another is ending the process.
                    Err(error) if error.to_string().contains("No such process") => {
                        self.delivery = Delivery::new(plan);
                        let trial = self.open.answer_next(Answer::Late);
                        return Ok(trial.map_or(Progress::NeedsNewRun, |trial| Progress::Exhausted(Box::new(trial))));
                    }
                    Err(error) => return Err(error),
                },
                Arrival::InCallOnFile => Answer::Empty,
                Arrival::Late => Answer::Late,
                Arrival::Overshot => return Ok(Progress::NeedsNewRun),
            };
            if matches!(answer, Answer::PassedOver) {
                self.overshoots = 0;
            }
            let has_ended = self.delivery.ending.take().is_some();
            if let Some(trial) = self.open.answer_next(answer) {
                return Ok(Progress::Exhausted(Box::new(trial)));
            }
            // Its later moments would lie elsewhere in the program than an undisturbed run's.
            if has_ended || run.calls.is_disturbed() {
                return Ok(Progress::NeedsNewRun);
            }
            if matches!((&arrival, moment), (Arrival::AtMoment, Moment::Time(_))) && self.open.wants_timing() {
                return self.measure(run).map(|()| Progress::NeedsNewRun);
            }
            draw = self.open.draw(self.open.next_index(), horizon());
            if matches!(arrival, Arrival::Late) || run.has_passed(draw.moment.into()) {
                return Ok(Progress::NeedsNewRun);
            }
        }
    }

    fn reach(&mut self, run: &mut Run, moment: Moment) -> Result<Arrival> {
        let ending = run.advance(moment.into())?;
        if self.has_overshot(run, moment)? {
            return Ok(Arrival::Overshot);
        }
        match ending {
            None if matches!(moment, Moment::Time(_)) && run.is_in_call_on_file() => {
                self.stops_in_calls += 1;
                ensure!(self.stops_in_calls < MOST_STOPS_IN_CALLS, OutOfSight(ONLY_CALLS.to_owned()));
                Ok(Arrival::InCallOnFile)
            }
            None => {
                self.stops_in_calls = 0;
                Ok(Arrival::AtMoment)
            }
            Some(Ending::Exited(_)) => Ok(Arrival::Late),
            Some(Ending::Signalled(signal)) if outside::may_have_sent(&signal, run.is_traced_here()) => {
                bail!(OutsideTrouble(format!("the run was killed by {signal} before any fault")))
            }
            Some(
                Ending::Signalled(why)
                | Ending::Detected(why)
                | Ending::Hung(why)
                | Ending::OverLimit(why)
                | Ending::Broken(why),
            ) => bail!(Lost(format!("the program ended before any fault: {why}"))),
        }
    }

    /// For a run that has its first fault.
    fn run_to_end(&mut self, run: &mut Run, cache: &mut Cache, later: &[PlannedFault]) -> Result<Evidence> {
        let at_fault = run.cpu_seconds();
        self.delivery.inject_later(run, cache, later)?;
        let first_fault = self.delivery.injections.first().map_or(0.0, |first| first.time);
        let ended = run.finish(self.delivery.ending.take(), first_fault)?;
        let cpu_seconds = run.cpu_seconds().zip(at_fault).map(|(now, then)| now - then);
        Ok(Evidence {
            ended,
            seconds: run.seconds(),
            cpu_seconds,
            has_renewed_a_time_limit: run.calls.has_renewed_a_time_limit,
        })
    }

    /// The only place where a faulty run gets its verdict.
    fn conclude(&mut self, runner: &mut Runner, evidence: Evidence) -> Result<Trial> {
        let Evidence { ended, seconds, cpu_seconds, has_renewed_a_time_limit } = evidence;
        let run_result = runner.run_result(ended)?;
        let verdict = self.plan.judge.verdict(&run_result)?;
        self.plan.schedule.observe(verdict.outcome, seconds);
        let is_doubtful = has_renewed_a_time_limit && !verdict.is_as_baseline();
        let mut trial = self.close(verdict, run_result.stderr)?;
        trial.finding.cpu_seconds = cpu_seconds.filter(|_| trial.finding.verdict.outcome != Outcome::Failed);
        trial.finding.doubts.extend(is_doubtful.then(|| Doubt::new("renewed-time-limit", RENEWED_TIME_LIMIT)));
        trial.finding.doubts.extend(self.delivery.doubt());
        Ok(trial)
    }

    fn close(&mut self, verdict: Verdict, stderr: String) -> Result<Trial> {
        let finding = Finding { stderr, ..Finding::new(verdict, std::mem::take(&mut self.delivery.injections)) };
        self.open.answer_next(Answer::Found(Box::new(finding))).context("a trial was closed twice")
    }

    /// Lets a run that has taken no fault end, so that the schedule learns its length.
    fn measure(&self, run: &mut Run) -> Result<()> {
        if let Some(Ending::Exited(_)) = run.advance(Goal::End)? {
            self.plan.schedule.observe(Outcome::Masked, run.seconds());
        }
        Ok(())
    }

    /// On a busy machine the program runs on while we wait for a core. Faults would drift towards its end.
    fn has_overshot(&mut self, run: &Run, moment: Moment) -> Result<bool> {
        let Moment::Time(moment) = moment else { return Ok(false) };
        // It widens, for a target whose stops are always a little late.
        let widening = 1.0 + f64::from(self.overshoots) / 16.0;
        if run.seconds() - moment <= widening * timing::allowed_overshoot(run, self.plan) {
            return Ok(false);
        }
        let too_late = "every stop came well after the moment that was drawn; use fewer jobs or an idle machine, or \
                        give the program more work";
        let if_blocked = if run.is_traced_here() { "" } else { "; if it blocks SIGINT, set injectAt" };
        ensure!(self.overshoots < MOST_OVERSHOOTS, OutsideTrouble(format!("{too_late}{if_blocked}")));
        self.overshoots += 1;
        Ok(true)
    }
}
