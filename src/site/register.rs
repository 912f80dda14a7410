//! The `register` and `operand` sites.

use anyhow::{Result, bail};

use super::{
    bits,
    criteria::Criteria,
    describe,
    pick::Pick,
    split_rng::SplitRng,
    stopped::{Instruction, Operand, Register, Stopped},
    unseen::OutOfSight,
};
use crate::{
    arch::{RegisterClass, target},
    dwarf::Kind,
    fault::Fault,
};

/// How many calls may be inlined into each other at one instruction.
pub const INLINED_FRAMES: usize = 64;

/// A register, or one use of it by an instruction.
pub struct Candidate<V> {
    thread: u32,
    register: Register<V>,
    pub allowed: Vec<u32>,
    instruction: Option<Instruction>,
    is_written: bool,
}

/// Uniform over the allowed bits of all qualifying threads' registers.
pub fn pick<S: Stopped>(criteria: &Criteria, program: &mut S, random: SplitRng) -> Result<Option<Pick<S::Value>>> {
    let mut candidates = vec![];
    for thread in running_threads(criteria, program)? {
        candidates.extend(registers(criteria, program, thread)?);
    }
    let population = candidates.iter().map(|candidate| candidate.allowed.len() as u64).sum();
    let mut left = random.below(population);
    for candidate in candidates {
        match left.checked_sub(candidate.allowed.len() as u64) {
            Some(rest) => left = rest,
            None => return candidate.take(program, Some(population)),
        }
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
        threads.extend(Some(operands(criteria, program, thread)?).filter(|operands| !operands.is_empty()));
    }
    if threads.is_empty() {
        return Ok(None);
    }
    let thread_count = threads.len() as u64;
    let mut operands = threads.swap_remove(random.split(0).below(thread_count) as usize);
    let operand_count = operands.len() as u64;
    let operand = operands.swap_remove(random.split(1).below(operand_count) as usize);
    let population = thread_count * operand_count * operand.allowed.len() as u64;
    operand.take(program, Some(population))
}

pub fn registers<S: Stopped>(criteria: &Criteria, program: &mut S, thread: u32) -> Result<Vec<Candidate<S::Value>>> {
    let mut registers = program.registers(thread)?;
    registers.retain(|register| {
        (register.class == RegisterClass::General || criteria.registers.has_only())
            && criteria.registers.keeps(Some(&register.name))
    });
    // Engines list registers in different orders.
    registers.sort_by(|a, b| a.name.cmp(&b.name));
    // Where a register and its low part are both kept, their shared bits must count once.
    let widest =
        registers.iter().filter(|it| !registers.iter().any(|wider| target::is_low_part(&it.name, &wider.name)));
    Ok(widest.filter_map(|register| Candidate::new(criteria, thread, register.clone())).collect())
}

pub fn operands<S: Stopped>(criteria: &Criteria, program: &mut S, thread: u32) -> Result<Vec<Candidate<S::Value>>> {
    let instruction = program.instructions(thread, 1)?.pop();
    let Some(instruction) = instruction.filter(|it| criteria.instructions.keeps(Some(&it.mnemonic))) else {
        return Ok(vec![]);
    };
    let kept = program.operands(thread)?.into_iter().filter(|operand| {
        (operand.register.class != RegisterClass::Flags || criteria.registers.has_only())
            && criteria.registers.keeps_group([operand.register.name.as_str(), &operand.whole].into_iter())
    });
    let candidate = |Operand { register, is_written, .. }| {
        Some(Candidate {
            is_written,
            instruction: Some(instruction.clone()),
            ..Candidate::new(criteria, thread, register)?
        })
    };
    Ok(kept.filter_map(candidate).collect())
}

impl<V> Candidate<V> {
    fn new(criteria: &Criteria, thread: u32, register: Register<V>) -> Option<Self> {
        let mut allowed = bits::allowed(&criteria.bits, Kind::Unsigned, register.bits);
        allowed.retain(target::takes_faults(&register.name));
        let allowed = criteria.model.within_reach(allowed);
        criteria.model.fits(&allowed).then_some(Self {
            thread,
            register,
            allowed,
            instruction: None,
            is_written: false,
        })
    }

    /// An operand that is written takes its fault once its instruction has run.
    pub fn take<S: Stopped<Value = V>>(self, program: &mut S, population_bits: Option<u64>) -> Result<Option<Pick<V>>> {
        let Self { thread, register, allowed, instruction, is_written } = self;
        let fault = describe::with_instructions(describe::in_thread(program, thread)?, instruction.as_slice());
        if is_written && !program.step(thread)? {
            return Ok(None);
        }
        let fault = Fault { register: Some(register.name), population_bits, ..fault };
        Ok(program.read(&register.value)?.map(|before| Pick { value: register.value, before, allowed, fault }))
    }
}

/// The threads that are executing code that the filters keep.
pub fn running_threads(criteria: &Criteria, program: &mut impl Stopped) -> Result<Vec<u32>> {
    let mut kept = vec![];
    for thread in program.threads()? {
        if code_qualifies(criteria, program, thread)? && criteria.stack_qualifies(program, thread)? {
            kept.push(thread);
        }
    }
    Ok(kept)
}

pub fn code_qualifies(criteria: &Criteria, program: &mut impl Stopped, thread: u32) -> Result<bool> {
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
