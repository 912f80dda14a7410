//! The checks between the baseline and the first trial.

use anyhow::{Context, Result, bail, ensure};

use super::{
    code_fault, golden,
    inspect::{self, View},
    process::{
        local::Local,
        modules::Modules,
        run::{Goal, Run},
        running::CANNOT_INTERRUPT,
    },
    runner::Runner,
    setup::Calibration,
};
use crate::{
    config::Filter,
    doubt::Doubt,
    engine::{Plan, Strategy, detection::Detector, limits::Limits},
    fault::Site,
    outcome::Ending,
    site::Names,
};

const CHANGED_BY_BREAKPOINTS: &str = "GDB's breakpoint at injectAt changes the program's result, as it does where the \
    program blocks or ignores SIGTRAP, or depends on its own speed; use engine = ptrace, or leave out injectAt";
const CHANGED_BY_STEPS: &str = "GDB's breakpoints and steps in the swept code change the program's result, as they do \
    where it blocks or ignores SIGTRAP, keeps data among its code, or depends on its own speed; use engine = ptrace";
const UNCHECKED_MNEMONICS: &str = "onlyInstructions and skipInstructions could not be held against all of the program's \
    code, so a misspelt mnemonic goes unnoticed; spell them as GDB's disassembler does";

pub fn prepare(runner: &mut Runner, plan: &Plan) -> Result<Strategy> {
    let setup = runner.setup;
    plan.schedule.check_hits()?;
    // A replay has no baseline of its own.
    if !setup.observed.is_complete() {
        runner.with_retries(golden::run)?;
    }
    setup.observed.detector.as_deref().map_or(Ok(()), Detector::check)?;
    let (local, doubts) = runner.with_retries(|runner| check_patterns(runner, plan))?;
    check_breakpoints(runner, plan)?;
    code_fault::check_target(runner)?;
    let mut notes = vec![];
    let mut interrupt_seconds = 0.0;
    if local.is_none() {
        if time_interrupt(runner, plan)?.is_none() {
            setup.ignores_interrupts.get_or_init(|| ());
        }
        // By now it is settled which way stops the program.
        if !plan.schedule.counts_hits() {
            interrupt_seconds = time_interrupt(runner, plan)?
                .with_context(|| format!("{CANNOT_INTERRUPT}, or give the program more work"))?;
        }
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
        interrupt_seconds,
        doubts,
    });
    Ok(Strategy { batch: 1..=1, are_whole_runs_costly: false, seconds_each: plan.baseline.wall_seconds, notes })
}

/// Against every name that a whole run shows. Gives the program's process, if it is on this machine,
/// and what the population lacks.
fn check_patterns(runner: &mut Runner, plan: &Plan) -> Result<(Option<Local>, Vec<Doubt>)> {
    let setup = runner.setup;
    let settings = &runner.setup.settings;
    runner.with_run(|run, cache| {
        let mut view = View::new(run.gdb, run.meter.local, cache)?;
        let registers = (settings.population.site == Site::Register).then(|| view.register_names()).transpose()?;
        let at_start = Modules::new(&mut run.gdb.mi)?;
        let has_mnemonics = settings.population.instructions != Filter::default();
        let encoding = has_mnemonics.then(|| run.encoding()).transpose()?;
        // By its end, it has loaded all its libraries.
        golden::bound(run, plan);
        if let Some(Ending::Hung(why) | Ending::OverLimit(why)) = run.advance(Goal::End)? {
            bail!("a run without a fault did not end as the baseline's did: {why}; make the program repeatable");
        }
        let mut names = Names { registers, ..inspect::names(run.gdb, &at_start, &settings.population)? };
        if let Some(encoding) = encoding {
            names.instructions = encoding.mnemonics();
            if names.instructions.is_none() {
                find_mnemonics(run, &mut names)?;
            }
        }
        Ok((run.meter.local, setup.selector.check(&names)?))
    })
}

/// For a run that has ended. Libraries are slow to disassemble, so each is read only while a pattern matches nothing.
fn find_mnemonics(run: &mut Run, names: &mut Names) -> Result<()> {
    let modules = Modules::new(&mut run.gdb.mi)?;
    let libraries = modules.all.iter().filter(|module| !module.is_main && !module.is_vdso());
    for file in modules.main().into_iter().chain(libraries) {
        let Some(mnemonics) = inspect::mnemonics(&mut run.gdb.mi, file)? else {
            names.instructions = None;
            names.doubts.push(Doubt::new("unchecked-mnemonics", UNCHECKED_MNEMONICS));
            break;
        };
        names.instructions.get_or_insert_default().extend(mnemonics);
        if run.setup.selector.check(names).is_ok() {
            break;
        }
    }
    Ok(())
}

/// The golden runs stopped at each hit of `injectAt`, and a faulty run stops at only some. So one that stops at none
/// must give the same result.
pub fn check_breakpoints(runner: &mut Runner, plan: &Plan) -> Result<()> {
    let setup = runner.setup;
    if !plan.schedule.counts_hits() || setup.bears_breakpoints.get().is_some() {
        return Ok(());
    }
    let differs = |runner: &mut Runner, goal| {
        let ended = runner.with_run(|run, _| {
            golden::bound(run, plan);
            let ending = run.advance(goal)?.context("the program passes injectAt too often to count")?;
            run.conclude(ending, 0.0)
        })?;
        anyhow::Ok(!plan.judge.verdict(&runner.run_result(ended)?)?.is_as_baseline())
    };
    let mut differs = |goal| runner.with_retries(|runner| differs(runner, goal));
    // A result that varies by itself is for the controls to find.
    let is_changed = differs(Goal::End)? && !differs(Goal::Hit(u64::MAX))? && differs(Goal::End)?;
    ensure!(!is_changed, if setup.settings.is_sweep { CHANGED_BY_STEPS } else { CHANGED_BY_BREAKPOINTS });
    setup.bears_breakpoints.get_or_init(|| ());
    Ok(())
}

/// `None` if the program ends first. Then every moment would seem to lie past its end.
fn time_interrupt(runner: &mut Runner, plan: &Plan) -> Result<Option<f64>> {
    runner.with_run(|run, _| {
        golden::bound(run, plan);
        Ok(run.advance(Goal::Time(0.0))?.is_none().then(|| run.seconds()))
    })
}
