//! Skips instructions, inverts a branch, or damages an encoding.

use anyhow::{Context, Result, bail, ensure};

use super::{
    encoding::FileCode,
    inspect::Value,
    process::{code, modules::Modules, run::Run, steps::Stepped, thread::Thread},
    runner::Runner,
};
use crate::{
    arch::{Flow, target::Encoding},
    config::Population,
    fault::{Lifetime, Model, Site},
    mi::Lost,
    outcome::Ending,
    site::{Choice, SweptCode},
};

const WITHOUT_WRITING: &str = "use faultModel = skip or branch without faultDuration, which change no code";
const KEEPS_CODE: &str = "this target keeps a change to the code from one run to the next; add `load` to gdbInitStrings, \
                          or remove faultDuration";

/// To the instruction that its thread is about to run. Gives the ending if that instruction has ended the run.
pub fn apply(run: &mut Run, choice: &Choice<Value>) -> Result<Option<Ending>> {
    let Population { model, lifetime, .. } = run.setup.settings.population;
    let Choice { before, after, fault, .. } = choice;
    let thread = Thread(choice.value.frame.0);
    let pc = thread.pc(&mut run.gdb.mi)?;
    let encoding = run.encoding()?;
    let code = match (lifetime, model) {
        (Lifetime::Once, Model::Skip(_)) => return skip(run, thread, pc, before).map(|()| None),
        (Lifetime::Once, Model::Branch) => return take_other_way(run, thread, pc),
        (Lifetime::Once, _) => return execute_instead(run, thread, pc, (before, after)),
        (_, Model::Skip(_)) => no_operations(encoding, before).context("the chosen bytes are no instructions")?,
        (_, Model::Branch) => encoding.inverted(before).with_context(|| {
            let text = fault.instruction.as_deref().unwrap_or_default();
            format!("`{text}` has no opposite that could last; leave it out with skipInstructions")
        })?,
        _ => after.clone(),
    };
    write(run, thread, pc, &code).map(|()| None)
}

fn write(run: &mut Run, thread: Thread, address: u64, bytes: &[u8]) -> Result<()> {
    let written = code::write(&mut run.gdb.mi, thread, address, bytes)?;
    Ok(written.map_err(|reason| Lost(format!("GDB could not write the code at {address:#x}: {reason}")))?)
}

fn skip(run: &mut Run, thread: Thread, pc: u64, skipped: &[u8]) -> Result<()> {
    let encoding = run.encoding()?;
    let mi = &mut run.gdb.mi;
    if let Some(status) = code::thumb_status(mi, encoding, thread)?.filter(|status| status.is_in_it_block()) {
        let status = encoding.instructions(skipped, pc).fold(status, |status, _| status.after_skip());
        thread.set_register(mi, status.register, status.value.into())?;
        let is_set = code::thumb_status(mi, encoding, thread)? == Some(status);
        ensure!(is_set, Lost("the target does not let GDB skip an instruction in an IT block".to_owned()));
    }
    thread.jump(mi, pc.wrapping_add(skipped.len() as u64))
}

/// The step shows which way it would go, and does whatever else the instruction does.
fn take_other_way(run: &mut Run, thread: Thread, pc: u64) -> Result<Option<Ending>> {
    let branch = run.instruction_at(thread, pc)?;
    let Some((Flow::Branch(target), behind)) = branch.map(|branch| (branch.flow, branch.end())) else {
        bail!("the chosen instruction is no conditional jump")
    };
    match run.step_unseen(thread, pc)? {
        Stepped::To(next) => thread.jump(&mut run.gdb.mi, if next == target { behind } else { target }).map(|()| None),
        Stepped::Faulted => Ok(None),
        Stepped::Ended(ending) => Ok(Some(ending)),
    }
}

