//! The `register` and `operand` sites.

use anyhow::{Result, bail};

use super::{Kind, OutOfSight, Pick, Register, RegisterClass, Selector, Stopped, bits, describe, dice::Dice};
use crate::fault::Fault;

/// How many calls may be inlined into each other at one instruction.
const INLINED_FRAMES: usize = 64;

impl Selector {
    /// Uniform over the allowed bits of all qualifying threads' registers.
    pub(super) fn pick_register<S: Stopped>(&self, program: &mut S, dice: Dice) -> Result<Option<Pick<S::Value>>> {
        let mut candidates = vec![];
        for thread in self.running_threads(program)? {
            let mut registers = program.registers(thread)?;
            registers.retain(|register| {
                (register.class == RegisterClass::General || self.registers.has_only())
                    && self.registers.keeps(Some(&register.name))
            });
            for register in &registers {
                if !registers.iter().any(|wider| is_low_part(&register.name, &wider.name))
                    && let Some(allowed) = self.allowed_of(register)
                {
                    candidates.push((thread, register.clone(), allowed));
                }
            }
        }
        // Engines list registers in different orders.
        candidates.sort_by(|a, b| (a.0, &a.1.name).cmp(&(b.0, &b.1.name)));
        let population = candidates.iter().map(|(_, _, allowed)| allowed.len() as u64).sum();
        let mut left = dice.below(population);
        for (thread, register, allowed) in candidates {
            if let Some(rest) = left.checked_sub(allowed.len() as u64) {
                left = rest;
                continue;
            }
            let fault = describe::in_thread(program, thread)?;
            return pick(program, register, allowed, population, fault);
        }
        Ok(None)
    }

    /// A thread, one of its next instruction's operands, and a bit of that, each uniformly.
    pub(super) fn pick_operand<S: Stopped>(&self, program: &mut S, dice: Dice) -> Result<Option<Pick<S::Value>>> {
        let mut threads = vec![];
        for thread in self.running_threads(program)? {
            let kept = program.operands(thread)?.into_iter().filter(|operand| {
                (operand.register.class != RegisterClass::Flags || self.registers.has_only())
                    && self.registers.keeps_group([operand.register.name.as_str(), &operand.whole].into_iter())
            });
            let operands: Vec<_> = kept.filter_map(|kept| Some((self.allowed_of(&kept.register)?, kept))).collect();
            if !operands.is_empty() {
                threads.push((thread, operands));
            }
        }
        if threads.is_empty() {
            return Ok(None);
        }
        let thread_count = threads.len() as u64;
        let (thread, mut operands) = threads.swap_remove(dice.fork(0).below(thread_count) as usize);
        let operand_count = operands.len() as u64;
        let (allowed, operand) = operands.swap_remove(dice.fork(1).below(operand_count) as usize);
        let fault = describe::in_thread(program, thread)?;
        if operand.is_written && !program.step(thread)? {
            return Ok(None);
        }
        let population = thread_count * operand_count * allowed.len() as u64;
        pick(program, operand.register, allowed, population, fault)
    }

    /// The threads that are executing code that the filters keep.
    fn running_threads(&self, program: &mut impl Stopped) -> Result<Vec<u32>> {
        let mut kept = vec![];
        for thread in program.threads()? {
            if self.code_qualifies(program, thread)? && self.stack_qualifies(program, thread)? {
                kept.push(thread);
            }
        }
        Ok(kept)
    }

    fn code_qualifies(&self, program: &mut impl Stopped, thread: u32) -> Result<bool> {
        if self.system_libraries && !self.files.is_set() {
            return Ok(true);
        }
        let frames = program.innermost_frames(thread, if self.files.is_set() { INLINED_FRAMES } else { 1 })?;
        let Some(first) = frames.first() else {
            bail!(OutOfSight(format!(
                "where thread {thread} is cannot be told; set systemLibraries = true, and filter by no file"
            )))
        };
        let here = frames.iter().take_while(|frame| frame.pc == first.pc);
        let files = here.filter_map(|frame| Some(frame.source.as_ref()?.0.as_str()));
        Ok((self.system_libraries || !first.in_system_library) && self.files.keeps_group(files))
    }

    fn allowed_of<V>(&self, register: &Register<V>) -> Option<Vec<u32>> {
        let mut allowed = bits::allowed(&self.bits, Kind::Unsigned, register.bits);
        // The other flags are reserved, or belong to the kernel or the debugger.
        match register.name.as_str() {
            "eflags" => allowed.retain(|bit| [0, 2, 4, 6, 7, 10, 11].contains(bit)),
            "cpsr" => allowed.retain(|bit| (28..32).contains(bit)),
            _ => {}
        }
        self.model.fits(&allowed).then_some(allowed)
    }
}

/// As `xmm3` is of `ymm3`: where both are kept, their shared bits must count once.
fn is_low_part(name: &str, wider: &str) -> bool {
    matches!(
        (name.split_once("mm"), wider.split_once("mm")),
        (Some((size @ ("x" | "y"), number)), Some((wider_size, same))) if number == same && size < wider_size
    )
}

fn pick<S: Stopped>(
    program: &mut S,
    register: Register<S::Value>,
    allowed: Vec<u32>,
    population: u64,
    fault: Fault,
) -> Result<Option<Pick<S::Value>>> {
    let fault = Fault { register: Some(register.name), population_bits: Some(population), ..fault };
    Ok(program.read(&register.value)?.map(|before| Pick { value: register.value, before, allowed, fault }))
}
