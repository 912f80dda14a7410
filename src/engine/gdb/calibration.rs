//! The checks between the baseline and the first trial.

use anyhow::{Result, ensure};

use super::{
    golden,
    inspect::{self, View},
    process::{
        local::Local,
        modules::Modules,
        run::{CANNOT_INTERRUPT, Goal},
    },
    runner::Runner,
    setup::Calibration,
};
use crate::{
    doubt::Doubt,
    engine::{Plan, Strategy, detection::Detector, limits::Limits},
    fault::Site,
    site::Names,
};

pub fn prepare(runner: &mut Runner, plan: &Plan) -> Result<Strategy> {
    let setup = runner.setup;
    plan.schedule.check_hits()?;
    // A replay has no baseline of its own.
    if !setup.observed.is_complete() {
        runner.with_retries(golden::run)?;
    }
    setup.observed.detector.as_deref().map_or(Ok(()), Detector::check)?;
    let (local, doubts) = runner.with_retries(check_patterns)?;
    let mut notes = vec![];
    if local.is_none() && !can_interrupt(runner)? {
        setup.ignores_interrupts.get_or_init(|| ());
        ensure!(
            plan.schedule.counts_hits() || can_interrupt(runner)?,
            "{CANNOT_INTERRUPT}, or give the program more work"
        );
    }
    notes.push(match &setup.init.needs_new_gdb {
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
    setup.calibration.get_or_init(|| Calibration {
        control_deadline: plan.schedule.control_deadline(),
        limits: Limits::new(plan.baseline),
        doubts,
    });
    Ok(Strategy { batch: 1, seconds_each: plan.baseline.wall_seconds, notes })
}

/// Against every name that a whole run shows. Gives the program's process, if it is on this machine,
/// and what the population lacks.
fn check_patterns(runner: &mut Runner) -> Result<(Option<Local>, Vec<Doubt>)> {
    let setup = runner.setup;
    let settings = &runner.setup.settings;
    runner.with_run(|run, cache| {
        let mut view = View::new(run.gdb, run.meter.local, cache)?;
        let registers = (settings.population.site == Site::Register).then(|| view.register_names()).transpose()?;
        let at_start = Modules::new(&mut run.gdb.mi)?;
        // By its end, it has loaded all its libraries.
        run.advance(Goal::End)?;
        let names = Names { registers, ..inspect::names(run.gdb, &at_start, &settings.population)? };
        Ok((run.meter.local, setup.selector.check(&names)?))
    })
}

/// Otherwise every moment would seem to lie past the program's end.
fn can_interrupt(runner: &mut Runner) -> Result<bool> {
    runner.with_run(|run, _| Ok(run.advance(Goal::Time(0.0))?.is_none()))
}
