//! The `instruction` site: the one that a thread is about to run.

use anyhow::Result;

use super::{
    criteria::Criteria,
    describe,
    pick::Pick,
    register::running_threads,
    split_rng::SplitRng,
    stopped::{Instruction, Stopped},
};
use crate::{
    dwarf::Kind,
    fault::{Fault, Model},
};

/// The instructions that a fault would act on, with the bits of their encoding that it may touch.
pub struct Candidate {
    thread: u32,
    instructions: Vec<Instruction>,
    pub allowed: Vec<u32>,
}

/// Uniform over the threads whose next instruction qualifies.
pub fn pick<S: Stopped>(criteria: &Criteria, program: &mut S, random: SplitRng) -> Result<Option<Pick<S::Value>>> {
    let mut candidates = vec![];
    for thread in running_threads(criteria, program)? {
        candidates.extend(candidate(criteria, program, thread)?);
    }
    let threads = candidates.len() as u64;
    if threads == 0 {
        return Ok(None);
    }
    let mut pick = candidates.swap_remove(random.below(threads) as usize).take(program)?;
    pick.fault.population_bits = (!criteria.model.is_of_control_flow()).then_some(threads * pick.allowed.len() as u64);
    Ok(Some(pick))
}

pub fn candidate(criteria: &Criteria, program: &mut impl Stopped, thread: u32) -> Result<Option<Candidate>> {
    let count = if let Model::Skip(count) = criteria.model { count } else { 1 };
    let instructions = program.instructions(thread, count as usize)?;
    let kept = instructions.first().filter(|first| {
        criteria.instructions.keeps(Some(&first.mnemonic))
            && (criteria.model != Model::Branch || first.is_conditional_jump)
    });
    let allowed = kept.and_then(|first| criteria.allowed(Kind::Unsigned, 8 * first.bytes.len() as u32));
    Ok(allowed.map(|allowed| Candidate { thread, instructions, allowed }))
}

impl Candidate {
    pub fn take<S: Stopped>(self, program: &mut S) -> Result<Pick<S::Value>> {
        let Self { thread, instructions, allowed } = self;
        let before = Vec::from_iter(instructions.iter().flat_map(|it| it.bytes.iter().copied()));
        let start = instructions[0].address;
        let fault = describe::with_instructions(describe::in_thread(program, thread)?, &instructions);
        let fault = Fault { address: Some(format!("{start:#x}")), ..fault };
        Ok(Pick { value: program.code(thread, start..start + before.len() as u64)?, before, allowed, fault })
    }
}