/// The thread executes whatever instruction begins with the new bytes, once.
fn execute_instead(run: &mut Run, thread: Thread, pc: u64, (old, new): (&[u8], &[u8])) -> Result<Option<Ending>> {
    write(run, thread, pc, new)?;
    let damaged = run.instruction_at(thread, pc)?;
    damaged.iter().for_each(|damaged| run.note_execution(damaged));
    // GDB would step a copy elsewhere, which takes an instruction that it knows.
    run.gdb.console("set displaced-stepping off")?;
    let ending = match damaged.filter(|damaged| !damaged.is_one_step()) {
        Some(long) => run.run_until_at(thread, long.end())?,
        None => match run.step(thread, pc)? {
            Stepped::To(_) | Stepped::Faulted => None,
            Stepped::Ended(ending) => Some(ending),
        },
    };
    run.gdb.console("set displaced-stepping auto")?;
    run.gdb.is_spoilt |= ending.is_some();
    if run.gdb.pid.is_some() {
        write(run, thread, pc, old)?;
    }
    Ok(ending)
}

/// One for each instruction, so that a jump to any of them still finds the start of one.
fn no_operations(encoding: &'static dyn Encoding, code: &[u8]) -> Option<Vec<u8>> {
    let each =
        encoding.instructions(code, 0).map(|it| encoding.no_operation(&code[it.address as usize..][..it.length]));
    Some(each.collect::<Option<Vec<_>>>()?.concat())
}

/// Refuses a target on which these faults would do nothing, or would reach into the next run.
pub fn check_target(runner: &mut Runner) -> Result<()> {
    let Population { site, model, lifetime, .. } = runner.setup.settings.population;
    if site != Site::Instruction {
        return Ok(());
    }
    let writes = lifetime != Lifetime::Once || !model.is_of_control_flow();
    runner.with_retries(|runner| {
        let original = runner.with_run(|run, _| {
            check_encoding(run)?;
            writes.then(|| try_writing(run, lifetime == Lifetime::Once)).transpose()
        })?;
        let Some(original) = original.filter(|_| lifetime != Lifetime::Once) else { return Ok(()) };
        runner.with_run(|run, _| {
            let thread = Thread(run.gdb.first_thread);
            let pc = thread.pc(&mut run.gdb.mi)?;
            if code::read(&mut run.gdb.mi, thread, pc, original.len())? == run.encoding()?.endless_loop() {
                write(run, thread, pc, &original)?;
                bail!(KEEPS_CODE);
            }
            Ok(())
        })
    })
}

/// A sweep does that for its own code.
fn check_encoding(run: &mut Run) -> Result<()> {
    run.encoding()?;
    let modules = Modules::new(&mut run.gdb.mi)?;
    let file = modules.main().and_then(|main| main.file()).filter(|_| !run.setup.settings.is_sweep);
    let Some((module, _)) = file else { return Ok(()) };
    FileCode::new(module, &SweptCode::new(&run.setup.settings.population)?.in_module(module, false)).map(drop)
}

/// Puts an endless loop in the place of the run's first instruction, and gives the bytes that were there. That
/// instruction runs first, so that an emulator has translated it.
fn try_writing(run: &mut Run, restores: bool) -> Result<Vec<u8>> {
    let thread = Thread(run.gdb.first_thread);
    let endless = run.encoding()?.endless_loop();
    let pc = thread.pc(&mut run.gdb.mi)?;
    let original = code::read(&mut run.gdb.mi, thread, pc, endless.len())?;
    run.step(thread, pc)?;
    thread.jump(&mut run.gdb.mi, pc)?;
    if let Err(reason) = code::write(&mut run.gdb.mi, thread, pc, endless)? {
        bail!("this target does not let GDB write the program's code ({reason}); {WITHOUT_WRITING}");
    }
    let loops = matches!(run.step(thread, pc)?, Stepped::To(next) if next == pc);
    if restores || !loops {
        write(run, thread, pc, &original)?;
    }
    ensure!(loops, "this target goes on executing the old code once GDB has written new; {WITHOUT_WRITING}");
    Ok(original)
}
