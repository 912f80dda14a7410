//! Puts a trial's faults into its run: the first where it is stopped, and each later one at its own moment.

use anyhow::Result;

use super::{
    code_fault,
    inspect::{Cache, View},
    process::{emulator::Emulator, run::Run},
    timing,
};
use crate::{
    doubt::Doubt,
    engine::Plan,
    fault::{Selection, Site},
    outcome::Ending,
    sampling::{Answer, Gate, LaterFaults, Moment, PlannedFault},
    seed::{self, Rng},
    site::OutOfSight,
    trial::Injection,
};

/// A later fault that finds no instruction moves on by steps so often, before it takes a new stop, which may come late.
const MOST_SCATTERS: u32 = 32;
const LATE_FAULT: &str = "a stop for a run's later fault came well after its moment, and a run that has a fault cannot go \
                          back; use fewer jobs or an idle machine, or engine = ptrace";

fn is_scattered(run: &Run) -> bool {
    !run.setup.settings.counts_hits() && run.setup.settings.population.goes_by_instruction()
}

/// Shows a run that has reached a moment, with the thread that is at a sweep's hit. The inner error is the ending of one
/// that has not outlived the scattering of its stop.
pub fn view<'a>(run: &'a mut Run, cache: &'a mut Cache) -> Result<Result<(View<'a>, Option<u32>), Ending>> {
    let settings = &run.setup.settings;
    run.check_stop_has_held()?;
    let mut entering_calls = vec![];
    if is_scattered(run) {
        match run.scatter()? {
            Ok(threads) => entering_calls = threads,
            Err(ending) => return Ok(Err(ending)),
        }
    }
    let at_hit = run.thread_at_hit()?;
    let mut view = View::new(run.gdb, run.meter.local, cache)?;
    view.is_at_place = settings.counts_hits();
    view.entering_calls = entering_calls;
    let at_hit = at_hit.map(|thread| view.number(thread));
    Ok(Ok((view, at_hit)))
}

/// What one run has taken.
pub struct Delivery<'a> {
    plan: &'a Plan<'a>,
    pub injections: Vec<Injection>,
    /// If it has come to that meanwhile.
    pub ending: Option<Ending>,
    was_late: bool,
}

impl<'a> Delivery<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        Self { plan, injections: vec![], ending: None, was_late: false }
    }

    /// Where the run is stopped. False if nothing qualifies.
    pub fn inject(
        &mut self,
        run: &mut Run,
        cache: &mut Cache,
        selection: Option<Selection>,
        rng: &mut Rng,
    ) -> Result<bool> {
        Ok(self.inject_if_kept(run, cache, (selection, &Gate::default()), rng)?.is_ok())
    }

    /// The same, but gives the answer of a draw that has delivered nothing.
    pub fn inject_if_kept(
        &mut self,
        run: &mut Run,
        cache: &mut Cache,
        (selection, gate): (Option<Selection>, &Gate),
        rng: &mut Rng,
    ) -> Result<Result<(), Answer>> {
        let setup = run.setup;
        let (time, hit) = (run.seconds(), run.moment().hit());
        let emulator = run.meter.emulator.clone();
        let (mut view, at_hit) = match view(run, cache)? {
            Ok(shown) => shown,
            Err(ending) => {
                self.ending = Some(ending);
                return Ok(Err(Answer::Empty));
            }
        };
        let choice = setup.selector.select(&mut view, (selection, at_hit), rng);
        // A thread's timer may have run out while GDB was looking.
        let choice = emulator.as_ref().map_or(Ok(()), Emulator::check_others_have_slept).and(choice);
        let choice = match Answer::unless_kept(choice, gate, |it| &it.fault)? {
            Ok(choice) => choice,
            Err(answer) => return Ok(Err(answer)),
        };
        let is_in_code = setup.settings.population.site == Site::Instruction;
        if !is_in_code {
            view.write(&choice.value, &choice.after)?;
        }
        if self.injections.is_empty() {
            timing::bound_after_fault(run, self.plan);
        }
        run.note_fault();
        let selection = selection.map(Selection::number);
        self.injections.push(Injection { fault: choice.fault.clone(), time, hit, point: None, selection });
        if is_in_code {
            self.ending = code_fault::apply(run, &choice)?;
        }
        Ok(Ok(()))
    }

    /// For a run that has its first fault. It takes those whose moments it lives to see.
    pub fn inject_later(&mut self, run: &mut Run, cache: &mut Cache, faults: &[PlannedFault]) -> Result<()> {
        let mut later = LaterFaults::new(faults);
        let mut scatters = 0;
        while let Some(PlannedFault { moment, selection, .. }) = later.next().filter(|_| self.ending.is_none()) {
            if !self.reach(run, moment)? {
                break;
            }
            let is_in_call = matches!(moment, Moment::Time(_)) && run.is_in_call_on_file();
            let is_delivered = !is_in_call
                && !run.has_pending_signal
                && match self.inject(run, cache, Some(selection), &mut seed::seeded(0)) {
                    // An earlier fault may have left the stack unreadable. A stop that fails to hold is none of its doing.
                    Err(error) if error.is::<OutOfSight>() => run.check_stop_has_held().map(|()| false)?,
                    is_delivered => is_delivered?,
                };
            if is_delivered {
                later.note_delivery();
                scatters = 0;
            } else if is_scattered(run) && !is_in_call && !run.has_pending_signal && scatters < MOST_SCATTERS {
                scatters += 1;
            } else {
                later.postpone(run.moment());
            }
        }
        Ok(())
    }

    /// False if the run ends first.
    pub fn reach(&mut self, run: &mut Run, moment: Moment) -> Result<bool> {
        if self.ending.is_none() && !run.has_passed(moment.into()) {
            self.ending = run.advance(moment.into())?;
            if let Moment::Time(seconds) = moment {
                self.was_late |= run.seconds() - seconds > timing::allowed_overshoot(run, self.plan);
            }
        }
        Ok(self.ending.is_none())
    }

    pub fn doubt(&self) -> Option<Doubt> {
        self.was_late.then(|| Doubt::new("late-fault", LATE_FAULT))
    }
}
