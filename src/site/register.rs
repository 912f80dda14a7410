//! The `register` and `operand` sites.

use anyhow::{Result, bail};

use super::{
    bits,
    criteria::Criteria,
    describe,
    pick::Pick,
    split_rng::SplitRng,
    stopped::{Register, Stopped},
    unseen::OutOfSight,
};
use crate::{
    arch::{RegisterClass, target},
    dwarf::Kind,
    fault::Fault,
};

/// How many calls may be inlined into each other at one instruction.
const INLINED_FRAMES: usize = 64;

/// Uniform over the allowed bits of all qualifying threads' registers.
pub fn pick<S: Stopped>(criteria: &Criteria, program: &mut S, random: SplitRng) -> Result<Option<Pick<S::Value>>> {
    let mut candidates = vec![];
    for thread in running_threads(criteria, program)? {
        let mut registers = program.registers(thread)?;
        registers.retain(|register| {
            (register.class == RegisterClass::General || criteria.registers.has_only())
                && criteria.registers.keeps(Some(&register.name))
        });
        for register in &registers {
            // Where a register and its low part are both kept, their shared bits must count once.
            if !registers.iter().any(|wider| target::is_low_part(&register.name, &wider.name))
                && let Some(allowed) = allowed_of(criteria, register)
            {
                candidates.push((thread, register.clone(), allowed));
            }
        }
    }
    // Engines list registers in different orders.
    candidates.sort_by(|a, b| (a.0, &a.1.name).cmp(&(b.0, &b.1.name)));
    let population = candidates.iter().map(|(_, _, allowed)| allowed.len() as u64).sum();
    let mut left = random.below(population);
    for (thread, register, allowed) in candidates {
        if let Some(rest) = left.checked_sub(allowed.len() as u64) {
            left = rest;
            continue;
        }
        let fault = describe::in_thread(program, thread)?;
        return read(program, register, allowed, population, fault);
    }
    Ok(None)
}

/// A thread, one of its next instruction's operands, and a bit of that, each uniformly.
pub fn pick_operand<S: Stopped>(
    criteria: &Criteria,
    program: &mut S,
    random: SplitRng,
) -> Result<Option<Pick<S::Value>>> {
    let mut threads = vec![];
    for thread in running_threads(criteria, program)? {
        let kept = program.operands(thread)?.into_iter().filter(|operand| {
            (operand.register.class != RegisterClass::Flags || criteria.registers.has_only())
                && criteria.registers.keeps_group([operand.register.name.as_str(), &operand.whole].into_iter())
        });
        let operands: Vec<_> = kept.filter_map(|kept| Some((allowed_of(criteria, &kept.register)?, kept))).collect();
        if !operands.is_empty() {
            threads.push((thread, operands));
        }
    }
    if threads.is_empty() {
        return Ok(None);
    }
    let thread_count = threads.len() as u64;
    let (thread, mut operands) = threads.swap_remove(random.split(0).below(thread_count) as usize);
    let operand_count = operands.len() as u64;
    let (allowed, operand) = operands.swap_remove(random.split(1).below(operand_count) as usize);
    let fault = describe::in_thread(program, thread)?;
    if operand.is_written && !program.step(thread)? {
        return Ok(None);
    }
    let population = thread_count * operand_count * allowed.len() as u64;
    read(program, operand.register, allowed, population, fault)
}

/// The threads that are executing code that the filters keep.
fn running_threads(criteria: &Criteria, program: &mut impl Stopped) -> Result<Vec<u32>> {
    let mut kept = vec![];
    for thread in program.threads()? {
        if code_qualifies(criteria, program, thread)? && criteria.stack_qualifies(program, thread)? {
            kept.push(thread);
        }
    }
    Ok(kept)
}

fn code_qualifies(criteria: &Criteria, program: &mut impl Stopped, thread: u32) -> Result<bool> {
    if criteria.system_libraries && !criteria.files.is_set() {
        return Ok(true);
    }
    let frames = program.innermost_frames(thread, if criteria.files.is_set() { INLINED_FRAMES } else { 1 })?;
    let Some(first) = frames.first() else {
        bail!(OutOfSight(format!(
            "where thread {thread} is cannot be told; set systemLibraries = true, and filter by no file"
        )))
    };
    let here = frames.iter().take_while(|frame| frame.pc == first.pc);
    let files = here.filter_map(|frame| Some(frame.source.as_ref()?.0.as_str()));
    Ok((criteria.system_libraries || !first.in_system_library) && criteria.files.keeps_group(files))
}

fn allowed_of<V>(criteria: &Criteria, register: &Register<V>) -> Option<Vec<u32>> {
    let mut allowed = bits::allowed(&criteria.bits, Kind::Unsigned, register.bits);
    allowed.retain(target::takes_faults(&register.name));
    criteria.model.fits(&allowed).then_some(allowed)
}

fn read<S: Stopped>(
    program: &mut S,
    register: Register<S::Value>,
    allowed: Vec<u32>,
    population: u64,
    fault: Fault,
) -> Result<Option<Pick<S::Value>>> {
    let fault = Fault { register: Some(register.name), population_bits: Some(population), ..fault };
    Ok(program.read(&register.value)?.map(|before| Pick { value: register.value, before, allowed, fault }))
}
