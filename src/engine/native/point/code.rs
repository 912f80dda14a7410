//! The code around a point.

use anyhow::{Context, Result};

use crate::{
    arch::{Function, Instruction, LONGEST_INSTRUCTION},
    dwarf::{AddressSpace, Loaded},
    tracer::Memory,
};

/// Code with neither an unwind entry nor a symbol, or longer than `longest` bytes, gives just the instruction at `pc`.
pub fn function_around(pc: u64, space: &AddressSpace, memory: &Memory, longest: u64) -> Result<Function> {
    let by_symbol = || {
        let Loaded { module, bias, .. } = space.module_at(pc)?;
        let (_, code) = module.symbol_at(pc.wrapping_sub(bias))?;
        Some(code.start.wrapping_add(bias)..code.end.wrapping_add(bias))
    };
    let range = space.function_range(pc).or_else(by_symbol).filter(|range| range.end - range.start <= longest);
    let range = range.unwrap_or_else(|| pc..instruction_at(pc, memory).map_or(pc, |instruction| instruction.end()));
    Function::decode(range, memory).context("its code cannot be decoded")
}

pub fn instruction_at(pc: u64, memory: &Memory) -> Option<Instruction> {
    Instruction::decode(&memory.read_some(pc, LONGEST_INSTRUCTION), pc)
}
